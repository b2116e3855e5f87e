// Gathers the events of all threads and all copies of HDF5 in fixed buffers, and writes them out.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "recording/events.h"

// Rises in a forked child, whose trace starts afresh.
extern unsigned recorder_generation;

void recorder_start(void);
void recorder_set_summarising(bool summarising);

// These two return the number by which events refer to what they define.
uint64_t recorder_object(ObjectKind kind, uint64_t file_id, const char* path, const char* detail);
uint64_t recorder_form(const uint64_t* numbers, size_t count);
void recorder_define(Definition kind, const uint64_t* numbers, size_t count);
// The object that had no name has become the other one.
void recorder_naming(uint64_t unnamed_id, uint64_t named_id);
void recorder_event(const Event* event);

void recorder_count_open_files(int change);
void recorder_flush(void);

// Flushes, and marks the trace complete. Later events, if any, take that mark away again.
void recorder_end(void);
