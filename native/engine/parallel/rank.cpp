#include "parallel/rank.h"

#include <fcntl.h>
#include <unistd.h>

#include <iostream>

#include "backends/null.h"
#include "backends/registry.h"
#include "interpreter/interpreter.h"
#include "parallel/gate.h"
#include "parallel/preflight.h"
#include "recording/watchdog.h"
#include "support/process.h"

namespace iotwin {
namespace {

constexpr int kFailed = 1;
constexpr int kRefused = 2;

class Rank {
 public:
  Rank(const Options& options, MpiJob& job)
      : options_(options), job_(job), rank_(job.world().member()) {}

  int run() {
    if (!prepare()) return kRefused;
    try {
      measure();
    } catch (const std::exception& error) {
      // Peers may be blocked inside a library, so a failing rank seeks no agreement.
      report(error.what());
      MPI_Abort(MPI_COMM_WORLD, kFailed);
    }
    return 0;
  }

 private:
  // Does one stage on every rank. If it fails on any, the first reports and all return false.
  template <typename Stage>
  bool all_manage(Stage stage) {
    std::optional<std::string> cause;
    try {
      stage();
    } catch (const std::exception& error) {
      cause = error.what();
    }
    const Int ranks = job_.world().size();
    const Int first_failure = ranks - job_.world().maximum(cause ? ranks - rank_ : 0);
    if (cause && first_failure == rank_) report(*cause);
    return first_failure == ranks;
  }

  bool prepare() {
    std::string bytes;
    if (!all_manage([&] { bytes = rank_ == 0 ? unseen::read_file(options_.file) : ""; }))
      return false;
    job_.world().broadcast_text(bytes);
    return all_manage([&] {
             plan_ = read_plan(std::exchange(bytes, {}));
             check_job(plan_, options_, job_);
             files_.emplace(options_.records, job_.node(), job_.neighbours().member());
             recorder_.emplace(plan_, rank_, *files_);
             if (job_.neighbours().member() == 0) write_platform();
           }) &&
           all_manage([&] { check_memory(plan_, options_, job_); }) && all_manage([&] {
             hold_memory();
             Storage& storage = options_.is_null ? static_cast<Storage&>(null_) : real_;
             Ledger* const ledger = open_ledger();
             Settings settings = enter_directory();
             settings.ledger = ledger;
             context_.emplace(plan_, rank_, settings, job_, storage, recorder_.value());
             interpreter_.emplace(*context_, threads_.emplace(*context_, alarm())).prepare();
             start_watchdog(files_.value(), recorder_.value());
           });
  }

  // No two words are alike, so that the kernel can neither merge pages nor compress them.
  void hold_memory() {
    const Int on_node = memory_to_hold(plan_, options_, job_);
    if (on_node == 0) return;
    const Int ranks = job_.neighbours().size();
    const Int words = (on_node / ranks + 7) / 8;
    held_.reserve(words);
    for (Int word = 0; word < words; ++word) held_.push_back(mix(mix(rank_) + word));
    if (job_.neighbours().member() == 0) {
      recorder_.value().add_fact(FactKind::kHeldMemory, words * 8 * ranks, {job_.node()});
    }
  }

  void write_platform() {
    std::vector<std::string> homes = options_.homes;
    if (homes.empty()) {
      homes.push_back(options_.settings.directory);
      for (const auto& root : options_.settings.roots) homes.push_back(root.second);
    }
    const std::string description = describe_node(homes);
    unseen::write_file(options_.records + "/node." + std::to_string(job_.node()), description);
    described_bytes_ = static_cast<Int>(description.size());
  }

  Ledger* open_ledger() {
    if (!options_.is_durable || options_.is_null) return nullptr;
    MpiGroup& node = job_.neighbours();
    return &ledger_.emplace(node.share_memory(Ledger::memory_for(node.size())), node.size());
  }

  // Only the main thread may call MPI; the launcher ends the job when one rank dies.
  Alarm alarm() {
    return [this](const std::string& cause, const Activity& activity) {
      report(cause, &activity);
      _exit(kFailed);
    };
  }

  // Storage would count a lookup of each directory above the files whenever its lease ran out.
  Settings enter_directory() {
    Settings settings = options_.settings;
    const auto is_absolute = [](const std::string& path) { return path.rfind('/', 0) == 0; };
    settings.is_inside =
        !options_.is_null && is_absolute(settings.directory) && is_absolute(options_.records);
    for (const auto& root : settings.roots) settings.is_inside &= is_absolute(root.second);
    if (!settings.is_inside) return settings;
    home_.emplace(".", O_PATH);
    if (::chdir(settings.directory.c_str()) != 0) fail_call("entering " + settings.directory);
    return settings;
  }

  void start_watchdog(RecordFiles& files, Recorder& recorder) {
    Status identity;
    identity.pid = getpid();
    identity.lifeline = open_lifeline();
    identity.rank = rank_;
    identity.node = job_.node();
    host_name().copy(identity.host.data(), identity.host.size() - 1);
    watchdog_.emplace(files, recorder.activity(), identity, plan_.ranks, options_.stall_limit,
                      alarm());
  }

  // The first rank asks for all.
  void wait_at_gate(void (Gate::*passage)()) {
    if (options_.gate.empty()) return;
    Gauge& state = recorder_.value().activity().state;
    state.set(static_cast<Int>(State::kMeeting));
    job_.world().barrier_patiently();
    if (rank_ == 0) {
      state.set(static_cast<Int>(State::kIdle));
      (gate_.*passage)();
    }
    job_.world().barrier_patiently();
  }

  void measure() {
    Recorder& recorder = recorder_.value();
    Gauge& state = recorder.activity().state;
    // Behind a gate the engine's own start is over before the job's begins.
    const Int age = options_.gate.empty() ? process_age() : 0;
    const Int spent = context_.value().count_as_compute(job_.world().maximum(age));
    wait_at_gate(&Gate::enter);
    // Nodes have clocks of their own, which this barrier aligns.
    job_.world().barrier();
    recorder.start(job_.neighbours().broadcast(now()) - spent);
    gate_.note_start();
    interpreter_.value().run();
    recorder.add_fact(FactKind::kMemory, peak_memory());
    if (options_.settings.verify && !options_.is_null) {
      state.set(static_cast<Int>(State::kMeeting));
      job_.world().barrier_patiently();
      interpreter_.value().verifier().read_back();
      state.set(static_cast<Int>(State::kMeeting));
      threads_.value().read_back();
    }
    recorder.add_fact(FactKind::kVerified, interpreter_.value().verifier().checked() +
                                               threads_.value().verified_bytes());
    wait_at_gate(&Gate::leave);
    // Tools that wrap the engine may write to relative paths when it ends.
    if (home_ && ::fchdir(home_->descriptor()) != 0) fail_call("returning to the first directory");
    files_.value().flush();
    state.set(static_cast<Int>(State::kFinished));
    job_.world().barrier_patiently();
    const std::array<Int, 2> written = files_.value().written();
    const Int bytes = job_.world().sum(written[0] + described_bytes_);
    const Int sum = job_.world().sum(written[1]);
    watchdog_.reset();
    if (rank_ != 0) return;
    unseen::write_file(options_.records + "/complete.json",
                       describe_engine()
                           .flag("moved_data", !options_.is_null)
                           .flag("durable", ledger_.has_value())
                           .number("record_bytes", bytes)
                           .number("record_sum", sum)
                           .line());
  }

  // Of the first failure alone. By default it is the main thread's.
  void report(const std::string& cause, const Activity* thread = nullptr) {
    const std::scoped_lock lock(reporting_);
    if (std::exchange(has_reported_, true)) return;
    std::string step;
    std::string path;
    if (recorder_) {
      const Activity& activity = thread != nullptr ? *thread : recorder_->activity();
      if (activity.site.get() >= 0) step = plan_.places[activity.site.get()];
      if (activity.family.get() >= 0) path = path_of(activity.family.get(), activity.index.get());
    }
    JsonObject failure;
    failure.number("rank", rank_).text("host", host_name()).text("step", step).text("path", path);
    failure.text("cause", cause)
        .number("time", std::chrono::system_clock::now().time_since_epoch().count());
    std::cerr << ("iotwin-engine: rank " + std::to_string(rank_) +
                  (step.empty() ? "" : ", " + step) + (path.empty() ? "" : ", " + path) + ": " +
                  cause + "\n");
    try {
      Publications::announce_failure(options_.settings);
      unseen::write_file(options_.records + "/failure." + std::to_string(rank_) + ".json",
                         failure.line());
      if (files_) files_->flush();
    } catch (const Failure& error) {
      std::cerr << "iotwin-engine: " << error.what() << '\n';
    }
  }

  [[nodiscard]] std::string path_of(Int family, Int index) const {
    try {
      Evaluator value(plan_, rank_);
      Location location;
      locate_file(plan_, options_.settings, value, family, index, location);
      return location.path;
    } catch (const Failure&) {
      return plan_.families[family].name + '[' + std::to_string(index) + ']';
    }
  }

  const Options& options_;
  MpiJob& job_;
  Int rank_;
  Plan plan_;
  Int described_bytes_ = 0;
  std::vector<Bits> held_;
  RealStorage real_;
  NullStorage null_{nullptr};
  std::optional<unseen::File> home_;
  std::optional<RecordFiles> files_;
  std::optional<Recorder> recorder_;
  std::optional<Ledger> ledger_;
  Gate gate_{options_.gate};
  std::optional<Context> context_;
  std::optional<Threads> threads_;
  std::optional<Interpreter> interpreter_;
  std::mutex reporting_;
  bool has_reported_ = false;
  std::optional<Watchdog> watchdog_;
};

bool has_io_uring() {
  try {
    const Ring ring(2);
    return true;
  } catch (const Failure&) {
    return false;
  }
}

}  // namespace

int run_rank(const Options& options, MpiJob& job) {
  prepare_process();
  return Rank(options, job).run();
}

JsonObject describe_engine() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> buffer{};
  int length = 0;
  MPI_Get_library_version(buffer.data(), &length);
  const std::string library(buffer.data());
  JsonObject about;
  for (const Backend& backend : built_backends()) {
    if (backend.version != nullptr) about.text(backend.name, backend.version());
  }
  return about.text("mpi", library.substr(0, library.find_first_of(",\n")))
      .flag("io_uring", has_io_uring())
      .text("compiler", __VERSION__)
      .text("launcher", IOTWIN_LAUNCHER)
      .flag("big_endian", __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
}

}  // namespace iotwin
