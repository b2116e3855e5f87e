// What the wrappers of the C library need from each other, and the recorder from them.
#pragma once

#include <stdio.h>

#include "recording/recorder.h"

// In nanoseconds. A call that returns sooner did not sleep.
enum { kShortestWait = 10000 };

// Starts to observe what all streams read and write.
void streams_start(void);
// The same for a stream of a special kind, as popen makes.
void streams_observe(FILE* stream);

// Has the recording rescued when a request to end would kill the process.
void processes_start(void);
void processes_die_of(int signal_number);

// Completes and adds the row of a call on `name`, or on the descriptor itself if that is empty.
void names_add(Event* row, int directory, const char* name);
// The same for a stat, which found a file of this mode and size unless it failed.
void names_add_stat(Event* row, int directory, const char* name, unsigned mode, uint64_t size);

// Adds the listing that is under way on a descriptor, if any.
void listings_end(int descriptor);
