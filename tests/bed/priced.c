// Storage with a price list: a FUSE view of a directory that counts and delays every request.
// priced.py builds and starts it, and docs/testbed.md says what counts as what.

#define FUSE_USE_VERSION 312

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

// In the order of the fields of Counts, in priced.py.
typedef enum {
  LOOKUPS,
  CREATES,
  OPENS,
  UNLINKS,
  RENAMES,
  LINKS,
  MKDIRS,
  RMDIRS,
  LISTINGS,
  TRUNCATIONS,
  READS,
  WRITES,
  JUMPS,
  SYNCS,
  BYTES_READ,
  BYTES_WRITTEN,
  COUNTERS
} Counter;

// In the order of the fields of PriceList, in priced.py. Times are in microseconds.
typedef enum { METADATA, DATA, JUMP, SYNC, BYTES_PER_SECOND, CLIENT_CACHE, PRICES } Price;

enum { BILLION = 1000000000, MOST_DESCRIPTORS = 1 << 20 };

static int64_t price[PRICES];
// A shared mapping of a file, so that looking at the counts is not itself a request.
static _Atomic int64_t* tally;
// For each open file, by its descriptor: where its last transfer stopped.
static _Atomic int64_t position[MOST_DESCRIPTORS];
static _Atomic int64_t link_busy_until;

static int64_t nanoseconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * BILLION + time.tv_nsec;
}

static void delay(int64_t from, int64_t microseconds) {
  const int64_t end = from + microseconds * 1000;
  const struct timespec time = {.tv_sec = end / BILLION, .tv_nsec = end % BILLION};
  while (nanoseconds() < end) clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
}

// Queues bytes on the link that all requests share, and returns when they will have crossed it.
static int64_t cross_link(int64_t bytes) {
  const int64_t arrival = nanoseconds();
  if (price[BYTES_PER_SECOND] == 0) return arrival;
  int64_t busy = link_busy_until;
  int64_t crossed;
  do {
    crossed = (busy > arrival ? busy : arrival) + bytes * BILLION / price[BYTES_PER_SECOND];
  } while (!atomic_compare_exchange_weak(&link_busy_until, &busy, crossed));
  return crossed;
}

// FUSE wants a failure as a negative error number.
static int reply(ssize_t returned) { return returned < 0 ? -errno : (int)returned; }

// A request that fails costs as much as one that succeeds.
static int bill_metadata(Counter counter, int returned) {
  const int answer = reply(returned);
  tally[counter] += 1;
  delay(nanoseconds(), price[METADATA]);
  return answer;
}

static int bill_data(Counter requests, Counter bytes, int descriptor, off_t start, ssize_t length) {
  if (length < 0) return reply(length);
  int64_t cost = price[DATA];
  if (atomic_exchange(&position[descriptor], start + length) != start) {
    tally[JUMPS] += 1;
    cost += price[JUMP];
  }
  tally[requests] += 1;
  tally[bytes] += length;
  delay(cross_link(length), cost);
  return (int)length;
}

// The backing directory is the working directory.
static const char* backed(const char* name) { return name[1] == '\0' ? "." : name + 1; }

static int priced_getattr(const char* name, struct stat* status, struct fuse_file_info* handle) {
  if (handle != NULL) return reply(fstat((int)handle->fh, status));
  const int returned = lstat(backed(name), status);
  return name[1] == '\0' ? reply(returned) : bill_metadata(LOOKUPS, returned);
}

static int open_as(Counter counter, const char* name, mode_t mode, struct fuse_file_info* handle) {
  const bool direct = handle->flags & O_DIRECT;
  int flags = handle->flags & ~O_DIRECT;
  if (price[CLIENT_CACHE]) {
    // A caching kernel chooses the offsets of appends, and reads the pages that it half fills.
    flags &= ~O_APPEND;
    if (flags & O_WRONLY) flags ^= O_WRONLY | O_RDWR;
  }
  const int descriptor = bill_metadata(counter, open(backed(name), flags, mode));
  if (descriptor < 0) return descriptor;
  position[descriptor] = 0;
  handle->fh = descriptor;
  handle->direct_io = direct || !price[CLIENT_CACHE];
  return 0;
}

static int priced_open(const char* name, struct fuse_file_info* handle) {
  return open_as(OPENS, name, 0, handle);
}

static int priced_create(const char* name, mode_t mode, struct fuse_file_info* handle) {
  return open_as(CREATES, name, mode, handle);
}

static int priced_release(const char*, struct fuse_file_info* handle) {
  return reply(close((int)handle->fh));
}

static int priced_read(const char*, char* into, size_t length, off_t start,
                       struct fuse_file_info* handle) {
  const int descriptor = (int)handle->fh;
  return bill_data(READS, BYTES_READ, descriptor, start, pread(descriptor, into, length, start));
}

static int priced_write(const char*, const char* from, size_t length, off_t start,
                        struct fuse_file_info* handle) {
  const int descriptor = (int)handle->fh;
  const ssize_t written = pwrite(descriptor, from, length, start);
  return bill_data(WRITES, BYTES_WRITTEN, descriptor, start, written);
}

// Only the price is paid: the backing disk's own delay would be noise.
static int priced_fsync(const char*, int, struct fuse_file_info*) {
  tally[SYNCS] += 1;
  delay(nanoseconds(), price[SYNC]);
  return 0;
}

static int priced_readdir(const char* name, void* listing, fuse_fill_dir_t add, off_t,
                          struct fuse_file_info*, enum fuse_readdir_flags) {
  DIR* stream = opendir(backed(name));
  if (stream == NULL) return -errno;
  const struct dirent* entry;
  while ((entry = readdir(stream)) != NULL) {
    const struct stat status = {.st_ino = entry->d_ino, .st_mode = DTTOIF(entry->d_type)};
    add(listing, entry->d_name, &status, 0, (enum fuse_fill_dir_flags)0);
  }
  return bill_metadata(LISTINGS, closedir(stream));
}

static int priced_truncate(const char* name, off_t length, struct fuse_file_info* handle) {
  return bill_metadata(
      TRUNCATIONS, handle ? ftruncate((int)handle->fh, length) : truncate(backed(name), length));
}

static int priced_unlink(const char* name) { return bill_metadata(UNLINKS, unlink(backed(name))); }

static int priced_rename(const char* name, const char* new_name, unsigned int how) {
  return bill_metadata(RENAMES, renameat2(AT_FDCWD, backed(name), AT_FDCWD, backed(new_name), how));
}

static int priced_link(const char* name, const char* new_name) {
  return bill_metadata(LINKS, link(backed(name), backed(new_name)));
}

static int priced_mkdir(const char* name, mode_t mode) {
  return bill_metadata(MKDIRS, mkdir(backed(name), mode));
}

static int priced_rmdir(const char* name) { return bill_metadata(RMDIRS, rmdir(backed(name))); }

static int free_statfs(const char*, struct statvfs* space) { return reply(statvfs(".", space)); }

static int free_chmod(const char* name, mode_t mode, struct fuse_file_info*) {
  return reply(chmod(backed(name), mode));
}

static int free_utimens(const char* name, const struct timespec stamps[2], struct fuse_file_info*) {
  return reply(utimensat(AT_FDCWD, backed(name), stamps, 0));
}

static void* configure(struct fuse_conn_info* kernel, struct fuse_config* library) {
  library->use_ino = 1;
  library->entry_timeout = 1.0;
  library->attr_timeout = 1.0;
  // Either would make the kernel send lookups that no call of the program asked for.
  kernel->want &= ~FUSE_CAP_READDIRPLUS;
  kernel->want &= ~FUSE_CAP_AUTO_INVAL_DATA;
  if (price[CLIENT_CACHE]) kernel->want |= FUSE_CAP_WRITEBACK_CACHE;
  return NULL;
}

static const struct fuse_operations kOperations = {
    .chmod = free_chmod,
    .create = priced_create,
    .fsync = priced_fsync,
    .getattr = priced_getattr,
    .init = configure,
    .link = priced_link,
    .mkdir = priced_mkdir,
    .open = priced_open,
    .read = priced_read,
    .readdir = priced_readdir,
    .release = priced_release,
    .rename = priced_rename,
    .rmdir = priced_rmdir,
    .statfs = free_statfs,
    .truncate = priced_truncate,
    .unlink = priced_unlink,
    .utimens = free_utimens,
    .write = priced_write,
};

static bool map_tally(const char* path) {
  const int descriptor = open(path, O_RDWR | O_CREAT, 0644);
  const off_t length = COUNTERS * sizeof *tally;
  if (descriptor < 0 || ftruncate(descriptor, length) != 0) return false;
  tally = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  return tally != MAP_FAILED;
}

// All clients' open files are open here too, and each must have its place in `position`.
static bool allow_descriptors(void) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return false;
  limit.rlim_cur = limit.rlim_max < MOST_DESCRIPTORS ? limit.rlim_max : MOST_DESCRIPTORS;
  return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

int main(int count, char** words) {
  if (count != 4 + PRICES) {
    fprintf(stderr, "%s takes BACKING MOUNT TALLY and %d prices\n", words[0], PRICES);
    return 2;
  }
  for (int i = 0; i < PRICES; i++) price[i] = strtoll(words[4 + i], NULL, 10);
  if (!map_tally(words[3]) || !allow_descriptors()) {
    perror(words[3]);
    return 1;
  }
  prctl(PR_SET_TIMERSLACK, 1);       // The default would add 50 us to every price.
  prctl(PR_SET_PDEATHSIG, SIGTERM);  // A killed test leaves no mount behind.

  struct fuse_args options = FUSE_ARGS_INIT(1, words);
  struct fuse* storage = fuse_new(&options, &kOperations, sizeof kOperations, NULL);
  if (storage == NULL || chdir(words[1]) != 0 || fuse_mount(storage, words[2]) != 0) {
    perror(words[2]);
    return 1;
  }
  fuse_set_signal_handlers(fuse_get_session(storage));
  // Requests wait out their prices side by side, each in a thread.
  struct fuse_loop_config* threads = fuse_loop_cfg_create();
  fuse_loop_cfg_set_max_threads(threads, 64);
  const int outcome = fuse_loop_mt(storage, threads);
  fuse_unmount(storage);
  return outcome < 0;
}
