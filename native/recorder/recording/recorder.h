// Gathers the calls of all threads, and writes them out.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "recording/events.h"

typedef struct {
  uint64_t number;  // From 1; 0 until it has one.
  unsigned inside;  // kBeneath or kInsideMpi, while in such a call.
  int program_errno;
  bool is_busy;  // The recorder itself is at work, and its calls are not the program's.
  bool may_be_vforked;
} Thread;

extern _Thread_local Thread this_thread;
extern bool recorder_is_on;
// Rises in a forked child, whose file starts afresh.
extern unsigned recorder_generation;

// Does nothing the second time.
void recorder_start(void);

bool recorder_is_watching_after_all(void);

static inline bool recorder_is_watching(void) {
  if (this_thread.is_busy) return false;
  return (recorder_is_on && !this_thread.may_be_vforked) || recorder_is_watching_after_all();
}

// The time, or 0 if the call that begins is not to be recorded.
static inline uint64_t call_begin(void) { return recorder_is_watching() ? clock_now() : 0; }

// These guard all of the recorder's state, and keep the program's errno.
void recorder_enter(void);
void recorder_leave(void);

// Enters, and returns the row of a call that has just ended.
Event recorder_enter_after(Operation operation, uint64_t start, int64_t result);

uint64_t recorder_new_thread(void);
uint64_t recorder_thread(void);

// These need the recorder to be entered.
void recorder_add(const Event* event);
void recorder_define(Definition kind, const uint64_t* numbers, size_t count, const char* text);
// Says that the program used something which the recorder cannot see into.
void recorder_unseen(const char* what);
// Has `release` called before the next call on a file is added, to add rows that were held back.
void recorder_hold(void (*release)(void));
// Writes all, and marks the file complete. If exec fails, recorder_resume() undoes that.
void recorder_end(bool is_replaced);
void recorder_resume(void);

// For a handler of a signal that ends the process. Writes all, and leaves the file incomplete.
void recorder_rescue(int signal_number);
