// Ways to storage that the recorder cannot see into. It only says that they were taken.
#include <sys/mman.h>
#include <sys/types.h>

#include "recording/descriptors.h"
#include "recording/wrapping.h"

static void define_mapping(int fd, size_t size) {
  if (!recorder_is_watching() || this_thread.inside == kInsideMpi) return;
  recorder_enter();
  const Descriptor* mapped = descriptor_of(fd);
  const uint64_t numbers[] = {mapped->file, size};
  if (mapped->use == kOnFile) recorder_define(kMappingDefinition, numbers, 2, "");
  recorder_leave();
}

#define MAP(name)                                                                                  \
  WRAPPER(void*, name, (void* at, size_t size, int protection, int flags, int fd, off_t offset)) { \
    void* result = NEXT(name)(at, size, protection, flags, fd, offset);                            \
    if (result != MAP_FAILED && !(flags & MAP_ANONYMOUS)) define_mapping(fd, size);                \
    return result;                                                                                 \
  }

#define UNSEEN(name, what)                                        \
  WRAPPER(long, name, (long a, long b, long c, long d, long e)) { \
    if (recorder_is_watching() && !this_thread.inside) {          \
      recorder_enter();                                           \
      recorder_unseen(what);                                      \
      recorder_leave();                                           \
    }                                                             \
    return NEXT(name)(a, b, c, d, e);                             \
  }

// clang-format off
MAP(mmap)
MAP(mmap64)
UNSEEN(io_uring_queue_init, "io_uring")
UNSEEN(io_uring_queue_init_params, "io_uring")
UNSEEN(lio_listio, "lio_listio")
UNSEEN(lio_listio64, "lio_listio")
UNSEEN(glob, "glob")
UNSEEN(glob64, "glob")
UNSEEN(ftw, "ftw")
UNSEEN(ftw64, "ftw")
UNSEEN(nftw, "ftw")
UNSEEN(nftw64, "ftw")
UNSEEN(fts_open, "fts")
UNSEEN(fts64_open, "fts")
// clang-format on
