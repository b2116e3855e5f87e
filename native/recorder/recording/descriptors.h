// What each descriptor stands for, and where in its file it is.
#pragma once

#include <sys/types.h>

#include "recording/recorder.h"

// For a transfer at the descriptor's own position.
enum { kAtPosition = -1 };

typedef enum { kNotKnown, kOnFile, kOnPipe, kOnOther } Use;

typedef struct {
  Use use;
  unsigned generation;
  // The position is tracked while this equals the count of children, and else asked for.
  unsigned private_until;
  bool appends;
  uint64_t file;
  uint64_t handle;  // One for each open, shared by its duplicates. A pipe's is its inode.
  uint64_t position;
  uint64_t seeks;  // Since the last transfer.
  // A listing that is under way.
  uint64_t listing_start;
  uint64_t listing_time;
  uint64_t entries;
} Descriptor;

// Like call_begin(), but 0 for what is known to be neither a file nor a pipe.
uint64_t descriptor_call_begin(int number);

bool descriptor_is_pipe(int number);
bool descriptor_is_listing(int number);

// Closes a descriptor through `function`, and records that.
int descriptor_close(int number, int (*function)(void*), void* argument, unsigned flags);

// The rest needs the recorder to be entered. Those that take a row complete it and add it.

// Finds out about one that was not seen to be opened.
Descriptor* descriptor_of(int number);

// `number` is negative if the open failed. `flags` are those of open().
void descriptor_opened(Event* row, int number, int directory, const char* name, int flags);
void descriptor_used(Event* row, int number);
void descriptor_transferred(Event* row, int number, int64_t offset, uint64_t size);
void descriptor_sought(Event* row, int number, int whence);
void descriptor_duplicated(Event* row, int original, int copy);
// The ends of a pair of sockets, or an event counter twice. They serve as a pipe does.
void descriptors_joined(int first, int second);
void descriptor_set_flags(int number, int flags);
void descriptors_forget(unsigned first, unsigned last);

// A child is about to get the descriptors, and may move their positions.
void descriptors_share(void);
