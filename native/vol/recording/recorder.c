#include "recording/recorder.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "blocks/block_buffer.h"
#include "blocks/block_file.h"

enum { kSummarySlots = 2 * kRows, kRememberedForms = 4096 };
static const uint64_t kEventPatience = 1000000000U;
static const uint64_t kSummaryPatience = 30000000000U;

typedef struct {
  uint64_t hash;
  uint64_t id;
} Form;

// All that a forked child starts afresh.
static struct {
  bool has_file;
  bool has_news;
  bool has_ended;
  uint64_t origin;
  uint64_t last_flush;
  uint64_t unbooked_overhead;
  uint64_t last_object;
  uint64_t last_form;
  uint16_t slots[kSummarySlots];  // One more than the row that sums a kind of event.
  Form forms[kRememberedForms];
} trace;

static bool is_summarising;
static int open_files;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
unsigned recorder_generation = 1;

static void lock(void) { pthread_mutex_lock(&mutex); }
static void unlock(void) { pthread_mutex_unlock(&mutex); }

static void restart_in_child(void) {
  block_buffer_forget();
  memset(&trace, 0, sizeof trace);
  ++recorder_generation;
  unlock();
}

void recorder_start(void) { pthread_atfork(lock, unlock, restart_in_child); }

void recorder_set_summarising(bool summarising) {
  lock();
  if (!trace.has_file) is_summarising = summarising;
  unlock();
}

static void flush(void) {
  if (!trace.has_file || !trace.has_news) return;
  const int program_errno = errno;
  const uint64_t began = clock_now();
  if (block_row_count > 0) {
    block_rows[block_row_count - 1].at[kOverhead] += trace.unbooked_overhead;
    trace.unbooked_overhead = 0;
  }
  block_buffer_write(trace.has_ended, (size_t)open_files);
  trace.has_news = false;
  if (is_summarising) memset(trace.slots, 0, sizeof trace.slots);
  trace.last_flush = clock_now();
  trace.unbooked_overhead += trace.last_flush - began;
  errno = program_errno;
}

// Precedes every addition.
static void note_news(void) {
  if (!trace.has_file) {
    const int program_errno = errno;
    trace.has_file = true;
    trace.origin = trace.last_flush = clock_now();
    block_file_create(trace.origin, is_summarising ? "summary" : "events");
    errno = program_errno;
  }
  trace.has_news = true;
  trace.has_ended = false;
}

static void define(Definition kind, const uint64_t* numbers, size_t count) {
  if (!block_buffer_has_room(count)) flush();
  note_news();
  block_buffer_define(kind, numbers, count);
}

uint64_t recorder_object(ObjectKind kind, uint64_t file_id, const char* path, const char* detail) {
  lock();
  const uint64_t id = ++trace.last_object;
  const uint64_t numbers[] = {kind, file_id};
  define(kObjectDefinition, numbers, 2);
  block_buffer_text(path);
  block_buffer_text(detail);
  unlock();
  return id;
}

void recorder_define(Definition kind, const uint64_t* numbers, size_t count) {
  lock();
  define(kind, numbers, count);
  unlock();
}

void recorder_naming(uint64_t unnamed_id, uint64_t named_id) {
  const uint64_t numbers[] = {unnamed_id, named_id};
  lock();
  define(kNaming, numbers, 2);
  unlock();
}

uint64_t recorder_form(const uint64_t* numbers, size_t count) {
  if (is_summarising) return 0;
  uint64_t hash = count;
  for (size_t n = 0; n < count; ++n) hash = hash_step(hash_step(hash, numbers[n]), n);
  lock();
  Form* form = &trace.forms[hash % kRememberedForms];
  if (form->hash != hash || form->id == 0) {
    define(kFormDefinition, numbers, count);
    *form = (Form){hash, ++trace.last_form};
  }
  const uint64_t id = form->id;
  unlock();
  return id;
}

// Darshan's ten bins. A summary keeps them apart, so that it still gives exact histograms.
static uint64_t size_bin(const Event* event) {
  static const uint64_t kLimits[] = {100,     1024,     10240,     102400,    1048576,
                                     4194304, 10485760, 104857600, 1073741824};
  const uint64_t size = event->at[kBytes] / event->at[kCalls];
  uint64_t bin = 0;
  while (bin < sizeof kLimits / sizeof *kLimits && size > kLimits[bin]) ++bin;
  return bin;
}

static bool are_alike(const Event* first, const Event* second) {
  return first->at[kOperation] == second->at[kOperation] &&
         first->at[kObject] == second->at[kObject] && first->at[kFlags] == second->at[kFlags] &&
         first->at[kThread] == second->at[kThread] && first->at[kCause] == second->at[kCause] &&
         size_bin(first) == size_bin(second);
}

// Adds the event to the row of its kind. If there is none, the next row will be it.
static bool summarise(const Event* event) {
  static const int kSums[] = {kDuration, kNested, kOverhead, kBytes, kCalls};
  size_t slot = hash_step(hash_step(0, event->at[kObject]), event->at[kOperation]) % kSummarySlots;
  for (; trace.slots[slot] != 0; slot = (slot + 1) % kSummarySlots) {
    Event* row = &block_rows[trace.slots[slot] - 1];
    if (!are_alike(row, event)) continue;
    for (size_t n = 0; n < sizeof kSums / sizeof *kSums; ++n) {
      row->at[kSums[n]] += event->at[kSums[n]];
    }
    return true;
  }
  trace.slots[slot] = (uint16_t)(block_row_count + 1);
  return false;
}

void recorder_event(const Event* event) {
  lock();
  note_news();
  if (!is_summarising || !summarise(event)) {
    Event* row = &block_rows[block_row_count++];
    *row = *event;
    row->at[kStart] -= trace.origin;
    if (is_summarising) row->at[kOrigin] = 0;
  }
  const uint64_t due = trace.last_flush + (is_summarising ? kSummaryPatience : kEventPatience);
  if (block_row_count == kRows || event->at[kStart] + event->at[kDuration] > due) flush();
  unlock();
}

void recorder_count_open_files(int change) {
  lock();
  open_files += change;
  unlock();
}

void recorder_flush(void) {
  lock();
  flush();
  unlock();
}

void recorder_end(void) {
  // A signal handler may call exit() while this thread holds the lock, so the wait is bounded.
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += 2;
  if (pthread_mutex_timedlock(&mutex, &deadline) != 0) return;
  if (!trace.has_ended) {
    trace.has_ended = trace.has_news = true;
    flush();
  }
  unlock();
}
