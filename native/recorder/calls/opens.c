// Calls that make, copy and close descriptors.
#include <fcntl.h>
#include <unistd.h>

#include "calls/calls.h"
#include "recording/descriptors.h"
#include "recording/wrapping.h"

enum { kCreat = O_WRONLY | O_CREAT | O_TRUNC, kUnique = O_RDWR | O_CREAT | O_EXCL };

#define OPENED(directory, flags) op_open, descriptor_opened(&row, result, directory, name, flags)

// clang-format off
WRAP_64(int, open, (const char* name, int flags, mode_t mode), (name, flags, mode),
        OPENED(AT_FDCWD, flags))
WRAP_64(int, __open, (const char* name, int flags, mode_t mode), (name, flags, mode),
        OPENED(AT_FDCWD, flags))
WRAP(int, __open_2, (const char* name, int flags), (name, flags), OPENED(AT_FDCWD, flags))
WRAP(int, __open64_2, (const char* name, int flags), (name, flags), OPENED(AT_FDCWD, flags))
WRAP_64(int, openat, (int at, const char* name, int flags, mode_t mode), (at, name, flags, mode),
        OPENED(at, flags))
WRAP(int, __openat_2, (int at, const char* name, int flags), (at, name, flags), OPENED(at, flags))
WRAP(int, __openat64_2, (int at, const char* name, int flags), (at, name, flags), OPENED(at, flags))
WRAP_64(int, creat, (const char* name, mode_t mode), (name, mode), OPENED(AT_FDCWD, kCreat))
WRAP_64(int, mkstemp, (char* name), (name), OPENED(AT_FDCWD, kUnique))
WRAP_64(int, mkstemps, (char* name, int kept), (name, kept), OPENED(AT_FDCWD, kUnique))
WRAP_64(int, mkostemp, (char* name, int flags), (name, flags), OPENED(AT_FDCWD, kUnique | flags))
WRAP_64(int, mkostemps, (char* name, int kept, int flags), (name, kept, flags),
        OPENED(AT_FDCWD, kUnique | flags))

WRAP(int, socketpair, (int family, int type, int protocol, int* ends),
     (family, type, protocol, ends), op_open, (void)row;
     if (result == 0) descriptors_joined(ends[0], ends[1]))
WRAP(int, eventfd, (unsigned count, int flags), (count, flags), op_open, (void)row;
     if (result >= 0) descriptors_joined(result, result))

WRAP(int, dup, (int fd), (fd), op_close, descriptor_duplicated(&row, fd, result))
WRAP(int, dup2, (int fd, int to), (fd, to), op_close, descriptor_duplicated(&row, fd, result))
WRAP(int, dup3, (int fd, int to, int flags), (fd, to, flags), op_close,
     descriptor_duplicated(&row, fd, result))
// clang-format on

static void controlled(Event* row, int fd, int command, intptr_t argument) {
  const bool has_failed = row->at[kFlags] & kFailed;
  if (!has_failed && (command == F_DUPFD || command == F_DUPFD_CLOEXEC)) {
    row->at[kOperation] = op_close;
    descriptor_duplicated(row, fd, (int)row->at[kResult]);
  } else if (!has_failed && command == F_SETFL) {
    descriptor_set_flags(fd, (int)argument);
  } else if (command == F_SETLK || command == F_SETLKW || command == F_GETLK ||
             (command >= F_OFD_GETLK && command <= F_OFD_SETLKW)) {
    descriptor_used(row, fd);
  }
}

// clang-format off
WRAP_64(int, fcntl, (int fd, int command, intptr_t argument), (fd, command, argument), op_lock,
        controlled(&row, fd, command, argument))
WRAP(int, flock, (int fd, int how), (fd, how), op_lock, descriptor_used(&row, fd))
WRAP_64(int, lockf, (int fd, int how, off_t length), (fd, how, length), op_lock,
        descriptor_used(&row, fd))
// clang-format on

int wrap_close(int fd) __asm__("close");

static int close_next(void* fd) { return NEXT(close)(*(int*)fd); }

WRAPPER(int, close, (int fd)) {
  listings_end(fd);
  return descriptor_close(fd, close_next, &fd, 0);
}

static void forget(unsigned first, unsigned last) {
  if (!recorder_is_watching()) return;
  recorder_enter();
  descriptors_forget(first, last);
  recorder_leave();
}

WRAPPER(int, close_range, (unsigned first, unsigned last, int flags)) {
  if (flags == 0) forget(first, last);
  return NEXT(close_range)(first, last, flags);
}

WRAPPER(void, closefrom, (int first)) {
  forget((unsigned)first, ~0U);
  NEXT(closefrom)(first);
}
