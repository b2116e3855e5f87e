// One call into the connector below, from its start to its record.
#pragma once

#include "library.h"

typedef struct {
  Library* library;
  Object* object;
  Event event;
  uint64_t end;
  uint64_t outer_nested;
  uint64_t heap_bytes_before;
  int program_errno;
} Span;

// The span holds on to `object`, since a refresh closes the very handle that it is called on.
void span_begin(Span* span, Library* library, Operation operation, Object* object);

// Stops the clock. What the connector does from here until span_end is its overhead.
// After a failure it must call no function of HDF5, which would erase the error stack.
void span_stop(Span* span, bool succeeded, void* const* request);
void span_end(Span* span);

// For a call on several datasets: `events` start as span_share, and are then filled in.
Event span_share(const Span* span, size_t count);
// `collective_list` is the transfer list if it asked for collective I/O, and otherwise 0.
void span_end_shared(Span* span, Event* events, size_t count, hid_t collective_list);

// Makes the span tell of another object, and takes over the reference to it.
void span_retarget(Span* span, Object* object);

// Records the collective transfers that wait for their outcome. HDF5 writes that into the
// transfer list only after the connector has returned, so it is read at the next call.
void span_settle(Library* library);

// Variable-length data passes through the blob callbacks, inside a read or a write.
void span_count_heap_bytes(uint64_t bytes);
