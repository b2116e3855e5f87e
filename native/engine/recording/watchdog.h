#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "recording/record_files.h"

namespace iotwin {

// A thread that saves finished rows, shows a sign of life, and ends a rank whose call hangs.
class Watchdog {
 public:
  Watchdog(RecordFiles& files, const Activity& activity, const Status& identity, Int ranks,
           Int stall_limit, Alarm alarm);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

 private:
  struct Progress {
    Int beats = 0;
    Int time = now();
  };

  void watch();
  void tick();

  RecordFiles& files_;
  const Activity& activity_;
  Status status_;
  Int interval_;
  Int stall_limit_;
  Alarm alarm_;
  std::map<const Activity*, Progress> progress_;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace iotwin
