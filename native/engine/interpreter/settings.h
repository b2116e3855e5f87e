#pragma once

#include <string>
#include <unordered_map>

namespace iotwin {

class Ledger;

// What a launch adds to a Plan.
struct Settings {
  // The run's own directory, and those of the named roots.
  std::string directory;
  std::unordered_map<std::string, std::string> roots;
  // Whether `directory` is the working directory, so that paths need not name it.
  bool is_inside = false;
  double time_scale = 1;
  bool verify = false;
  // Only in a durable run.
  Ledger* ledger = nullptr;
};

}  // namespace iotwin
