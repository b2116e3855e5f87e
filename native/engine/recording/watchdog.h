#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "recording/record_files.h"

namespace iotwin {

// A thread that saves finished rows, shows a sign of life, and ends a rank whose call hangs.
class Watchdog {
 public:
  using Alarm = std::function<void(const std::string& cause)>;

  Watchdog(RecordFiles& files, const Activity& activity, const Status& identity, Int ranks,
           Int stall_limit, Alarm alarm);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

 private:
  void watch();
  void tick();

  RecordFiles& files_;
  const Activity& activity_;
  Status status_;
  Int interval_;
  Int stall_limit_;
  Alarm alarm_;
  Int last_progress_ = now();
  std::mutex mutex_;
  std::condition_variable wake_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace iotwin
