#include "interpreter/threads.h"

#include <algorithm>
#include <set>

#include "interpreter/interpreter.h"
#include "support/process.h"

namespace iotwin {
namespace {

// A spawner waits rather than fill the memory with tasks.
constexpr std::size_t kMostPending = 1'000'000;

}  // namespace

struct Threads::Worker {
  Worker(Context& main, Threads& threads)
      : recorder(main.recorder, Recorder::OfThread{}),
        context(main, recorder),
        interpreter(context, threads) {}

  Recorder recorder;
  Context context;
  Interpreter interpreter;
  std::optional<Task> task;
  std::condition_variable wake;
  std::thread thread;
};

Threads::Threads(Context& main, Alarm alarm)
    : main_(main),
      alarm_(std::move(alarm)),
      pools_(main.plan.threads.size()),
      queued_(main.plan.queues.size()) {}

Threads::~Threads() = default;

void Threads::spawn(Context& caller, Task task) {
  if (!alarm_) return std::make_unique<Worker>(main_, *this)->interpreter.run(task);
  const std::size_t name = task.step->name;
  Waiter waiter;
  waiter.attempt = [&] {
    if (pools_[name].pending.size() >= kMostPending) return false;
    ++(*task.siblings)[name];
    pools_[name].pending.push_back(std::move(task));
    return true;
  };
  waiter.describe = [&] { return "to spawn yet another '" + main_.plan.threads[name] + "'"; };
  wait(caller, waiter);
}

void Threads::join(Context& caller, const Children& children, std::optional<std::size_t> name) {
  const auto awaited = [&]() -> std::size_t {
    if (name) return children[*name] > 0 ? *name : children.size();
    return std::find_if(children.begin(), children.end(), [](Int count) { return count > 0; }) -
           children.begin();
  };
  Waiter waiter;
  waiter.attempt = [&] { return awaited() == children.size(); };
  waiter.describe = [&] { return "for '" + main_.plan.threads[awaited()] + "' to end"; };
  wait(caller, waiter);
}

void Threads::put(Context& caller, std::size_t queue) {
  const Queue& declared = main_.plan.queues[queue];
  Waiter waiter;
  waiter.attempt = [&] {
    if (queued_[queue] >= declared.capacity) return false;
    ++queued_[queue];
    return true;
  };
  waiter.describe = [&] { return "to put into the full queue '" + declared.name + "'"; };
  wait(caller, waiter);
}

void Threads::take(Context& caller, std::size_t queue) {
  const Queue& declared = main_.plan.queues[queue];
  Waiter waiter;
  waiter.attempt = [&] {
    if (queued_[queue] == 0) return false;
    --queued_[queue];
    return true;
  };
  waiter.describe = [&] { return "to take from the empty queue '" + declared.name + "'"; };
  wait(caller, waiter);
}

void Threads::wait(Context& caller, Waiter& waiter) {
  if (!alarm_) return;
  caller.focus(-1, 0);
  waiter.site = caller.recorder.activity().site.get();
  caller.recorder.timed(Action::kBarrier, State::kMeeting, [&] {
    std::unique_lock lock(mutex_);
    if (waiter.attempt()) return settle();
    waiters_.push_back(&waiter);
    --running_;
    require_progress();
    waiter.wake.wait(lock, [&] { return waiter.is_done; });
  });
}

void Threads::settle() {
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    for (Pool& pool : pools_) {
      for (; !pool.pending.empty() && pool.busy < pool.pending.front().workers; ++pool.busy) {
        start(std::move(pool.pending.front()));
        pool.pending.pop_front();
      }
    }
    waiters_.remove_if([&](Waiter* waiter) {
      if (!waiter->attempt()) return false;
      ++running_;
      waiter->is_done = has_changed = true;
      waiter->wake.notify_one();
      return true;
    });
  }
}

void Threads::start(Task task) {
  if (idle_.empty()) {
    Worker& worker = *workers_.emplace_back(std::make_unique<Worker>(main_, *this));
    main_.recorder.activity().link(worker.recorder.activity());
    try {
      worker.thread = std::thread([this, &worker] { serve(worker); });
    } catch (const std::system_error& error) {
      fail_call("starting thread number " + std::to_string(workers_.size()), error.code().value());
    }
    idle_.push_back(&worker);
  }
  ++running_;
  idle_.back()->task = std::move(task);
  idle_.back()->wake.notify_one();
  idle_.pop_back();
}

void Threads::serve(Worker& worker) {
  make_calls_cheap();
  std::unique_lock lock(mutex_);
  try {
    for (;;) {
      worker.wake.wait(lock, [&] { return worker.task || is_stopping_; });
      if (!worker.task) return;
      Task task = std::move(*worker.task);
      worker.task.reset();
      lock.unlock();
      worker.interpreter.run(task);
      lock.lock();
      --(*task.siblings)[task.step->name];
      --pools_[task.step->name].busy;
      --running_;
      idle_.push_back(&worker);
      settle();
      require_progress();
    }
  } catch (const std::exception& error) {
    alarm_(error.what(), worker.recorder.activity());
  }
}

void Threads::require_progress() const {
  if (running_ > 0) return;
  std::set<std::string> waits;
  for (const Waiter* waiter : waiters_) {
    const std::string place = waiter->site < 0 ? "its end" : main_.plan.places[waiter->site];
    waits.insert(waiter->describe() + " at " + place);
  }
  for (std::size_t name = 0; name < pools_.size(); ++name) {
    if (pools_[name].pending.empty()) continue;
    waits.insert("for a free worker of '" + main_.plan.threads[name] + "'");
  }
  std::string list;
  for (const std::string& one : waits) list += (list.empty() ? "" : "; ") + one;
  throw Failure("deadlock: every thread of the rank waits: " + list);
}

void Threads::finish() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  for (const auto& worker : workers_) {
    worker->wake.notify_one();
    worker->thread.join();
    worker->recorder.flush();
  }
}

void Threads::read_back() {
  for (const auto& worker : workers_) {
    try {
      worker->interpreter.verifier().read_back();
    } catch (const Failure& error) {
      alarm_(error.what(), worker->recorder.activity());
    }
    worker->recorder.activity().state.set(static_cast<Int>(State::kMeeting));
  }
}

Int Threads::verified_bytes() const {
  Int bytes = 0;
  for (const auto& worker : workers_) bytes += worker->interpreter.verifier().checked();
  return bytes;
}

}  // namespace iotwin
