#include "recording/files.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "recording/recorder.h"

enum { kRememberedPaths = 16384, kRememberedDevices = 32, kLayoutWords = 8192 };

// A path that is forgotten gets a second number.
typedef struct {
  uint64_t hash;
  uint64_t number;
  bool was_opened;
} Path;

typedef struct {
  uint64_t hash;
  bool is_lustre;
} Device;

static Path paths[kRememberedPaths];
static Device devices[kRememberedDevices];
// Kept off the stack, which may be a small one.
static char absolute[kPathSize];
static char real[kPathSize];

// A forked child finds none of its parent's hashes.
static uint64_t hash_of(const char* text, size_t length) {
  uint64_t hash = hash_step(recorder_generation, length);
  for (size_t done = 0; done < length; done += sizeof hash) {
    uint64_t word = 0;
    memcpy(&word, text + done, length - done < sizeof word ? length - done : sizeof word);
    hash = hash_step(hash, word);
  }
  return hash;
}

static void read_link(const char* link) {
  const ssize_t length = readlink(link, real, sizeof real - 1);
  real[length < 0 ? 0 : length] = 0;
}

static void find_real_path(int descriptor) {
  char link[32];
  (void)snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  read_link(link);
}

static Path* path_of(int directory, const char* name) {
  static uint64_t last_number;
  static unsigned generation;
  if (generation != recorder_generation) last_number = 0;
  generation = recorder_generation;
  if (*name == '/' || directory == AT_FDCWD) {
    path_absolute(absolute, name);
  } else {
    find_real_path(directory);
    const size_t length = strlen(real);
    (void)snprintf(real + length, sizeof real - length, "/%s", name);
    path_absolute(absolute, real);
  }
  const uint64_t hash = hash_of(absolute, strlen(absolute));
  Path* path = &paths[hash % kRememberedPaths];
  if (path->hash != hash) {
    *path = (Path){.hash = hash, .number = ++last_number};
    recorder_define(kPathDefinition, &path->number, 1, absolute);
  }
  return path;
}

uint64_t files_number(int directory, const char* name) { return path_of(directory, name)->number; }

static bool is_on_lustre(const struct statx* status) {
  const uint64_t hash =
      hash_step(hash_step(recorder_generation, status->stx_dev_major), status->stx_dev_minor);
  Device* device = &devices[hash % kRememberedDevices];
  if (device->hash != hash) {
    char type[kFileSystemSize];
    int cancelling;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    const int length = (int)path_mount(type, real);
    pthread_setcancelstate(cancelling, NULL);
    (void)snprintf(absolute, sizeof absolute, "%s %.*s", type, length, real);
    if (length > 0) recorder_define(kMountDefinition, NULL, 0, absolute);
    *device = (Device){hash, strcmp(type, "lustre") == 0};
  }
  return device->is_lustre;
}

// Lustre's client has the layout of an open file. Other file systems would ask a server.
static void define_layout(uint64_t number, int descriptor) {
  static uint64_t words[1 + kLayoutWords];
  const ssize_t size = fgetxattr(descriptor, "lustre.lov", words + 1, kLayoutWords * sizeof *words);
  words[0] = number;
  if (size > 0) recorder_define(kLayoutDefinition, words, 1 + (((size_t)size + 7) / 8), "");
}

uint64_t files_number_opened(int directory, const char* name, int descriptor,
                             const struct statx* status) {
  Path* path = path_of(directory, name);
  if (path->was_opened || files_kind(status->stx_mode) == kSpecial) return path->number;
  path->was_opened = true;
  find_real_path(descriptor);
  if (strcmp(real, absolute) != 0) recorder_define(kAliasDefinition, &path->number, 1, real);
  if (is_on_lustre(status) && S_ISREG(status->stx_mode)) define_layout(path->number, descriptor);
  return path->number;
}

bool files_status(int descriptor, struct statx* status) {
  const unsigned wanted = STATX_TYPE | STATX_INO | STATX_SIZE | STATX_ATIME | STATX_BTIME;
  if (syscall(SYS_statx, descriptor, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, wanted, status) == 0) {
    return true;
  }
  // Linux has had statx since 4.11.
  struct stat old;
  if (fstat(descriptor, &old) != 0) return false;
  *status = (struct statx){.stx_mode = (uint16_t)old.st_mode,
                           .stx_ino = old.st_ino,
                           .stx_size = (uint64_t)old.st_size,
                           .stx_blksize = (uint32_t)old.st_blksize,
                           .stx_dev_minor = (uint32_t)old.st_dev,
                           .stx_atime = {old.st_atim.tv_sec, (uint32_t)old.st_atim.tv_nsec, 0}};
  return true;
}

unsigned files_kind(unsigned mode) {
  if (S_ISREG(mode)) return 0;
  return S_ISDIR(mode) ? kDirectory : kSpecial;
}

// Without the loader's lock, which a thread may hold while it waits for the recorder's.
// The loader has looked there for each library, dozens of times, before any call can be seen.
static bool searches_working_directory(void) {
  Dl_serinfo needed;
  if (dlinfo(_r_debug.r_map, RTLD_DI_SERINFOSIZE, &needed) != 0) return false;
  Dl_serinfo* search = malloc(needed.dls_size + sizeof needed);
  if (!search) return false;
  *search = needed;
  bool is_relative = false;
  if (dlinfo(_r_debug.r_map, RTLD_DI_SERINFO, search) == 0) {
    const Dl_serpath* folders = search->dls_serpath;
    for (unsigned n = 0; n < search->dls_cnt; ++n) is_relative |= *folders[n].dls_name != '/';
  }
  free(search);
  return is_relative;
}

void files_define_software(void) {
  if (searches_working_directory()) {
    recorder_unseen("the loader's search for libraries in the working directory");
  }
  read_link("/proc/self/exe");
  recorder_define(kSoftwareDefinition, NULL, 0, real);
  uint64_t last_folder = 0;
  for (const struct link_map* map = _r_debug.r_map; map; map = map->l_next) {
    if (*map->l_name != '/') continue;
    const uint64_t folder = hash_of(map->l_name, (size_t)(strrchr(map->l_name, '/') - map->l_name));
    if (folder != last_folder) recorder_define(kSoftwareDefinition, NULL, 0, map->l_name);
    last_folder = folder;
  }
}
