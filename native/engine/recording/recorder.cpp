#include "recording/recorder.h"

#include <algorithm>
#include <cstring>

#include "support/process.h"

namespace iotwin {
namespace {

constexpr Int kKibibyte = 1024;
constexpr std::array<Int, kSizeBins - 1> kBinLimits{
    100,           kKibibyte,      10 * kKibibyte,  100 * kKibibyte, kMebibyte,
    4 * kMebibyte, 10 * kMebibyte, 100 * kMebibyte, 1024 * kMebibyte};

// Two clock readings in this much I/O cost about 0.2%.
constexpr Int kTimePerSample = 40'000;
constexpr Int kLongestInterval = 128;
constexpr Int kBucketsPerDoubling = 16;
constexpr Int kBuckets = 64 * kBucketsPerDoubling;
constexpr std::size_t kEntriesInMemory = 16384;

// Exact below 16 ns, then 16 buckets to each doubling.
Int latency_bucket(Int latency) {
  if (latency < kBucketsPerDoubling) return std::max(latency, Int{0});
  const Int shift = 63 - __builtin_clzll(latency) - 4;
  return shift * kBucketsPerDoubling + (latency >> shift);
}

bool makes_row(Action action) { return action != Action::kCompute && action != Action::kBarrier; }

}  // namespace

Recorder::Recorder(const Plan& plan, Int rank, RecordSink& sink)
    : plan_(plan),
      rank_(rank),
      sink_(sink),
      visits_(std::make_shared<std::vector<std::atomic<Int>>>(plan.phases.size())),
      tallies_(plan.phases.size()),
      resting_samplers_(plan.phases.size()) {
  for (const Family& family : plan.families) {
    layers_.resize(std::max(layers_.size(), family.api.layer + 1));
  }
  activity_.family.set(-1);
  activity_.site.set(-1);
  activity_.state.set(static_cast<Int>(State::kMeeting));
}

Recorder::Recorder(const Recorder& main, OfThread /*tag*/)
    : Recorder(main.plan_, main.rank_, main.sink_) {
  origin_ = main.origin_;
  visits_ = main.visits_;
}

void Recorder::start(Int origin) {
  origin_ = origin;
  traffic_ = storage_traffic(!plan_.threads.empty());
}

void Recorder::add_fact(FactKind kind, Int value, std::array<Int, 3> keys) {
  sink_.add(Fact{static_cast<Int>(kind), rank_, keys, value});
}

void Recorder::begin_row(std::size_t phase, Int instance, Int time) {
  row_ = Row();
  ++row_serial_;
  probed_in_row_ = 0;
  row_.rank = rank_;
  row_.phase = static_cast<Int>(phase);
  row_.instance = instance;
  row_.start = row_.end = time - origin_;
  has_row_ = true;
  has_action_ = false;
}

void Recorder::end_row() {
  if (has_row_ && has_action_) {
    sink_.add(row_);
    const auto before = std::exchange(traffic_, storage_traffic(!plan_.threads.empty()));
    tally(Tally::kFetched, traffic_[0] - before[0]);
    tally(Tally::kStored, traffic_[1] - before[1]);
  }
  row_.phase = 0;
  has_row_ = false;
}

void Recorder::begin_phase(std::size_t phase, std::optional<Int> instance) {
  const Int visit = (*visits_)[phase]++;
  share_phase(phase, instance.value_or(visit));
}

void Recorder::share_phase(std::size_t phase, Int instance) {
  end_row();
  std::swap(samplers_, resting_samplers_[phase]);
  begin_row(phase, instance, now());
}

void Recorder::end_phase(std::size_t phase) {
  end_row();
  std::swap(samplers_, resting_samplers_[phase]);
}

Int Recorder::begin_action(Action action, State state) {
  activity_.state.set(static_cast<Int>(state));
  const Int began = now();
  if (row_.phase == 0 && makes_row(action)) {
    // Waits get rows of their own, so that they dilute no bandwidth.
    const bool was_waiting = row_.time[static_cast<std::size_t>(Action::kWait)] > 0;
    const Int pause = began - origin_ - probed_in_row_ - row_.end;
    if (pause >= kRowGap || was_waiting != (action == Action::kWait)) end_row();
    if (!has_row_) begin_row(0, 0, began);
  }
  return began;
}

void Recorder::end_action(Action action, Int began) {
  const Int ended = now();
  activity_.beats.add(1);
  if (row_.phase == 0 && !makes_row(action)) return;
  row_.time[static_cast<std::size_t>(action)] += ended - began;
  row_.end = ended - origin_ - probed_in_row_;
  has_action_ = true;
}

void Recorder::find_bin(Int size) {
  binned_size_ = size;
  bin_ = std::lower_bound(kBinLimits.begin(), kBinLimits.end(), size) - kBinLimits.begin();
}

Int Recorder::sampling_interval(Int latency) {
  const Int interval =
      std::clamp(kTimePerSample / std::max(latency, Int{1}), Int{1}, kLongestInterval);
  // A fixed interval could fall into step with a pattern, such as a page fault every 16 calls.
  jitter_ = mix(jitter_);
  return interval / 2 + 1 + static_cast<Int>(jitter_ % interval);
}

void Recorder::add_latency(bool writing, Int latency, Int calls) {
  latencies_[(row_.phase * 2 + (writing ? 1 : 0)) * kBuckets + latency_bucket(latency)] += calls;
  if (latencies_.size() > kEntriesInMemory) flush_latencies();
}

void Recorder::note_data_in(std::size_t family, Int index) {
  row_.family = static_cast<Int>(family);
  row_.index = index;
  if (std::exchange(last_file_, {family, index}) == std::pair(family, index)) return;
  const Family& files = plan_.families[family];
  files_[{static_cast<Int>(files.api.layer), files.space, index / 64}] |= Bits{1} << (index % 64);
  if (files_.size() > kEntriesInMemory) flush_files();
}

void Recorder::flush_files() {
  for (const auto& [keys, bits] : files_) add_fact(FactKind::kFiles, static_cast<Int>(bits), keys);
  files_.clear();
}

void Recorder::flush_latencies() {
  for (const auto& [key, calls] : latencies_) {
    add_fact(FactKind::kLatency, calls, {key / kBuckets / 2, key / kBuckets % 2, key % kBuckets});
  }
  latencies_.clear();
}

void Recorder::flush() {
  end_row();
  flush_files();
  flush_latencies();
  for (std::size_t phase = 0; phase < tallies_.size(); ++phase) {
    for (std::size_t kind = 0; kind < tallies_[phase].size(); ++kind) {
      if (const Int bytes = tallies_[phase][kind]; bytes != 0)
        add_fact(FactKind::kTally, bytes, {static_cast<Int>(phase), static_cast<Int>(kind), 0});
    }
  }
  for (std::size_t layer = 0; layer < layers_.size(); ++layer) {
    std::array<Int, sizeof(LayerCounters) / sizeof(Int)> counters{};
    std::memcpy(counters.data(), &layers_[layer], sizeof counters);
    for (std::size_t counter = 0; counter < counters.size(); ++counter) {
      if (counters[counter] == 0) continue;
      add_fact(FactKind::kCounter, counters[counter],
               {static_cast<Int>(layer), static_cast<Int>(counter), 0});
    }
  }
}

void Recorder::finish() {
  const Int finished = now();
  flush();
  add_fact(FactKind::kFinish, finished - origin_ - probed_);
}

}  // namespace iotwin
