// This process's trace file. After its first failure it warns, and takes nothing more.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { kHeaderBlock = 1, kDefinitionBlock, kEventBlock, kStatusBlock } BlockKind;
enum { kBlockFrame = 12 };

__attribute__((format(printf, 1, 2))) void complain(const char* format, ...);

void trace_file_set_directory(const char* directory);

// Creates the file and writes its header. Times in the trace count from `now` on the monotonic
// clock.
void trace_file_create(uint64_t now, bool is_summary);

// Fills in the kBlockFrame bytes at `block`, for the payload that follows up to `end`.
void trace_file_frame(uint8_t* block, BlockKind kind, const uint8_t* end);
void trace_file_write(const uint8_t* bytes, size_t size);

// In a forked child, lets go of the parent's file.
void trace_file_forget(void);

// Leaves a note of why this process cannot be traced.
void trace_file_decline(const char* reason);
