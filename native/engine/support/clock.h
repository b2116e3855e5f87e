#pragma once

#include <algorithm>
#include <chrono>
#include <ctime>
#include <thread>

#include "support/numbers.h"

namespace iotwin {

// Monotonic nanoseconds, comparable among the processes of one node.
inline Int now() noexcept {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

inline void sleep_for(Int nanoseconds) {
  std::this_thread::sleep_for(std::chrono::nanoseconds(nanoseconds));
}

// Pauses between polls: an eighth of the time waited so far, within limits.
class BackOff {
 public:
  explicit BackOff(Int longest) : longest_(longest) {}
  void pause() const { sleep_for(std::clamp(waited() / 8, Int{20'000}, longest_)); }
  [[nodiscard]] Int waited() const { return now() - began_; }

 private:
  Int longest_;
  Int began_ = now();
};

}  // namespace iotwin
