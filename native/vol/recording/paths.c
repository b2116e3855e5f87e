#include "recording/paths.h"

#include <mntent.h>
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

static void find_mount(char* type, const char* absolute) {
  *type = 0;
  FILE* mounts = setmntent("/proc/self/mounts", "re");
  if (!mounts) return;
  struct mntent mount;
  char line[kPathSize];
  size_t longest = 0;
  while (getmntent_r(mounts, &mount, line, sizeof line)) {
    const size_t length = strlen(mount.mnt_dir);
    if (length >= longest && strncmp(absolute, mount.mnt_dir, length) == 0 &&
        (length == 1 || absolute[length] == '/')) {
      longest = length;
      (void)snprintf(type, kFileSystemSize, "%s", mount.mnt_type);
    }
  }
  endmntent(mounts);
}

void path_file_system(char type[kFileSystemSize], const char* absolute) {
  static _Thread_local char last_directory[kPathSize];
  static _Thread_local char last_type[kFileSystemSize];
  const size_t length = (size_t)(strrchr(absolute, '/') - absolute) + 1;
  if (strncmp(last_directory, absolute, length) != 0 || last_directory[length] != 0) {
    memcpy(last_directory, absolute, length);
    last_directory[length] = 0;
    find_mount(last_type, absolute);
  }
  memcpy(type, last_type, kFileSystemSize);
}
