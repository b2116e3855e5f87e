#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "support/numbers.h"

namespace iotwin {

// The tagged tree inside a Plan file. Text and arrays point into the file's bytes.
class Document {
 public:
  static Document parse(std::string_view bytes);

  [[nodiscard]] bool is_null() const { return tag_ == '0'; }
  [[nodiscard]] Int integer() const;
  [[nodiscard]] bool flag() const { return integer() != 0; }
  // An integer that picks one of `count` things.
  [[nodiscard]] std::size_t choice(std::size_t count) const;
  [[nodiscard]] std::string_view text() const;
  [[nodiscard]] std::vector<Int> array() const;
  [[nodiscard]] const std::vector<Document>& list() const;
  // Keys and values in turn.
  [[nodiscard]] const std::vector<Document>& entries() const;
  const Document& operator[](std::string_view key) const;
  // Refuses a key that nobody has asked for, so that no setting is silently ignored.
  void require_all_read() const;

 private:
  static Document take(std::string_view& bytes, int depth);
  void require(char tag) const;

  char tag_ = '0';
  mutable bool was_read_ = false;
  Int number_ = 0;
  std::string_view bytes_;
  std::vector<Document> children_;
};

[[noreturn]] void fail_damaged_plan(const std::string& detail);

}  // namespace iotwin
