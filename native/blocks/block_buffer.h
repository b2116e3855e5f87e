// Rows and definitions that wait, in fixed buffers, to be written as blocks. The caller locks.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "recording/events.h"

enum { kRows = 4096 };

extern Event block_rows[kRows];
extern size_t block_row_count;

// Whether a definition of so many numbers and two texts fits before the next write.
bool block_buffer_has_room(size_t count);
void block_buffer_define(Definition kind, const uint64_t* numbers, size_t count);
void block_buffer_text(const char* text);

// Empties the buffers into the file, and adds a status, whose `detail` is the format's own.
void block_buffer_write(bool has_ended, size_t detail);

// In a forked child, drops what is the parent's, and its file.
void block_buffer_forget(void);
