// Listings of directories. All the calls that read one through make a single row.
#include <dirent.h>
#include <fcntl.h>

#include "calls/calls.h"
#include "recording/descriptors.h"
#include "recording/wrapping.h"

static void add_listing(int fd) {
  Descriptor* directory = descriptor_of(fd);
  if (!directory->listing_start) return;
  Event row = {{[kOperation] = op_list,
                [kFlags] = this_thread.inside | kDirectory,
                [kThread] = recorder_thread(),
                [kStart] = directory->listing_start,
                [kDuration] = directory->listing_time,
                [kSize] = directory->entries}};
  directory->listing_start = directory->listing_time = directory->entries = 0;
  descriptor_used(&row, fd);
}

void listings_end(int descriptor) {
  if (!recorder_is_watching() || !descriptor_is_listing(descriptor)) return;
  recorder_enter();
  add_listing(descriptor);
  recorder_leave();
}

static bool is_dots(const char* name) {
  return name[0] == '.' && (name[1] == 0 || (name[1] == '.' && name[2] == 0));
}

static void listed(const Event* call, int fd, uint64_t entries) {
  Descriptor* directory = descriptor_of(fd);
  if (!directory->listing_start) directory->listing_start = call->at[kStart];
  directory->listing_time += call->at[kDuration];
  directory->entries += entries;
}

static uint64_t entries_in(const char* data, ssize_t size) {
  uint64_t entries = 0;
  for (ssize_t at = 0; at < size; at += ((const struct dirent64*)(data + at))->d_reclen) {
    entries += !is_dots(((const struct dirent64*)(data + at))->d_name);
  }
  return entries;
}

// The entries are those that passed the program's filter.
static void scanned(Event* row, int at, const char* name, struct dirent*** found, int count) {
  for (int n = 0; n < count; ++n) row->at[kSize] += !is_dots((*found)[n]->d_name);
  if (count >= 0) row->at[kFlags] |= kDirectory;
  names_add(row, at, name);
}

// clang-format off
WRAP_AS(DIR*, opendir, (const char* name), (name), result ? 0 : -1, op_open,
        descriptor_opened(&row, result ? dirfd(result) : -1, AT_FDCWD, name, O_DIRECTORY))
WRAP_64_AS(struct dirent*, readdir, (DIR* directory), (directory), 0, op_list,
           listed(&row, dirfd(directory), result && !is_dots(result->d_name)))
#define READ_INTO(name) \
  WRAP(int, name, (DIR* directory, void* room, struct dirent** entry), (directory, room, entry), \
       op_list, listed(&row, dirfd(directory), !result && *entry && !is_dots((*entry)->d_name)))
READ_INTO(readdir_r)
READ_INTO(readdir64_r)
WRAP(ssize_t, getdents64, (int fd, char* data, size_t room), (fd, data, room), op_list,
     listed(&row, fd, entries_in(data, result)))
WRAP_64(int, scandir, (const char* name, struct dirent*** found, void* filter, void* order),
        (name, found, filter, order), op_list, scanned(&row, AT_FDCWD, name, found, result))
WRAP_64(int, scandirat, (int at, const char* name, struct dirent*** found, void* filter, void* order),
        (at, name, found, filter, order), op_list, scanned(&row, at, name, found, result))
// clang-format on

WRAPPER(void, rewinddir, (DIR * directory)) {
  listings_end(dirfd(directory));
  NEXT(rewinddir)(directory);
}

WRAPPER(int, closedir, (void* directory)) {
  const int fd = directory ? dirfd(directory) : -1;
  listings_end(fd);
  return descriptor_close(fd, NEXT(closedir), directory, 0);
}
