#include "recording/span.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "recording/recorder.h"

static _Thread_local struct {
  uint64_t id;
  unsigned generation;
  uint64_t nested;  // Time in the calls that the current one has made so far.
  uint64_t heap_bytes;
  int depth_of_overhead;  // Calls that the connector causes itself are not the program's.
} thread;

void span_count_heap_bytes(uint64_t bytes) { thread.heap_bytes += bytes; }

static void read_outcome(const Library* library, hid_t list, uint64_t* flags, uint64_t* cause) {
  bool is_ending = true;
  library->H5is_library_terminating(&is_ending);
  if (is_ending) return;
  const hid_t errors = library->H5Eget_current_stack();
  H5D_mpio_actual_io_mode_t mode = 0;
  uint32_t local = 0;
  uint32_t global = 0;
  if (library->H5Pget_mpio_actual_io_mode(list, &mode) >= 0 &&
      library->H5Pget_mpio_no_collective_cause(list, &local, &global) >= 0) {
    const unsigned collective =
        (unsigned)H5D_MPIO_CHUNK_COLLECTIVE | H5D_MPIO_CONTIGUOUS_COLLECTIVE;
    *flags = (unsigned)mode & collective ? kCollectiveUsed : 0;
    *cause = local | global;
  }
  library->H5Idec_ref(list);
  library->H5Eset_current_stack(errors);
}

void span_settle(Library* library) {
  const Unsettled unsettled = library->unsettled;
  if (!unsettled.events) return;
  library->unsettled.events = NULL;
  const uint64_t began = clock_now();
  uint64_t flags = kOutcomeUnknown;
  uint64_t cause = 0;
  read_outcome(library, unsettled.transfer_list, &flags, &cause);
  unsettled.events[0].at[kOverhead] += clock_now() - began;
  for (size_t n = 0; n < unsettled.count && unsettled.generation == recorder_generation; ++n) {
    unsettled.events[n].at[kFlags] |= flags;
    unsettled.events[n].at[kCause] = cause;
    recorder_event(&unsettled.events[n]);
  }
  free(unsettled.events);
}

void span_begin(Span* span, Library* library, Operation operation, Object* object) {
  span_settle(library);
  *span = (Span){
      .library = library,
      .object = object_hold(object),
      .outer_nested = thread.nested,
      .heap_bytes_before = thread.heap_bytes,
  };
  thread.nested = 0;
  span->event.at[kOperation] = operation;
  span->event.at[kStart] = clock_now();
}

void span_stop(Span* span, bool succeeded, void* const* request) {
  span->end = clock_now();
  span->program_errno = errno;
  ++thread.depth_of_overhead;
  if (thread.generation != recorder_generation) {
    thread.generation = recorder_generation;
    thread.id = (uint64_t)syscall(SYS_gettid);
  }
  uint64_t* at = span->event.at;
  at[kFlags] = (succeeded ? 0U : kFailed) | (request && *request ? kAsynchronous : 0U);
  at[kThread] = thread.id;
  at[kDuration] = span->end - at[kStart];
  at[kNested] = thread.nested;
  at[kCalls] = 1;
  const Operation operation = (Operation)at[kOperation];
  if (succeeded && (operation == op_dataset_read || operation == op_dataset_write ||
                    operation == op_attribute_read || operation == op_attribute_write)) {
    at[kBytes] = thread.heap_bytes - span->heap_bytes_before;
  }
}

void span_retarget(Span* span, Object* object) {
  object_release(span->object);
  span->object = object;
}

Event span_share(const Span* span, size_t count) {
  Event share = span->event;
  share.at[kDuration] /= count;
  share.at[kNested] /= count;
  share.at[kBytes] /= count;
  return share;
}

static bool postpone(Library* library, const Event* events, size_t count, hid_t list) {
  Event* kept = library->unsettled.events ? NULL : malloc(count * sizeof *kept);
  if (!kept) return false;
  library->H5Iinc_ref(list);
  library->unsettled =
      (Unsettled){memcpy(kept, events, count * sizeof *kept), count, list, recorder_generation};
  return true;
}

void span_end_shared(Span* span, Event* events, size_t count, hid_t collective_list) {
  const uint64_t now = clock_now();
  thread.nested = span->outer_nested + (now - span->event.at[kStart]);
  if (--thread.depth_of_overhead == 0 && count > 0) {
    events[0].at[kOverhead] = now - span->end;
    if (!collective_list || !postpone(span->library, events, count, collective_list)) {
      for (size_t n = 0; n < count; ++n) {
        if (collective_list) events[n].at[kFlags] |= kOutcomeUnknown;
        recorder_event(&events[n]);
      }
    }
  }
  object_release(span->object);
  errno = span->program_errno;
}

void span_end(Span* span) {
  span->event.at[kObject] = object_id(span->object);
  span_end_shared(span, &span->event, 1, 0);
}
