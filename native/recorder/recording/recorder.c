#include "recording/recorder.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "blocks/block_buffer.h"
#include "blocks/block_file.h"
#include "calls/calls.h"
#include "recording/files.h"

enum { kNumbersAtOnce = 2048, kUnseenKinds = 16 };
static const uint64_t kPatience = 1000000000U;

_Thread_local Thread this_thread;
bool recorder_is_on;
unsigned recorder_generation = 1;

// All that a forked child starts afresh.
static struct Process {
  pid_t id;
  bool has_ended;
  enum { kOwnEnd, kReplaced, kRescued } fate;
  uint64_t origin;
  uint64_t last_write;
  void (*release)(void);
  const char* unseen[kUnseenKinds];
} process;

static atomic_bool is_locked;
static atomic_uint_fast64_t last_thread;
static _Thread_local volatile sig_atomic_t deferred_signal;

// Not a pthread mutex: those are wrapped, and cost more.
void recorder_enter(void) {
  this_thread.is_busy = true;
  this_thread.program_errno = errno;
  for (unsigned tries = 0; atomic_exchange_explicit(&is_locked, true, memory_order_acquire);) {
    if (++tries < 200) continue;
    int cancelling;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL);
    pthread_setcancelstate(cancelling, NULL);
  }
}

// A thread that was cancelled in here would keep the lock.
static void write_out(bool has_ended) {
  int cancelling;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
  block_buffer_write(has_ended, process.fate);
  pthread_setcancelstate(cancelling, NULL);
  process.last_write = clock_now();
}

void recorder_leave(void) {
  // exit() drains the streams after all destructors have run.
  if (process.has_ended && block_row_count > 0) write_out(true);
  atomic_store_explicit(&is_locked, false, memory_order_release);
  errno = this_thread.program_errno;
  this_thread.is_busy = false;
  if (deferred_signal) recorder_rescue(deferred_signal);
}

uint64_t recorder_new_thread(void) { return ++last_thread; }

uint64_t recorder_thread(void) {
  if (this_thread.number == 0) this_thread.number = recorder_new_thread();
  return this_thread.number;
}

Event recorder_enter_after(Operation operation, uint64_t start, int64_t result) {
  const uint64_t end = clock_now();
  recorder_enter();
  return (Event){{
      [kOperation] = operation,
      [kFlags] = this_thread.inside | (result < 0 ? kFailed : 0),
      [kThread] = recorder_thread(),
      [kStart] = start,
      [kDuration] = end - start,
      [kResult] = (uint64_t)(result < 0 ? this_thread.program_errno : result),
  }};
}

static void release_held_rows(void) {
  void (*release)(void) = process.release;
  process.release = NULL;
  if (release) release();
}

void recorder_hold(void (*release)(void)) { process.release = release; }

void recorder_add(const Event* event) {
  if (process.release && event->at[kFile] != 0) release_held_rows();
  Event* row = &block_rows[block_row_count++];
  *row = *event;
  row->at[kStart] -= process.origin;
  const uint64_t end = event->at[kStart] + event->at[kDuration];
  if (block_row_count == kRows || end > process.last_write + kPatience) {
    write_out(process.has_ended);
  }
}

void recorder_define(Definition kind, const uint64_t* numbers, size_t count, const char* text) {
  for (size_t done = 0; done == 0 || done < count; done += kNumbersAtOnce) {
    const size_t part = count - done < kNumbersAtOnce ? count - done : kNumbersAtOnce;
    if (!block_buffer_has_room(part)) write_out(process.has_ended);
    block_buffer_define(done ? kContinuation : kind, part ? numbers + done : NULL, part);
    block_buffer_text(done ? "" : text);
  }
}

void recorder_unseen(const char* what) {
  for (size_t n = 0; n < kUnseenKinds && process.unseen[n] != what; ++n) {
    if (process.unseen[n]) continue;
    process.unseen[n] = what;
    recorder_define(kUnseenDefinition, NULL, 0, what);
    return;
  }
}

static void add_end(void) {
  release_held_rows();
  recorder_add(
      &(Event){{[kOperation] = op_end, [kThread] = recorder_thread(), [kStart] = clock_now()}});
}

void recorder_end(bool is_replaced) {
  files_define_software();
  add_end();
  process.has_ended |= !is_replaced;
  process.fate = is_replaced ? kReplaced : kOwnEnd;
  write_out(true);
}

void recorder_resume(void) {
  process.fate = kOwnEnd;
  write_out(process.has_ended);
}

void recorder_rescue(int signal_number) {
  deferred_signal = this_thread.is_busy ? signal_number : 0;
  if (deferred_signal) return;
  if (recorder_is_watching()) {
    recorder_enter();
    add_end();
    process.fate = kRescued;
    write_out(process.has_ended);
    recorder_leave();
  }
  processes_die_of(signal_number);
}

static void create_file(void) {
  process = (struct Process){.id = getpid(), .origin = clock_now()};
  process.last_write = process.origin;
  last_thread = this_thread.number = 1;
  block_file_create(process.origin, "events");
}

// A signal handler may fork while its thread is busy. That child goes unrecorded.
static _Thread_local bool has_entered_to_fork;

static void before_fork(void) {
  has_entered_to_fork = recorder_is_watching();
  if (has_entered_to_fork) recorder_enter();
}

static void in_parent(void) {
  if (has_entered_to_fork) recorder_leave();
}

static void in_child(void) {
  recorder_is_on = has_entered_to_fork;
  if (!recorder_is_on) return;
  ++recorder_generation;
  block_buffer_forget();
  create_file();
  recorder_leave();
}

// Finding a wrapped function takes the loader's lock, whose holder may be waiting for the recorder.
// So those that the recorder calls itself are found at the start.
static void find_own_functions(void) {
  struct statx status;
  char nothing;
  files_status(-1, &status);
  lseek(-1, 0, SEEK_CUR);
  (void)!read(-1, &nothing, 0);
}

__attribute__((constructor)) void recorder_start(void) {
  static atomic_bool has_started;
  if (!environ || atomic_exchange(&has_started, true)) return;
  const char* directory = getenv("IOTWIN_RECORD_DIR");
  if (!directory || !*directory) return;
  recorder_enter();
  block_file_set_directory(directory);
  create_file();
  files_define_software();
  const char* search = getenv("PATH");
  if (search) recorder_define(kSearchDefinition, NULL, 0, search);
  find_own_functions();
  streams_start();
  processes_start();
  pthread_atfork(before_fork, in_parent, in_child);
  recorder_is_on = true;
  recorder_leave();
}

__attribute__((destructor)) static void stop(void) {
  if (!recorder_is_watching()) return;
  recorder_enter();
  recorder_end(false);
  recorder_leave();
}

// A child of vfork shares the parent's memory, so it must leave no trace in it.
bool recorder_is_watching_after_all(void) {
  if (!recorder_is_on) return false;
  this_thread.may_be_vforked = getpid() != process.id;
  return !this_thread.may_be_vforked;
}
