#include "blocks/paths.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static size_t append(char* path, size_t length, const char* name, bool resolves_parents) {
  while (*name) {
    const size_t part = strcspn(name, "/");
    if (resolves_parents && part == 2 && name[0] == '.' && name[1] == '.') {
      const char* slash = memrchr(path, '/', length);
      length = slash ? (size_t)(slash - path) : 0;
    } else if ((part > 1 || (part == 1 && *name != '.')) && length + 2 < kPathSize) {
      const size_t kept = length + part + 2 > kPathSize ? kPathSize - length - 2 : part;
      path[length++] = '/';
      memcpy(path + length, name, kept);
      length += kept;
    }
    name += part + (name[part] == '/');
  }
  return length;
}

static void join(char* joined, const char* base, const char* name, bool resolves_parents) {
  size_t length = *name == '/' ? 0 : append(joined, 0, base, resolves_parents);
  length = append(joined, length, name, resolves_parents);
  if (length == 0) joined[length++] = '/';
  joined[length] = 0;
}

void path_join(char joined[kPathSize], const char* base, const char* name) {
  join(joined, base, name, false);
}

void path_absolute(char absolute[kPathSize], const char* name) {
  char here[kPathSize];
  join(absolute, *name != '/' && getcwd(here, sizeof here) ? here : "/", name, true);
}

// A line has the source, the mount point and the type, with a space or the like as \ooo.
static void weigh_mount(char* line, const char* absolute, char* type, size_t* longest) {
  const char* letter = strchr(line, ' ');
  if (!letter) return;
  size_t length = 0;
  for (++letter; *letter && *letter != ' '; ++letter, ++length) {
    int meant = (unsigned char)*letter;
    if (meant == '\\' && strnlen(letter, 4) == 4) {
      meant = ((letter[1] - '0') * 64) + ((letter[2] - '0') * 8) + (letter[3] - '0');
      letter += 3;
    }
    if ((unsigned char)absolute[length] != meant) return;
  }
  if (!*letter || length < *longest ||
      (length > 1 && absolute[length] && absolute[length] != '/')) {
    return;
  }
  *longest = length;
  (void)snprintf(type, kFileSystemSize, "%.*s", (int)strcspn(letter + 1, " "), letter + 1);
}

// Without stdio, since the caller may be at work inside a stream.
size_t path_mount(char type[kFileSystemSize], const char* absolute) {
  *type = 0;
  const int mounts = open("/proc/self/mounts", O_RDONLY | O_CLOEXEC);
  if (mounts < 0) return 0;
  char line[kPathSize];
  char piece[1024];
  size_t filled = 0;
  size_t longest = 0;
  for (ssize_t size; (size = read(mounts, piece, sizeof piece)) > 0;) {
    for (ssize_t n = 0; n < size; ++n) {
      if (piece[n] == '\n') {
        line[filled] = 0;
        filled = 0;
        weigh_mount(line, absolute, type, &longest);
      } else if (filled + 1 < sizeof line) {
        line[filled++] = piece[n];
      }
    }
  }
  close(mounts);
  return longest;
}

void path_file_system(char type[kFileSystemSize], const char* absolute) {
  static _Thread_local char last_directory[kPathSize];
  static _Thread_local char last_type[kFileSystemSize];
  const size_t length = (size_t)(strrchr(absolute, '/') - absolute) + 1;
  if (strncmp(last_directory, absolute, length) != 0 || last_directory[length] != 0) {
    memcpy(last_directory, absolute, length);
    last_directory[length] = 0;
    path_mount(last_type, absolute);
  }
  memcpy(type, last_type, kFileSystemSize);
}
