#include "blocks/block_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "blocks/paths.h"
#include "recording/events.h"

enum { kSubdirectories = 64, kHighDescriptor = 200, kHostSize = 256, kCommandSize = 1024 };
static const uint8_t kMagic[12] = FORMAT_MAGIC;

static char directory[kPathSize];
static char path[kPathSize + (2 * kHostSize)];
static int descriptor = -1;
static struct stat identity;
static uint64_t written;
static bool has_failed;

void complain(const char* format, ...) {
  char message[2 * kPathSize];
  va_list values;
  va_start(values, format);
  (void)vsnprintf(message, sizeof message, format, values);
  va_end(values);
  (void)dprintf(STDERR_FILENO, "iotwin: %s\n", message);
}

static void give_up(void) {
  complain(FORMAT_FAILURE, directory, strerror(errno));
  has_failed = true;
}

void block_file_set_directory(const char* given) { path_absolute(directory, given); }

static void host_name(char host[kHostSize]) {
  if (gethostname(host, kHostSize) != 0) *host = 0;
  host[kHostSize - 1] = 0;
  for (char* slash = host; (slash = strchr(slash, '/'));) *slash = '_';
}

// Subdirectories keep thousands of ranks from contending for one directory.
static int create_own_file(const char* ending) {
  char host[kHostSize];
  host_name(host);
  uint64_t hash = (uint64_t)getpid();
  for (const char* letter = host; *letter; ++letter) hash = hash_step(hash, (uint8_t)*letter);
  (void)snprintf(path, sizeof path, "%s/%02u/%s-%d-%" PRIx64 ".%s", directory,
                 (unsigned)(hash % kSubdirectories), host, getpid(), nanoseconds(CLOCK_REALTIME),
                 ending);
  const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
  const int created = open(path, flags, 0666);
  if (created >= 0 || errno != ENOENT) return created;
  int first_error = 0;
  for (char* slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
    *slash = 0;
    if (mkdir(path, 0777) != 0 && errno != EEXIST && !first_error) first_error = errno;
  }
  const int retried = open(path, flags, 0666);
  if (retried < 0 && first_error) errno = first_error;
  return retried;
}

// Keeps the file at a high number, so that the program's own files get their usual ones.
static void adopt(int opened) {
  descriptor = opened < 0 ? -1 : fcntl(opened, F_DUPFD_CLOEXEC, kHighDescriptor);
  if (descriptor >= 0) {
    close(opened);
  } else {
    descriptor = opened;
  }
  if (descriptor < 0 || fstat(descriptor, &identity) != 0) give_up();
}

// A program may close every descriptor, and get this number for a file of its own.
static bool is_still_ours(void) {
  struct stat now;
  return descriptor >= 0 && fstat(descriptor, &now) == 0 && now.st_dev == identity.st_dev &&
         now.st_ino == identity.st_ino;
}

void block_file_write(const uint8_t* bytes, size_t size) {
  if (!has_failed && !is_still_ours()) adopt(open(path, O_WRONLY | O_CLOEXEC));
  // Writing past this limit would kill the program with SIGXFSZ.
  struct rlimit limit;
  if (!has_failed && getrlimit(RLIMIT_FSIZE, &limit) == 0 && written + size > limit.rlim_cur) {
    errno = EFBIG;
    give_up();
  }
  while (!has_failed && size > 0) {
    const ssize_t done = pwrite(descriptor, bytes, size, (off_t)written);
    if (done > 0) {
      bytes += done;
      size -= (size_t)done;
      written += (uint64_t)done;
    } else if (done == 0 || errno != EINTR) {
      give_up();
    }
  }
}

static uint32_t crc32(const uint8_t* bytes, const uint8_t* end) {
  static uint32_t table[256];
  if (table[1] == 0) {
    for (uint32_t n = 0; n < 256; ++n) {
      table[n] = n;
      for (int bit = 0; bit < 8; ++bit)
        table[n] = (table[n] >> 1U) ^ (0xedb88320U * (table[n] & 1U));
    }
  }
  uint32_t crc = UINT32_MAX;
  for (; bytes < end; ++bytes) crc = table[(crc ^ *bytes) & 0xffU] ^ (crc >> 8U);
  return ~crc;
}

void block_file_frame(uint8_t* block, BlockKind kind, const uint8_t* end) {
  const uint8_t* payload = block + kBlockFrame;
  const uint32_t words[] = {kind, (uint32_t)(end - payload), crc32(payload, end)};
  for (unsigned n = 0; n < kBlockFrame; ++n) block[n] = (uint8_t)(words[n / 4] >> (8 * (n % 4)));
}

static const char* first_variable(const char* const* names) {
  for (; *names; ++names) {
    const char* value = getenv(*names);
    if (value) return value;
  }
  return "";
}

static void read_command(char command[kCommandSize]) {
  const int file = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
  ssize_t length = file < 0 ? 0 : read(file, command, kCommandSize - 1);
  if (file >= 0) close(file);
  if (length < 0) length = 0;
  command[length] = 0;
  for (ssize_t n = 0; n + 1 < length; ++n) {
    if (command[n] == 0) command[n] = ' ';
  }
}

// The rank comes from the launcher, since calling an MPI of unknown make could harm the program.
static void write_header(uint64_t now, const char* level) {
  static const char* const kRanks[] = {"OMPI_COMM_WORLD_RANK", "PMI_RANK",       "PMIX_RANK",
                                       "PALS_RANKID",          "FLUX_TASK_RANK", NULL};
  static const char* const kSizes[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "FLUX_JOB_SIZE",
                                       "SLURM_STEP_NUM_TASKS", NULL};
  static const char* const kUsers[] = {"USER", "LOGNAME", NULL};
  static const char* const kSlurmRanks[] = {"SLURM_PROCID", NULL};
#define NAME(name) #name " "
  static const char kOperationNames[] = OPERATIONS(NAME);
#undef NAME
  const char* rank = first_variable(kRanks);
  if (!*rank && getenv("SLURM_STEP_NUM_TASKS")) rank = first_variable(kSlurmRanks);
  char host[kHostSize];
  char command[kCommandSize];
  host_name(host);
  read_command(command);
  const uint64_t epoch = nanoseconds(CLOCK_REALTIME) - (nanoseconds(CLOCK_MONOTONIC) - now);

  uint8_t start[kPathSize];
  uint8_t* block = (uint8_t*)memcpy(start, kMagic, sizeof kMagic) + sizeof kMagic;
  const int length =
      snprintf((char*)block + kBlockFrame, sizeof start - sizeof kMagic - kBlockFrame,
               "level=%s%cuser=%.100s%cuid=%u%chost=%s%cpid=%d%cparent=%d%crank=%.20s%c"
               "ranks=%.20s%cepoch=%" PRIu64 "%ccommand=%s%coperations=%s",
               level, 0, first_variable(kUsers), 0, getuid(), 0, host, 0, getpid(), 0, getppid(), 0,
               rank, 0, first_variable(kSizes), 0, epoch, 0, command, 0, kOperationNames);
  const uint8_t* end = block + kBlockFrame + length;
  block_file_frame(block, kHeaderBlock, end);
  block_file_write(start, (size_t)(end - start));
}

void block_file_create(uint64_t now, const char* level) {
  if (has_failed) return;
  adopt(create_own_file(FORMAT_ENDING));
  write_header(now, level);
}

void block_file_forget(void) {
  if (is_still_ours()) close(descriptor);
  descriptor = -1;
  written = 0;
}

void block_file_decline(const char* reason) {
  static bool has_declined;
  if (has_declined) return;
  has_declined = true;
  complain("cannot trace %s: %s", program_invocation_short_name, reason);
  char trace_path[sizeof path];
  memcpy(trace_path, path, sizeof path);
  const int note = create_own_file("declined");
  memcpy(path, trace_path, sizeof path);
  if (note < 0) return;
  (void)dprintf(note, "%s: %s\n", program_invocation_short_name, reason);
  close(note);
}
