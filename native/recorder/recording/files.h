// Numbers the paths that calls name, and says what lies behind them. Nothing here asks the storage.
// All of it needs the recorder to be entered.
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "blocks/paths.h"
#include "recording/events.h"

// Of `name` as seen from a directory's descriptor, or from AT_FDCWD. An empty name is that itself.
uint64_t files_number(int directory, const char* name);

// The same for a file that was just opened, whose mount, layout and real path are defined too.
uint64_t files_number_opened(int directory, const char* name, int descriptor,
                             const struct statx* status);

// What the kernel has cached about an open file.
bool files_status(int descriptor, struct statx* status);

// kDirectory, kSpecial or 0.
unsigned files_kind(unsigned mode);

// Defines where the program and its libraries were loaded from.
void files_define_software(void);
