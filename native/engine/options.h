#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "interpreter/settings.h"
#include "support/numbers.h"

namespace iotwin {

enum class Command : std::uint8_t { kRun, kList, kLayout, kAbout };

struct Options {
  Command command = Command::kAbout;
  // The Plan, or for `layout` the file to write.
  std::string file;
  std::string records;
  Int rank = 0;
  Int stall_limit = 600 * kSecond;
  bool is_null = false;
  Settings settings;
};

Options parse_options(const std::vector<std::string>& arguments);

}  // namespace iotwin
