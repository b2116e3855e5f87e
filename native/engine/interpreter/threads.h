#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <mutex>

#include "interpreter/open_files.h"

namespace iotwin {

// By name, how many of the threads that one thread has spawned have not ended.
using Children = std::vector<Int>;

// One spawn, with all that it takes from its spawner.
struct Task {
  const step::Spawn* step = nullptr;
  Int workers = 0;
  std::vector<Int> slots;
  std::vector<OpenFile> files;
  Int phase = 0;
  Int instance = 0;
  Bits key = 0;
  Children* siblings = nullptr;
};

// The threads of one rank, and the queues between them. Every wait passes through here, so a
// deadlock is seen at the moment when the last thread blocks.
class Threads {
 public:
  // Without an alarm there are no threads: each task runs where it is spawned, and nothing waits.
  Threads(Context& main, Alarm alarm);
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads();

  void spawn(Context& caller, Task task);
  // Without a name, all of them.
  void join(Context& caller, const Children& children, std::optional<std::size_t> name);
  void put(Context& caller, std::size_t queue);
  void take(Context& caller, std::size_t queue);
  // These come after all tasks have ended.
  void finish();
  void read_back();
  [[nodiscard]] Int verified_bytes() const;

 private:
  struct Worker;

  struct Pool {
    std::deque<Task> pending;
    Int busy = 0;
  };

  struct Waiter {
    // Does what the thread waits for, if it can be done.
    std::function<bool()> attempt;
    std::function<std::string()> describe;
    Int site = 0;
    bool is_done = false;
    std::condition_variable wake;
  };

  void wait(Context& caller, Waiter& waiter);
  // Lets all go on that can.
  void settle();
  void start(Task task);
  void serve(Worker& worker);
  void require_progress() const;

  Context& main_;
  Alarm alarm_;
  std::mutex mutex_;
  std::vector<Pool> pools_;
  std::vector<Int> queued_;
  std::list<Waiter*> waiters_;
  // Threads outlive their tasks, so that buffers are allocated once.
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<Worker*> idle_;
  // The threads that have a task and do not wait here, the main one included.
  Int running_ = 1;
  bool is_stopping_ = false;
};

}  // namespace iotwin
