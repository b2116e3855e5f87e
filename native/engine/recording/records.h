#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <string>

#include "support/numbers.h"

// What a rank leaves in the records directory: structures of 64-bit integers in the byte order of
// its machine. src/iotwin/running/results/records.py reads them; times are nanoseconds from the
// start.
namespace iotwin {

enum class Action : std::uint8_t {
  kOpen,
  kClose,
  kRead,
  kWrite,
  kSync,
  kMeta,
  kCompute,
  kWait,
  kBarrier,
  kCount
};

// One rank's pass through one phase.
struct Row {
  Int rank = 0;
  Int phase = 0;
  Int instance = 0;
  Int start = 0;
  Int end = 0;
  // Read, then written.
  std::array<Int, 2> bytes{};
  std::array<Int, 2> calls{};
  Int opens = 0;
  Int metadata_calls = 0;
  // The file that last moved data.
  Int family = -1;
  Int index = -1;
  Int hits = 0;
  Int misses = 0;
  Int sampled_pages = 0;
  Int cached_pages = 0;
  std::array<Int, static_cast<std::size_t>(Action::kCount)> time{};
};

// A Fact's keys and value, by kind.
enum class FactKind : std::uint8_t {
  kCounter,     // layer, counter, -: amount
  kFiles,       // layer, space, index / 64: one bit for each file that moved data
  kLatency,     // phase, writing, bucket: calls
  kFinish,      // -, -, -: time
  kVerified,    // -, -, -: bytes
  kMemory,      // -, -, -: peak resident bytes
  kHeldMemory,  // node, -, -: bytes that all its ranks hold
  kTally        // phase, tally, -: bytes
};

// Bytes that tell how much of a phase's traffic went no further than the page cache.
enum class Tally : std::uint8_t {
  kUnsynced,  // Written, with no sync after them in the phase.
  kReread,    // Read while the cache held them from another read.
  kFetched,   // By the kernel's count, read from storage,
  kStored,    // and bound for it.
  kCount
};

struct Fact {
  Int kind;
  Int rank;
  std::array<Int, 3> keys;
  Int value;
};

constexpr std::size_t kSizeBins = 10;

// The counters of one layer, in the order of their numbers.
struct LayerCounters {
  std::array<Int, 2> bytes{};
  std::array<Int, 2> collective_calls{};
  Int opens = 0;
  Int seeks = 0;
  Int syncs = 0;
  Int padding = 0;
  std::array<std::array<Int, kSizeBins>, 2> histogram{};
};

enum class State : std::uint8_t {
  kCalling,  // In a call that depends on no other rank.
  kIdle,     // Computing, or waiting with a deadline of its own.
  kMeeting,  // In a collective.
  kFinished
};

// Written by the rank and read by its watchdog thread.
class Gauge {
 public:
  void set(Int value) { value_.store(value, std::memory_order_relaxed); }
  void add(Int amount) { set(get() + amount); }
  [[nodiscard]] Int get() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<Int> value_{0};
};

struct Activity {
  Gauge beats;
  Gauge bytes;
  Gauge site;
  Gauge family;
  Gauge index;
  Gauge state;
  // Leads from the main thread to each other one. One thread at a time adds to it.
  std::atomic<const Activity*> next{nullptr};

  void link(Activity& other) {
    other.next = next.load();
    next = &other;
  }
};

// Reports a failure of the thread with this activity and ends the rank, from any thread.
using Alarm = std::function<void(const std::string& cause, const Activity& activity)>;

// A rank's sign of life, rewritten in place.
struct Status {
  Int pid = 0;
  Int rank = 0;
  Int node = 0;
  Int ticks = 0;
  Int beats = 0;
  Int bytes = 0;
  Int site = 0;
  Int family = 0;
  Int index = 0;
  Int state = 0;
  std::array<char, 168> host{};
  // The descriptor of a pipe that closes when the process dies, or -1.
  Int lifeline = -1;
};

}  // namespace iotwin
