#pragma once

#include <fcntl.h>

#include <algorithm>
#include <chrono>
#include <string>

#include "support/clock.h"
#include "support/unseen.h"

namespace iotwin {

// Lets launches that know nothing of each other start on time and leave together. The engine adds
// a line to the file `said`, and waits for a line in `told`. Both exist beforehand, since a network
// file system may remember for a minute that a name was missing.
//
// The waits have the deadlines of the other launches: iotwin ends all when one fails or stalls.
class Gate {
 public:
  explicit Gate(std::string directory) : directory_(std::move(directory)) {}

  // Returns at the time that it is told, in nanoseconds since 1970.
  void enter() {
    const Int due = std::stoll(ask("ready", 1));
    sleep_for(std::max(due - wall_clock(), Int{0}));
  }

  void note_start() { began_ = wall_clock(); }

  // Removing this launch's files would disturb those that still run.
  void leave() { ask(std::to_string(began_), 2); }

 private:
  static Int wall_clock() {
    const auto since = std::chrono::system_clock::now().time_since_epoch();
    return std::chrono::duration_cast<std::chrono::nanoseconds>(since).count();
  }

  std::string ask(const std::string& line, Int answers) {
    {
      const unseen::File said(directory_ + "/said", O_WRONLY | O_APPEND);
      said.require_open();
      said.append(line + '\n');
    }
    for (;; sleep_for(50 * kMillisecond)) {
      std::string told = unseen::read_file(directory_ + "/told");
      if (std::count(told.begin(), told.end(), '\n') >= answers) return told;
    }
  }

  std::string directory_;
  Int began_ = 0;
};

}  // namespace iotwin
