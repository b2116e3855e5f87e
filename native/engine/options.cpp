#include "options.h"

#include <cstdlib>

namespace iotwin {
namespace {

constexpr const char* kUsage = R"(usage:
  iotwin-engine run PLAN --dir DIR --records DIR [--root NAME DIR]... [--time-scale F]
                         [--stall-timeout SECONDS] [--home DIR]... [--gate DIR]
                         [--durable] [--verify] [--null]
  iotwin-engine list PLAN --rank R     one rank's operations, without MPI
  iotwin-engine layout FILE            writes which ranks share a node
  iotwin-engine about                  what this engine was built with)";

constexpr double kLargestNumber = 1e9;

double non_negative(const std::string& text) {
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  if (text.empty() || *end != '\0' || !(value >= 0) || value > kLargestNumber) {
    throw Failure("'" + text + "' is not a number from 0 to 1e9");
  }
  return value;
}

Command command_named(const std::string& name) {
  if (name == "run") return Command::kRun;
  if (name == "list") return Command::kList;
  if (name == "layout") return Command::kLayout;
  if (name == "about") return Command::kAbout;
  throw Failure(kUsage);
}

}  // namespace

Options parse_options(const std::vector<std::string>& arguments) {
  std::size_t taken = 0;
  const auto next = [&]() -> const std::string& {
    if (taken == arguments.size()) throw Failure(kUsage);
    return arguments[taken++];
  };
  Options options;
  options.command = command_named(next());
  if (options.command != Command::kAbout) options.file = next();
  while (taken < arguments.size()) {
    const std::string& flag = next();
    if (flag == "--dir") {
      options.settings.directory = next();
    } else if (flag == "--records") {
      options.records = next();
    } else if (flag == "--root") {
      const std::string& name = next();
      options.settings.roots[name] = next();
    } else if (flag == "--time-scale") {
      options.settings.time_scale = non_negative(next());
    } else if (flag == "--stall-timeout") {
      options.stall_limit = static_cast<Int>(non_negative(next()) * kSecond);
    } else if (flag == "--rank") {
      options.rank = static_cast<Int>(non_negative(next()));
    } else if (flag == "--verify") {
      options.settings.verify = true;
    } else if (flag == "--durable") {
      options.is_durable = true;
    } else if (flag == "--gate") {
      options.gate = next();
    } else if (flag == "--home") {
      options.homes.push_back(next());
    } else if (flag == "--null") {
      options.is_null = true;
    } else {
      throw Failure("unknown option '" + flag + "'\n" + kUsage);
    }
  }
  if (options.command == Command::kRun &&
      (options.records.empty() || options.settings.directory.empty())) {
    throw Failure(kUsage);
  }
  return options;
}

}  // namespace iotwin
