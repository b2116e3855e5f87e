#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/numbers.h"

namespace iotwin {

// Writes one flat JSON object, which is all that the engine has to say in text.
class JsonObject {
 public:
  JsonObject& text(std::string_view key, std::string_view value) { return raw(key, quoted(value)); }
  JsonObject& number(std::string_view key, Int value) { return raw(key, std::to_string(value)); }
  JsonObject& flag(std::string_view key, bool value) { return raw(key, value ? "true" : "false"); }

  JsonObject& numbers(std::string_view key, const std::vector<Int>& values) {
    std::string list;
    for (const Int value : values) list += (list.empty() ? "" : ", ") + std::to_string(value);
    return raw(key, "[" + list + "]");
  }

  [[nodiscard]] std::string line() const { return "{" + members_ + "}\n"; }

 private:
  JsonObject& raw(std::string_view key, const std::string& value) {
    members_ += (members_.empty() ? "" : ", ") + quoted(key) + ": " + value;
    return *this;
  }

  static std::string quoted(std::string_view value) {
    constexpr std::string_view kDigits = "0123456789abcdef";
    std::string result = "\"";
    for (const char letter : value) {
      const auto code = static_cast<unsigned char>(letter);
      if (code < ' ' || letter == '"' || letter == '\\') {
        result += {'\\', 'u', '0', '0', kDigits[code / 16], kDigits[code % 16]};
      } else {
        result += letter;
      }
    }
    return result + '"';
  }

  std::string members_;
};

}  // namespace iotwin
