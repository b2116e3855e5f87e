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
    alarm_(error.what(), activity_);
  }
}

void Watchdog::tick() {
  // The rank is shown as computing if any thread does, and else as in a call if any is.
  const Activity* shown = &activity_;
  const Activity* stalled = nullptr;
  status_.beats = status_.bytes = 0;
  status_.state = activity_.state.get();
  for (const Activity* thread = &activity_; thread != nullptr; thread = thread->next) {
    const Int beats = thread->beats.get();
    const auto state = static_cast<State>(thread->state.get());
    status_.beats += beats;
    status_.bytes += thread->bytes.get();
    if (state <= State::kIdle && status_.state != static_cast<Int>(State::kIdle)) {
      shown = thread;
      status_.state = static_cast<Int>(state);
    }
    Progress& progress = progress_[thread];
    if (beats != progress.beats || state != State::kCalling) progress = {beats, now()};
    if (now() - progress.time > stall_limit_) stalled = thread;
  }
  ++status_.ticks;
  status_.site = shown->site.get();
  status_.family = shown->family.get();
  status_.index = shown->index.get();
  files_.flush();
  files_.publish(status_);

  if (stalled == nullptr) return;
  alarm_("the call has not returned for " + std::to_string(stall_limit_ / kSecond) +
             " s (--stall-timeout)",
         *stalled);
}

}  // namespace iotwin
