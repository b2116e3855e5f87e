// Calls on the contents of an open file.
#include <aio.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/uio.h>

#include "calls/calls.h"
#include "recording/descriptors.h"
#include "recording/wrapping.h"

#define TRANSFER(name, operation, parameters, arguments, offset, size) \
  WRAPPER(ssize_t, name, parameters) {                                 \
    __typeof__(&wrap_##name) function = NEXT(name);                    \
    const uint64_t start = descriptor_call_begin(fd);                  \
    const ssize_t result = function arguments;                         \
    if (start) {                                                       \
      Event row = recorder_enter_after(operation, start, result);      \
      descriptor_transferred(&row, fd, offset, size);                  \
      recorder_leave();                                                \
    }                                                                  \
    return result;                                                     \
  }

static uint64_t total(const struct iovec* parts, int count, ssize_t result) {
  uint64_t sum = 0;
  for (int n = 0; result >= 0 && n < count; ++n) sum += parts[n].iov_len;
  return sum;
}

// clang-format off
#define PLAIN(name, operation) \
  TRANSFER(name, operation, (int fd, void* data, size_t size), (fd, data, size), kAtPosition, size)
#define PLACED(name, operation) \
  TRANSFER(name, operation, (int fd, void* data, size_t size, off_t at), (fd, data, size, at), \
           at, size)
#define CHECKED(name) \
  TRANSFER(name, op_read, (int fd, void* data, size_t size, off_t at, size_t room), \
           (fd, data, size, at, room), at, size)
// Functions that take fewer arguments ignore the rest.
#define VECTOR(name, operation, offset) \
  TRANSFER(name, operation, (int fd, const struct iovec* parts, int count, off_t at, int flags), \
           (fd, parts, count, at, flags), offset, total(parts, count, result))
#define ALL_FORMS(name) \
  PLAIN(name, op_##name) PLAIN(__##name, op_##name) \
  PLACED(p##name, op_##name) PLACED(p##name##64, op_##name) PLACED(__p##name##64, op_##name) \
  VECTOR(name##v, op_##name, kAtPosition) \
  VECTOR(p##name##v, op_##name, at) VECTOR(p##name##v64, op_##name, at) \
  VECTOR(p##name##v2, op_##name, at) VECTOR(p##name##v64v2, op_##name, at)

#define MESSAGE(name, operation) \
  TRANSFER(name, operation, (int fd, void* data, size_t size, int flags), (fd, data, size, flags), \
           kAtPosition, size)

MESSAGE(recv, op_read)
MESSAGE(send, op_write)
ALL_FORMS(read)
ALL_FORMS(write)
CHECKED(__pread_chk)
CHECKED(__pread64_chk)
TRANSFER(__read_chk, op_read, (int fd, void* data, size_t size, size_t room),
         (fd, data, size, room), kAtPosition, size)
// clang-format on

// A read and a write of what was moved, with half of the time each. The offsets have moved on.
static void copied(Event* row, int from, const off_t* from_end, int to, const off_t* to_end) {
  if (row->at[kFlags] & kFailed) return;
  const off_t size = (off_t)row->at[kResult];
  row->at[kDuration] /= 2;
  Event write = *row;
  write.at[kOperation] = op_write;
  write.at[kStart] += row->at[kDuration];
  descriptor_transferred(row, from, from_end ? *from_end - size : kAtPosition, (uint64_t)size);
  if (size) descriptor_transferred(&write, to, to_end ? *to_end - size : kAtPosition, size);
}

// It is recorded as it is handed in, and taken to move all that it asks for.
static void submitted(const Event* call, const struct aiocb* request, bool is_write) {
  if (call->at[kFlags] & kFailed) return;
  Event row = *call;
  row.at[kOperation] = is_write ? op_write : op_read;
  row.at[kFlags] |= kNonblocking;
  row.at[kResult] = request->aio_nbytes;
  descriptor_transferred(&row, request->aio_fildes, request->aio_offset, request->aio_nbytes);
}

#define SIZED(length) row.at[kSize] = (uint64_t)(length), descriptor_used(&row, fd)

// clang-format off
WRAP_64(ssize_t, sendfile, (int to, int from, off_t* at, size_t size), (to, from, at, size),
        op_read, copied(&row, from, at, to, NULL))
#define COPY(name) \
  WRAP(ssize_t, name, (int from, off_t* from_at, int to, off_t* to_at, size_t size, int flags), \
       (from, from_at, to, to_at, size, flags), op_read, copied(&row, from, from_at, to, to_at))
COPY(copy_file_range)
COPY(splice)

WRAP_64(int, aio_read, (struct aiocb* request), (request), op_read, submitted(&row, request, false))
WRAP_64(int, aio_write, (struct aiocb* request), (request), op_write,
        submitted(&row, request, true))

WRAP_64(off_t, lseek, (int fd, off_t offset, int whence), (fd, offset, whence), op_stat,
        descriptor_sought(&row, fd, whence))
WRAP(int, fsync, (int fd), (fd), op_sync, descriptor_used(&row, fd))
WRAP(int, fdatasync, (int fd), (fd), op_data_sync, descriptor_used(&row, fd))
WRAP_64(int, ftruncate, (int fd, off_t size), (fd, size), op_truncate, SIZED(size))
WRAP_64(int, fallocate, (int fd, int mode, off_t at, off_t size), (fd, mode, at, size),
        op_allocate, row.at[kOffset] = (uint64_t)at, row.at[kDetail] = (uint64_t)mode, SIZED(size))
WRAP_64_AS(int, posix_fallocate, (int fd, off_t at, off_t size), (fd, at, size), -result,
           op_allocate, row.at[kOffset] = (uint64_t)at, SIZED(size))
WRAP_64_AS(int, posix_fadvise, (int fd, off_t at, off_t size, int advice), (fd, at, size, advice),
           -result, op_advise, row.at[kDetail] = (uint64_t)advice, descriptor_used(&row, fd))
// clang-format on

// A wait for one of several descriptors counts if a pipe ended it.
static bool polled(Event* row, int fd) {
  const Descriptor* ready = descriptor_of(fd);
  if (ready->use != kOnPipe) return false;
  row->at[kOther] = ready->handle;
  recorder_add(row);
  return true;
}

#define WAIT_FOR_ANY(name, parameters, arguments, is_ready, descriptor)                  \
  WRAPPER(int, name, parameters) {                                                       \
    __typeof__(&wrap_##name) function = NEXT(name);                                      \
    const uint64_t start = this_thread.inside ? 0 : call_begin();                        \
    const int result = function arguments;                                               \
    if (start && result > 0 && clock_now() - start > kShortestWait) {                    \
      Event row = recorder_enter_after(op_pipe_poll, start, 0);                          \
      for (int n = 0; n < (int)count && !((is_ready) && polled(&row, descriptor));) ++n; \
      recorder_leave();                                                                  \
    }                                                                                    \
    return result;                                                                       \
  }

// clang-format off
WAIT_FOR_ANY(poll, (struct pollfd* all, nfds_t count, int patience), (all, count, patience),
             all[n].revents & (POLLIN | POLLHUP), all[n].fd)
WAIT_FOR_ANY(select, (int count, fd_set* readable, void* writable, void* broken, void* patience),
             (count, readable, writable, broken, patience),
             readable && n < FD_SETSIZE && FD_ISSET(n, readable), n)
// Event loops mostly keep the descriptor as an event's data.
WAIT_FOR_ANY(epoll_wait, (int set, struct epoll_event* all, int count, int patience),
             (set, all, count, patience),
             n < result && descriptor_is_pipe(all[n].data.fd), all[n].data.fd)
// clang-format on
