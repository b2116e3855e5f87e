#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/numbers.h"

namespace iotwin {

// Run-length coded integers with their prefix sums.
class Table {
 public:
  Table(std::string name, std::vector<Int> values, const std::vector<Int>& repeats);

  [[nodiscard]] Int size() const { return starts_.back(); }
  [[nodiscard]] Int at(Int row) const { return values_[run_of(row, size())]; }
  [[nodiscard]] Int before(Int row) const;
  // The row of a value in an ascending table.
  [[nodiscard]] std::optional<Int> find(Int value) const;

 private:
  [[nodiscard]] std::size_t run_of(Int row, Int limit) const;

  std::string name_;
  std::vector<Int> values_;
  std::vector<Int> starts_{0};
  // Summed on first use: most tables are never summed, and some could not be.
  mutable std::vector<Int> sums_;
};

}  // namespace iotwin
