// This process's file of blocks, which stays readable up to wherever a kill cuts it off. After its
// first failure it warns, and takes nothing more. The library that uses this folder names its
// format and its columns in its own recording/events.h.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { kHeaderBlock = 1, kDefinitionBlock, kEventBlock, kStatusBlock } BlockKind;
enum { kBlockFrame = 12 };

__attribute__((format(printf, 1, 2))) void complain(const char* format, ...);

void block_file_set_directory(const char* directory);

// Creates the file and writes its header. Times in the trace count from `now` on the monotonic
// clock.
void block_file_create(uint64_t now, const char* level);

// Fills in the kBlockFrame bytes at `block`, for the payload that follows up to `end`.
void block_file_frame(uint8_t* block, BlockKind kind, const uint8_t* end);
void block_file_write(const uint8_t* bytes, size_t size);

// In a forked child, lets go of the parent's file.
void block_file_forget(void);

// Leaves a note of why this process cannot be traced.
void block_file_decline(const char* reason);
