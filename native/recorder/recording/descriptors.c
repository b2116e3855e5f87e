#include "recording/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "recording/files.h"

enum { kTracked = 1 << 20 };
static const int64_t kSecond = 1000000000;

// Only the pages that are used take memory.
static Descriptor table[kTracked];
static unsigned highest;
static unsigned children = 1;
static uint64_t last_handle;

static Descriptor* known(int number) {
  if (number < 0 || number >= kTracked) return NULL;
  Descriptor* found = &table[number];
  // A forked child numbers its files anew.
  const bool is_current = found->use != kOnFile || found->generation == recorder_generation;
  return found->use != kNotKnown && is_current ? found : NULL;
}

static Descriptor* renewed(int number) {
  static Descriptor untracked;
  const bool is_tracked = number >= 0 && number < kTracked;
  if (is_tracked && (unsigned)number > highest) highest = (unsigned)number;
  Descriptor* found = is_tracked ? &table[number] : &untracked;
  *found = (Descriptor){.generation = recorder_generation};
  return found;
}

uint64_t descriptor_call_begin(int number) {
  const Descriptor* found = known(number);
  return found && found->use == kOnOther ? 0 : call_begin();
}

bool descriptor_is_listing(int number) { return known(number) && table[number].listing_start; }

static uint64_t opening_of(int flags) {
  const int access = flags & O_ACCMODE;
  return (access != O_WRONLY ? kReads : 0) | (access != O_RDONLY ? kWrites : 0) |
         (flags & O_CREAT ? kCreates : 0) | (flags & O_TRUNC ? kTruncates : 0) |
         (flags & O_APPEND ? kAppends : 0) | (flags & O_EXCL ? kExclusive : 0) |
         ((flags & O_SYNC) == O_SYNC ? kSynchronous : 0) |
         ((flags & O_SYNC) == O_DSYNC ? kDataSynchronous : 0) | (flags & O_DIRECT ? kDirect : 0) |
         ((flags & O_TMPFILE) == O_TMPFILE ? kTemporary | kCreates : 0);
}

// Looking before the open would be a request of its own. Afterwards, an old file is told by its
// time of birth or of last access, which truncation leaves alone.
static bool existed(const struct statx* status, int flags, uint64_t duration) {
  if (flags & O_EXCL || (flags & O_TMPFILE) == O_TMPFILE) return false;
  if (!(flags & O_CREAT) || status->stx_size > 0) return true;
  const struct statx_timestamp* born =
      status->stx_mask & STATX_BTIME ? &status->stx_btime : &status->stx_atime;
  const int64_t doubt = born->tv_nsec ? kSecond / 20 : 2 * kSecond;
  const int64_t began = (int64_t)(nanoseconds(CLOCK_REALTIME) - duration);
  return born->tv_sec > 0 && born->tv_sec <= began / kSecond &&
         (born->tv_sec * kSecond) + born->tv_nsec + doubt < began;
}

static Descriptor* describe(Event* row, int number, int directory, const char* name, int flags) {
  Descriptor* found = renewed(number);
  struct statx status;
  if (!files_status(number, &status)) return found;
  const unsigned kind = files_kind(status.stx_mode);
  const uint64_t identity = hash_step(status.stx_dev_minor, status.stx_ino) >> 16U;
  found->use = kind != kSpecial ? kOnFile : kOnOther;
  if (S_ISFIFO(status.stx_mode)) found->use = kOnPipe;
  found->handle = found->use == kOnFile ? ++last_handle : identity;
  found->appends = flags & O_APPEND;
  if (found->use != kOnFile) return found;
  row->at[kFile] = found->file = files_number_opened(directory, name, number, &status);
  row->at[kHandle] = found->handle;
  row->at[kFlags] |= kind | (existed(&status, flags, row->at[kDuration]) ? kExisted : 0);
  row->at[kOffset] = status.stx_blksize;
  row->at[kSize] = status.stx_size;
  row->at[kDetail] = opening_of(flags);
  row->at[kOther] = identity;
  recorder_add(row);
  return found;
}

Descriptor* descriptor_of(int number) {
  Descriptor* found = known(number);
  if (found) return found;
  Event row = {{[kOperation] = op_inherit,
                [kFlags] = this_thread.inside,
                [kThread] = recorder_thread(),
                [kStart] = clock_now(),
                [kResult] = (uint64_t)number}};
  return describe(&row, number, number, "", fcntl(number, F_GETFL));
}

void descriptor_opened(Event* row, int number, int directory, const char* name, int flags) {
  if (number >= 0) {
    describe(row, number, directory, name, flags)->private_until = children;
  } else if (this_thread.program_errno != EFAULT && *name) {
    row->at[kFile] = files_number(directory, name);
    row->at[kDetail] = opening_of(flags);
    recorder_add(row);
  }
}

void descriptor_used(Event* row, int number) {
  const Descriptor* found = descriptor_of(number);
  if (found->use != kOnFile) return;
  row->at[kFile] = found->file;
  row->at[kHandle] = found->handle;
  recorder_add(row);
}

void descriptor_transferred(Event* row, int number, int64_t offset, uint64_t size) {
  Descriptor* found = descriptor_of(number);
  const bool is_write = row->at[kOperation] == op_write;
  const uint64_t moved = row->at[kFlags] & kFailed ? 0 : row->at[kResult];
  row->at[kSize] = size;
  if (found->use == kOnPipe && !(row->at[kFlags] & kFailed) && !this_thread.inside) {
    row->at[kOperation] = is_write ? op_pipe_write : op_pipe_read;
    row->at[kOther] = found->handle;
    recorder_add(row);
  }
  if (found->use != kOnFile) return;
  struct statx status;
  if (offset == kAtPosition) {
    // The kernel answers this by itself.
    const bool is_tracked = found->private_until == children && !found->appends;
    found->position = is_tracked ? found->position + moved : (uint64_t)lseek(number, 0, SEEK_CUR);
    offset = (int64_t)(found->position - moved);
  } else if (is_write && found->appends && files_status(number, &status)) {
    offset = (int64_t)(status.stx_size - moved);
  }
  row->at[kFile] = found->file;
  row->at[kHandle] = found->handle;
  row->at[kOffset] = (uint64_t)offset;
  row->at[kOther] = found->seeks;
  found->seeks = 0;
  recorder_add(row);
}

// A seek from the end has to ask for the size. Any other is only counted.
void descriptor_sought(Event* row, int number, int whence) {
  Descriptor* found = known(number);
  if (!found || row->at[kFlags] & kFailed) return;
  found->seeks += found->position != row->at[kResult];
  found->position = row->at[kResult];
  row->at[kSize] = kUnknown;
  if (whence != SEEK_SET && whence != SEEK_CUR) descriptor_used(row, number);
}

static void add_close(Event* row, const Descriptor* closed) {
  if (closed->use != kOnFile) return;
  row->at[kFile] = closed->file;
  row->at[kHandle] = closed->handle;
  recorder_add(row);
}

void descriptor_duplicated(Event* row, int original, int copy) {
  if (copy < 0 || copy == original) return;
  if (known(copy)) add_close(row, known(copy));
  Descriptor* to = renewed(copy);
  Descriptor* from = known(original);
  if (!from) return;
  from->private_until = 0;
  *to = *from;
}

void descriptors_joined(int first, int second) {
  const uint64_t identity = hash_step((uint64_t)getpid(), ++last_handle) >> 16U;
  *renewed(first) = (Descriptor){.use = kOnPipe, .handle = identity};
  *renewed(second) = (Descriptor){.use = kOnPipe, .handle = identity};
}

bool descriptor_is_pipe(int number) { return known(number) && table[number].use == kOnPipe; }

void descriptor_set_flags(int number, int flags) {
  if (known(number)) known(number)->appends = flags & O_APPEND;
}

// It is forgotten first, since another thread may get the number as soon as it is free.
int descriptor_close(int number, int (*function)(void*), void* argument, unsigned flags) {
  if (!recorder_is_watching() || !known(number)) return function(argument);
  recorder_enter();
  const Descriptor closed = table[number];
  table[number].use = kNotKnown;
  recorder_leave();
  const uint64_t start = clock_now();
  const int result = function(argument);
  Event row = recorder_enter_after(op_close, start, 0);
  row.at[kFlags] |= flags;
  add_close(&row, &closed);
  recorder_leave();
  return result;
}

void descriptors_forget(unsigned first, unsigned last) {
  for (unsigned number = first; number <= last && number <= highest; ++number) {
    table[number].use = kNotKnown;
  }
}

void descriptors_share(void) { ++children; }
