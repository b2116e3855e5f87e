// stdio, seen where it meets the system. Every stream of glibc fills and drains its buffer through
// a table of functions, whichever formatted, unlocked or inline call made it do so. Replacing five
// entries there shows exactly what reaches storage, and costs nothing for calls that stay in
// memory.
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "calls/calls.h"
#include "recording/descriptors.h"
#include "recording/wrapping.h"

enum { kTableEntries = 21 };
enum { kFill, kDrain, kSeek, kStat, kClose, kObserved };

static void* originals[kObserved];

static ssize_t transfer(int entry, FILE* stream, void* data, ssize_t size) {
  const int fd = fileno_unlocked(stream);
  const uint64_t start = descriptor_call_begin(fd);
  const ssize_t result = ((ssize_t (*)(FILE*, void*, ssize_t))originals[entry])(stream, data, size);
  if (!start) return result;
  Event row = recorder_enter_after(entry == kFill ? op_read : op_write, start, result);
  row.at[kFlags] |= kStream;
  row.at[kDetail] = __fbufsize(stream);
  descriptor_transferred(&row, fd, kAtPosition, (uint64_t)size);
  recorder_leave();
  return result;
}

static ssize_t on_fill(FILE* stream, void* data, ssize_t size) {
  return transfer(kFill, stream, data, size);
}

static ssize_t on_drain(FILE* stream, void* data, ssize_t size) {
  return transfer(kDrain, stream, data, size);
}

static off_t on_seek(FILE* stream, off_t offset, int whence) {
  const uint64_t start = call_begin();
  const off_t result = ((off_t (*)(FILE*, off_t, int))originals[kSeek])(stream, offset, whence);
  if (!start) return result;
  Event row = recorder_enter_after(op_stat, start, result);
  row.at[kFlags] |= kStream;
  descriptor_sought(&row, fileno_unlocked(stream), whence);
  recorder_leave();
  return result;
}

static int on_stat(FILE* stream, struct stat* found) {
  const uint64_t start = call_begin();
  const int result = ((int (*)(FILE*, struct stat*))originals[kStat])(stream, found);
  if (!start || result != 0) return result;
  Event row = recorder_enter_after(op_stat, start, result);
  row.at[kFlags] |= kStream;
  names_add_stat(&row, fileno_unlocked(stream), "", found->st_mode, (uint64_t)found->st_size);
  recorder_leave();
  return result;
}

static int on_close(FILE* stream) {
  return descriptor_close(fileno_unlocked(stream), (int (*)(void*))originals[kClose], stream,
                          kStream);
}

static int is_protected(struct dl_phdr_info* library, size_t size, void* address) {
  (void)size;
  const uintptr_t page = ~((uintptr_t)getpagesize() - 1);
  for (int n = 0; n < library->dlpi_phnum; ++n) {
    const ElfW(Phdr)* part = &library->dlpi_phdr[n];
    const uintptr_t start = library->dlpi_addr + part->p_vaddr;
    if (part->p_type == PT_GNU_RELRO && (uintptr_t)address >= (start & page) &&
        (uintptr_t)address < ((start + part->p_memsz) & page)) {
      return 1;
    }
  }
  return 0;
}

static bool replace(void** entry, void* function) {
  const size_t size = (size_t)getpagesize();
  char* page = (char*)entry - ((uintptr_t)entry % size);
  if (mprotect(page, size, PROT_READ | PROT_WRITE) != 0) return false;
  *entry = function;
  if (dl_iterate_phdr(is_protected, (void*)entry)) mprotect(page, size, PROT_READ);
  return true;
}

// Entries are known by the functions that they hold, so a table of another layout is left alone.
static int observe(void** table) {
  void* const observers[] = {on_fill, on_drain, on_seek, on_stat, on_close};
  int replaced = 0;
  for (int n = 0; table && n < kTableEntries; ++n) {
    for (int kind = 0; kind < kObserved; ++kind) {
      if (table[n] && table[n] == originals[kind]) replaced += replace(&table[n], observers[kind]);
    }
  }
  return replaced;
}

void streams_start(void) {
  static const char* const kNames[] = {"_IO_file_read", "_IO_file_write", "_IO_file_seek",
                                       "_IO_file_stat", "_IO_file_close"};
  for (int kind = 0; kind < kObserved; ++kind) originals[kind] = dlsym(RTLD_NEXT, kNames[kind]);
  if (observe((void**)dlsym(RTLD_NEXT, "_IO_file_jumps")) != kObserved) recorder_unseen("stdio");
  observe((void**)dlsym(RTLD_NEXT, "_IO_wfile_jumps"));
}

// The address of a stream's table follows the stream.
void streams_observe(FILE* stream) {
  if (originals[kFill]) observe(*(void***)(stream + 1));
}

static void opened(Event* row, FILE* stream, const char* name, const char* mode) {
  const size_t length = strcspn(mode, ",");
  int flags = *mode == 'r' ? O_RDONLY : O_WRONLY | O_CREAT | (*mode == 'a' ? O_APPEND : O_TRUNC);
  if (memchr(mode, '+', length)) flags = (flags & ~O_ACCMODE) | O_RDWR;
  if (memchr(mode, 'x', length)) flags |= O_EXCL;
  const int fd = stream ? fileno_unlocked(stream) : -1;
  row->at[kFlags] |= kStream;
  descriptor_opened(row, fd, name ? AT_FDCWD : fd, name ? name : "", flags);
  if (stream && flags == O_RDONLY && memchr(mode, 'm', length)) recorder_unseen("mapped streams");
}

// clang-format off
WRAP_64_AS(FILE*, fopen, (const char* name, const char* mode), (name, mode), result ? 0 : -1,
           op_open, opened(&row, result, name, mode))
WRAP_64_AS(FILE*, freopen, (const char* name, const char* mode, FILE* stream),
           (name, mode, stream), result ? 0 : -1, op_open, opened(&row, result, name, mode))
WRAP_64_AS(FILE*, tmpfile, (void), (), result ? 0 : -1, op_open, row.at[kFlags] |= kStream,
           descriptor_opened(&row, result ? fileno(result) : -1, AT_FDCWD, P_tmpdir,
                             O_RDWR | O_TMPFILE))
// clang-format on
