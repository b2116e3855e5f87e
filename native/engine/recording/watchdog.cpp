#include "recording/watchdog.h"

#include <utility>

namespace iotwin {
namespace {

// The ranks of a job of any size write at most 500 signs of life a second between them.
// Mirrors heartbeat_seconds in src/iotwin/running/results/records.py.
Int tick_interval(Int ranks) { return std::max(250 * kMillisecond, ranks * 2 * kMillisecond); }

}  // namespace

Watchdog::Watchdog(RecordFiles& files, const Activity& activity, const Status& identity, Int ranks,
                   Int stall_limit, Alarm alarm)
    : files_(files),
      activity_(activity),
      status_(identity),
      interval_(tick_interval(ranks)),
      stall_limit_(stall_limit),
      alarm_(std::move(alarm)) {
  tick();
  thread_ = std::thread([this] { watch(); });
}

Watchdog::~Watchdog() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void Watchdog::watch() {
  std::unique_lock lock(mutex_);
  try {
    for (bool is_last = false; !is_last; tick()) {
      is_last =
          wake_.wait_for(lock, std::chrono::nanoseconds(interval_), [&] { return is_stopping_; });
    }
  } catch (const std::exception& error) {
    alarm_(error.what());
  }
}

void Watchdog::tick() {
  const Int beats = activity_.beats.get();
  const bool has_advanced = std::exchange(status_.beats, beats) != beats;
  ++status_.ticks;
  status_.bytes = activity_.bytes.get();
  status_.site = activity_.site.get();
  status_.family = activity_.family.get();
  status_.index = activity_.index.get();
  status_.state = activity_.state.get();
  files_.flush();
  files_.publish(status_);

  if (has_advanced || status_.state != static_cast<Int>(State::kCalling)) last_progress_ = now();
  if (now() - last_progress_ > stall_limit_) {
    throw Failure("the call has not returned for " + std::to_string(stall_limit_ / kSecond) +
                  " s (--stall-timeout)");
  }
}

}  // namespace iotwin
