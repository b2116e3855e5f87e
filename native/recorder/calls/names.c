// Calls that look up, make, change and remove names.
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "calls/calls.h"
#include "recording/descriptors.h"
#include "recording/files.h"
#include "recording/wrapping.h"

static bool has_bad_address(const Event* row) {
  return row->at[kFlags] & kFailed && row->at[kResult] == EFAULT;
}

void names_add(Event* row, int directory, const char* name) {
  if (has_bad_address(row)) return;
  if (name && *name) {
    row->at[kFile] = files_number(directory, name);
    recorder_add(row);
  } else if (directory >= 0) {
    descriptor_used(row, directory);
  }
}

void names_add_stat(Event* row, int directory, const char* name, unsigned mode, uint64_t size) {
  if (mode) row->at[kFlags] |= files_kind(mode);
  row->at[kSize] = size;
  names_add(row, directory, name);
}

static void add_pair(Event* row, int directory, const char* name, int to_directory,
                     const char* to) {
  if (has_bad_address(row)) return;
  row->at[kOther] = files_number(to_directory, to);
  names_add(row, directory, name);
}

#define FOUND(at, name, mode, size) \
  op_stat, names_add_stat(&row, at, name, result ? 0 : found->mode, result ? 0 : found->size)
#define STAT(at, name) FOUND(at, name, st_mode, st_size)
#define HERE(operation) operation, names_add(&row, AT_FDCWD, name)
#define AT(operation) operation, names_add(&row, at, name)

// For calls whose further arguments do not matter. A function ignores those that it does not take.
// clang-format off
#define BY_NAME(type, function, operation) \
  WRAP(type, function, (const char* name, long a, long b, long c, long d), (name, a, b, c, d), \
       HERE(operation))
#define BY_NAME_AT(type, function, operation) \
  WRAP(type, function, (int at, const char* name, long a, long b, long c), (at, name, a, b, c), \
       AT(operation))
#define BY_DESCRIPTOR(type, function, operation) \
  WRAP(type, function, (int fd, long a, long b, long c, long d), (fd, a, b, c, d), operation, \
       descriptor_used(&row, fd))

WRAP_64(int, stat, (const char* name, struct stat* found), (name, found), STAT(AT_FDCWD, name))
WRAP_64(int, lstat, (const char* name, struct stat* found), (name, found), STAT(AT_FDCWD, name))
WRAP_64(int, fstat, (int fd, struct stat* found), (fd, found), STAT(fd, ""))
WRAP_64(int, fstatat, (int at, const char* name, struct stat* found, int flags),
        (at, name, found, flags), STAT(at, name))
WRAP(int, statx, (int at, const char* name, int flags, unsigned mask, struct statx* found),
     (at, name, flags, mask, found), FOUND(at, name, stx_mode, stx_size))

// Programs built against glibc before 2.33 call these. Later ones keep them only under a version.
WRAP_64(int, __xstat, (int form, const char* name, struct stat* found), (form, name, found),
        STAT(AT_FDCWD, name))
WRAP_64(int, __lxstat, (int form, const char* name, struct stat* found), (form, name, found),
        STAT(AT_FDCWD, name))
WRAP_64(int, __fxstat, (int form, int fd, struct stat* found), (form, fd, found), STAT(fd, ""))
WRAP_64(int, __fxstatat, (int form, int at, const char* name, struct stat* found, int flags),
        (form, at, name, found, flags), STAT(at, name))

BY_NAME(int, access, op_access)
BY_NAME(int, eaccess, op_access)
BY_NAME(int, euidaccess, op_access)
BY_NAME_AT(int, faccessat, op_access)
BY_NAME(ssize_t, getxattr, op_access)
BY_NAME(ssize_t, lgetxattr, op_access)
BY_NAME(ssize_t, listxattr, op_access)
BY_NAME(ssize_t, llistxattr, op_access)
BY_NAME(ssize_t, readlink, op_readlink)
BY_NAME(ssize_t, __readlink_chk, op_readlink)
BY_NAME_AT(ssize_t, readlinkat, op_readlink)
BY_NAME_AT(ssize_t, __readlinkat_chk, op_readlink)
BY_NAME(int, statfs, op_statfs)
BY_NAME(int, statfs64, op_statfs)
BY_NAME(int, statvfs, op_statfs)
BY_NAME(int, statvfs64, op_statfs)
BY_DESCRIPTOR(int, fstatfs, op_statfs)
BY_DESCRIPTOR(int, fstatfs64, op_statfs)
BY_DESCRIPTOR(int, fstatvfs, op_statfs)
BY_DESCRIPTOR(int, fstatvfs64, op_statfs)

#define RESOLVE(function) \
  WRAP_AS(char*, function, (const char* name, char* real, size_t room), (name, real, room), \
          result ? 0 : -1, HERE(op_resolve))
RESOLVE(realpath)
RESOLVE(__realpath_chk)
RESOLVE(canonicalize_file_name)

BY_NAME(int, chmod, op_change)
BY_NAME(int, chown, op_change)
BY_NAME(int, lchown, op_change)
BY_NAME(int, utime, op_change)
BY_NAME(int, utimes, op_change)
BY_NAME(int, setxattr, op_change)
BY_NAME(int, lsetxattr, op_change)
BY_NAME_AT(int, fchmodat, op_change)
BY_NAME_AT(int, fchownat, op_change)
BY_NAME_AT(int, utimensat, op_change)
BY_DESCRIPTOR(int, fchmod, op_change)
BY_DESCRIPTOR(int, fchown, op_change)
BY_DESCRIPTOR(int, futimes, op_change)
BY_DESCRIPTOR(int, futimens, op_change)
BY_DESCRIPTOR(int, fsetxattr, op_change)

BY_NAME(int, mkdir, op_mkdir)
BY_NAME_AT(int, mkdirat, op_mkdir)
WRAP_AS(char*, mkdtemp, (char* name), (name), result ? 0 : -1, HERE(op_mkdir))
BY_NAME(int, rmdir, op_rmdir)
BY_NAME(int, unlink, op_unlink)
WRAP(int, unlinkat, (int at, const char* name, int flags), (at, name, flags),
     AT(flags & AT_REMOVEDIR ? op_rmdir : op_unlink))
WRAP_64(int, truncate, (const char* name, off_t size), (name, size), op_truncate,
        row.at[kSize] = (uint64_t)size, names_add(&row, AT_FDCWD, name))

#define PAIR(function, operation) \
  WRAP(int, function, (const char* name, const char* to), (name, to), operation, \
       add_pair(&row, AT_FDCWD, name, AT_FDCWD, to))
#define PAIR_AT(function, operation) \
  WRAP(int, function, (int at, const char* name, int to_at, const char* to, int flags), \
       (at, name, to_at, to, flags), operation, add_pair(&row, at, name, to_at, to))
PAIR(rename, op_rename)
PAIR_AT(renameat, op_rename)
PAIR_AT(renameat2, op_rename)
PAIR(link, op_link)
PAIR_AT(linkat, op_link)
WRAP(int, symlink, (const char* text, const char* name), (text, name), HERE(op_symlink))
WRAP(int, symlinkat, (const char* text, int at, const char* name), (text, at, name), AT(op_symlink))

WRAP(int, chdir, (const char* name), (name), op_access, row.at[kFlags] |= result ? 0 : kDirectory,
     names_add(&row, AT_FDCWD, result ? name : "."))
// clang-format on

// glibc tries unlink, and then rmdir. Only the error that the first leaves tells them apart.
WRAPPER(int, remove, (const char* name)) {
  __typeof__(&wrap_remove) function = NEXT(remove);
  const uint64_t start = call_begin();
  const int earlier = errno;
  errno = 0;
  const int result = function(name);
  const Operation operation = result == 0 && errno != 0 ? op_rmdir : op_unlink;
  if (errno == 0) errno = earlier;
  if (start) {
    Event row = recorder_enter_after(operation, start, result);
    names_add(&row, AT_FDCWD, name);
    recorder_leave();
  }
  return result;
}
