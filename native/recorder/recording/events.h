// What is recorded. docs/recording.md describes the format; changing a number here changes it.
#pragma once

#include "blocks/numbers.h"

// The name of the format, and its version as four bytes.
#define FORMAT_MAGIC "IOTWINRC\1\0\0"
#define FORMAT_ENDING "calls"
#define FORMAT_FAILURE "cannot write the recording in %s: %s. The program carries on unrecorded."

// Each file lists these names, so their order is free.
// clang-format off
#define OPERATIONS(X) \
  X(open) X(inherit) X(close) X(read) X(write) X(sync) X(data_sync) X(truncate) X(allocate) \
  X(lock) X(stat) X(access) X(readlink) X(resolve) X(statfs) X(change) X(list) X(mkdir) \
  X(rmdir) X(unlink) X(rename) X(link) X(symlink) X(advise) \
  X(spawn) X(join) X(thread_spawn) X(thread_join) X(thread_end) X(end) \
  X(pipe_read) X(pipe_write) X(pipe_poll) X(semaphore) X(post) X(condition) X(mutex) X(futex) \
  X(interpreter) \
  X(mpi_init) X(mpi_finalize) X(collective) X(send) X(receive) \
  X(mpi_open) X(mpi_close) X(mpi_view) X(mpi_read) X(mpi_write) X(mpi_complete) X(mpi_sync) \
  X(mpi_truncate) X(mpi_allocate) X(mpi_stat) X(mpi_unlink)
#define ENUMERATE(name) op_##name,
typedef enum { OPERATIONS(ENUMERATE) } Operation;
#undef ENUMERATE
// clang-format on

enum Flag {
  kFailed = 1,
  kBeneath = 2,    // Inside a call of MPI-IO.
  kInsideMpi = 4,  // Inside any other call of MPI.
  kStream = 8,
  kCollective = 16,
  kNonblocking = 32,
  kSharedPointer = 64,
  kExisted = 128,
  kDirectory = 256,
  kSpecial = 512,  // Neither a regular file nor a directory.
  kBetweenProcesses = 1024,
};

// How a file was opened, in numbers that are the same on every machine.
enum Opening {
  kReads = 1,
  kWrites = 2,
  kCreates = 4,
  kTruncates = 8,
  kAppends = 16,
  kExclusive = 32,
  kSynchronous = 64,
  kDataSynchronous = 128,
  kDirect = 256,
  kTemporary = 512,
};

enum Column {
  kOperation,
  kFlags,
  kThread,
  kFile,
  kHandle,
  kStart,
  kDuration,
  kOffset,
  kSize,
  kResult,
  kDetail,
  kOther,
  kColumns
};

typedef struct {
  uint64_t at[kColumns];
} Event;

typedef enum {
  kPathDefinition = 1,
  kAliasDefinition,
  kMountDefinition,
  kSoftwareDefinition,
  kUnseenDefinition,
  kHintDefinition,
  kLayoutDefinition,
  kTeamDefinition,
  kTypeDefinition,
  kMappingDefinition,
  kChildDefinition,
  kSearchDefinition,
  kContinuation,
} Definition;

static const uint64_t kUnknown = UINT64_MAX;
