#pragma once

#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "plan/plan.h"
#include "recording/records.h"
#include "support/clock.h"

namespace iotwin {

// Outside all phases, a pause this long ends a row, so that timelines show the bursts.
constexpr Int kRowGap = 10 * kMillisecond;

// Takes finished records. As it stands, drops them.
class RecordSink {
 public:
  RecordSink() = default;
  RecordSink(const RecordSink&) = delete;
  RecordSink& operator=(const RecordSink&) = delete;
  virtual ~RecordSink() = default;

  virtual void add(const Row& /*row*/) {}
  virtual void add(const Fact& /*fact*/) {}
};

// Counts one thread's calls as they return, and times them by phase.
class Recorder {
 public:
  Recorder(const Plan& plan, Int rank, RecordSink& sink);
  struct OfThread {};
  Recorder(const Recorder& main, OfThread /*tag*/);

  void start(Int origin);
  void flush();
  // Also marks the rank's end.
  void finish();
  void add_fact(FactKind kind, Int value, std::array<Int, 3> keys = {});

  void begin_phase(std::size_t phase, std::optional<Int> instance);
  // For a thread that is spawned inside a phase, which is no further visit.
  void share_phase(std::size_t phase, Int instance);
  void end_phase(std::size_t phase);

  // Runs one step's work and charges its time to the current row.
  template <typename Work>
  void timed(Action action, State state, Work work) {
    const Int began = begin_action(action, state);
    work();
    end_action(action, began);
  }

  // Moves part of the running action's time to another, such as a sync between writes.
  void recharge(Action from, Action to, Int time) {
    row_.time[static_cast<std::size_t>(from)] -= time;
    row_.time[static_cast<std::size_t>(to)] += time;
    activity_.beats.add(1);
  }

  // Takes the engine's own work out of the running action, and out of a row that has moved nothing.
  void overlook(Action action, Int time) {
    row_.time[static_cast<std::size_t>(action)] -= time;
    if (row_.bytes[0] + row_.bytes[1] == 0) row_.start += time;
  }

  // Runs a look at the page cache. Its time counts neither for the action that it is `within`,
  // nor for the row or the run. Each row starts by the true clock, so that ranks stay aligned.
  template <typename Work>
  void probe(std::optional<Action> within, Work work) {
    const Int began = now();
    work();
    const Int time = now() - began;
    if (within) row_.time[static_cast<std::size_t>(*within)] -= time;
    probed_in_row_ += time;
    probed_ += time;
  }

  void tally(Tally kind, Int bytes) {
    tallies_[row_.phase][static_cast<std::size_t>(kind)] += bytes;
  }

  void count_call(LayerCounters& layer, bool writing, bool collective, Int size, Int calls = 1) {
    if (size != binned_size_) find_bin(size);
    const std::size_t way = writing ? 1 : 0;
    layer.bytes[way] += size * calls;
    layer.collective_calls[way] += collective ? calls : 0;
    layer.histogram[way][bin_] += calls;
    row_.bytes[way] += size * calls;
    row_.calls[way] += calls;
    activity_.beats.add(1);
    activity_.bytes.add(size * calls);
  }

  // How many calls may pass before the next one is due to be sampled.
  [[nodiscard]] Int unsampled(bool writing) const {
    return samplers_[writing ? 1 : 0].countdown - 1;
  }
  void pass(bool writing, Int calls) { samplers_[writing ? 1 : 0].countdown -= calls; }

  // Makes one call, reading the clock around it only if it is due to be sampled.
  template <typename Call>
  Int sampled(bool writing, Call call) {
    Sampler& sampler = samplers_[writing ? 1 : 0];
    if (--sampler.countdown > 0) return call();
    const Int began = now();
    const Int result = call();
    const Int latency = now() - began;
    add_latency(writing, latency, sampler.interval);
    sampler.countdown = sampler.interval = sampling_interval(latency);
    return result;
  }

  void add_latency(bool writing, Int latency, Int calls);
  void note_data_in(std::size_t family, Int index);

  LayerCounters& layer(const Api& api) { return layers_[api.layer]; }
  Row& row() { return row_; }
  [[nodiscard]] Int row_serial() const { return row_serial_; }
  Activity& activity() { return activity_; }

 private:
  struct Sampler {
    Int countdown = 1;
    Int interval = 1;
  };

  Int begin_action(Action action, State state);
  void end_action(Action action, Int began);
  void begin_row(std::size_t phase, Int instance, Int time);
  void end_row();
  void find_bin(Int size);
  Int sampling_interval(Int latency);
  void flush_files();
  void flush_latencies();

  const Plan& plan_;
  Int rank_;
  RecordSink& sink_;
  Int origin_ = now();
  Activity activity_;
  Row row_;
  Int row_serial_ = 0;
  Int probed_in_row_ = 0;
  Int probed_ = 0;
  bool has_row_ = false;
  bool has_action_ = false;
  // Of each phase, by all threads of the rank.
  std::shared_ptr<std::vector<std::atomic<Int>>> visits_;
  std::vector<LayerCounters> layers_;
  std::vector<std::array<Int, static_cast<std::size_t>(Tally::kCount)>> tallies_;
  // As of the last row's end.
  std::array<Int, 2> traffic_{};
  Int binned_size_ = 0;
  std::size_t bin_ = 0;
  std::array<Sampler, 2> samplers_{};
  // Each phase has its own, or a slow call would be weighted as the short ones of another phase.
  std::vector<std::array<Sampler, 2>> resting_samplers_;
  Bits jitter_ = 0;
  std::unordered_map<Int, Int> latencies_;
  std::map<std::array<Int, 3>, Bits> files_;
  std::pair<std::size_t, Int> last_file_{0, -1};
};

}  // namespace iotwin
