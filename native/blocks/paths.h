// Paths of files and of objects inside them.
#pragma once

#include <stddef.h>

enum { kPathSize = 4096, kFileSystemSize = 64 };

// `name` as seen from `base`, without "." and doubled slashes, and cut off if too long.
void path_join(char joined[kPathSize], const char* base, const char* name);

// The same from the working directory, with ".." resolved too.
void path_absolute(char absolute[kPathSize], const char* name);

// The type of the file system that holds a file, found without asking the file system itself.
// Returns how much of the path names its mount point.
size_t path_mount(char type[kFileSystemSize], const char* absolute);

// The same type, remembered while the directory stays the same.
void path_file_system(char type[kFileSystemSize], const char* absolute);
