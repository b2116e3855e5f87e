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
  bool is_durable = false;
  // The directory of a Gate, in a mix.
  std::string gate;
  // Where the data lies, if not in the directories of the settings.
  std::vector<std::string> homes;
  Settings settings;
};

Options parse_options(const std::vector<std::string>& arguments);

}  // namespace iotwin
