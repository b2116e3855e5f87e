#include "recording/wrapping.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <string.h>

// A library that came by dlopen, as MPI does under Python, is in no scope but its user's.
static void* find_in_any_library(const char* name) {
  Dl_info own;
  if (!dladdr(&recorder_is_on, &own)) return NULL;
  for (const struct link_map* map = _r_debug.r_map; map; map = map->l_next) {
    void* library = *map->l_name ? dlopen(map->l_name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!library) continue;
    void* found = dlsym(library, name);
    Dl_info place;
    // The library stays open, since its function is remembered.
    if (found && dladdr(found, &place) && place.dli_fbase != own.dli_fbase) return found;
    dlclose(library);
  }
  return NULL;
}

// Without a version, some glibcs give the oldest of several, and none that is kept only for old
// programs.
static void* find_by_version(const char* name) {
  static const struct {
    const char* beginning;
    const char* version;
  } kVersions[] = {
      {"pthread_cond_", "GLIBC_2.3.2"}, {"posix_spawn", "GLIBC_2.15"}, {"realpath", "GLIBC_2.3"},
      {"glob", "GLIBC_2.27"},           {"nftw", "GLIBC_2.3.3"},       {"quick_exit", "GLIBC_2.24"},
      {"__fxstatat", "GLIBC_2.4"},      {"__", "GLIBC_2.2.5"},         {"__", "GLIBC_2.17"},
  };
  void* found = *name == '_' ? dlsym(RTLD_NEXT, name) : NULL;
  for (size_t n = 0; !found && n < sizeof kVersions / sizeof *kVersions; ++n) {
    if (strncmp(name, kVersions[n].beginning, strlen(kVersions[n].beginning)) != 0) continue;
    found = dlvsym(RTLD_NEXT, name, kVersions[n].version);
  }
  return found;
}

void* wrapping_find(const char* name) {
  const int program_errno = errno;
  // Other libraries' constructors run before the recorder's, and may open files.
  if (strstr(name, "open")) recorder_start();
  void* found = find_by_version(name);
  if (!found) found = dlsym(RTLD_NEXT, name);
  if (!found) found = find_in_any_library(name);
  if (!found) dlerror();
  errno = program_errno;
  return found;
}
