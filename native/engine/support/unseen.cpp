#include "support/unseen.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <limits>

namespace iotwin::unseen {
namespace {

constexpr Int kSampledPages = 16;

bool look_up(int directory, const char* path, int flags, struct stat& status) {
  return syscall(SYS_newfstatat, directory, path, &status, flags) == 0;
}

// The kernel's statx, which older headers lack.
struct ExtendedStatus {
  std::array<std::uint32_t, 5> before_owner;
  std::uint32_t owner;
  std::array<std::uint64_t, 2> before_size;
  std::uint64_t size;
  std::array<std::uint64_t, 26> rest;
};

// Owner and size as this node remembers them: fstat may ask the file system's server.
bool recall(int descriptor, struct stat& status) {
#ifdef SYS_statx
  constexpr int kDontSync = 0x4000;
  constexpr unsigned kOwnerAndSize = 0x208;
  ExtendedStatus known{};
  if (syscall(SYS_statx, descriptor, "", AT_EMPTY_PATH | kDontSync, kOwnerAndSize, &known) == 0) {
    status.st_uid = known.owner;
    status.st_size = static_cast<off_t>(known.size);
    return true;
  }
#endif
  return look_up(descriptor, "", AT_EMPTY_PATH, status);
}

}  // namespace

File::File(const std::string& path, int flags)
    : path_(path),
      descriptor_(
          static_cast<int>(syscall(SYS_openat, AT_FDCWD, path.c_str(), flags | O_CLOEXEC, 0666))) {}

File::~File() {
  if (is_open()) syscall(SYS_close, descriptor_);
}

void File::require_open() const {
  if (!is_open()) fail_call("opening " + path_);
}

void File::append(std::string_view data) const {
  while (!data.empty()) {
    const long written = syscall(SYS_write, descriptor_, data.data(), data.size());
    if (written < 0 && errno != EINTR) fail_call("writing " + path_);
    data.remove_prefix(std::max(written, 0L));
  }
}

void File::write_at(Int offset, std::string_view data) const {
  if (syscall(SYS_pwrite64, descriptor_, data.data(), data.size(), offset) < 0) {
    fail_call("writing " + path_);
  }
}

Int File::read_at(Int offset, void* data, Int size) const {
  Int done = 0;
  while (done < size) {
    const long count = syscall(SYS_pread64, descriptor_, static_cast<char*>(data) + done,
                               size - done, offset + done);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail_call("reading " + path_);
    done += std::max(count, 0L);
  }
  return done;
}

void File::evict() const {
  sync(descriptor_, path_);
  posix_fadvise(descriptor_, 0, 0, POSIX_FADV_DONTNEED);
}

void sync(int descriptor, const std::string& path) {
  if (syscall(SYS_fdatasync, descriptor) != 0 && errno != EINVAL && errno != EROFS) {
    fail_call("syncing " + path);
  }
}

void evict(int descriptor, Int start, Int end, Int unit) {
  start -= start % unit;
  const bool has_end = end < std::numeric_limits<Int>::max() - unit;
  posix_fadvise(descriptor, start, has_end ? (end - start + unit - 1) / unit * unit : 0,
                POSIX_FADV_DONTNEED);
}

std::string read_file(const std::string& path) {
  const File file(path, O_RDONLY);
  file.require_open();
  // Files under /proc claim to be empty.
  std::string data(std::max(file_size(path).value_or(0) + 1, 4 * kPage), '\0');
  for (Int done = 0;; data.resize(2 * data.size())) {
    done += file.read_at(done, &data[done], static_cast<Int>(data.size()) - done);
    if (done == static_cast<Int>(data.size())) continue;
    data.resize(done);
    return data;
  }
}

void write_file(const std::string& path, std::string_view data) {
  const std::string draft = path + ".draft" + std::to_string(getpid());
  {
    const File file(draft, O_WRONLY | O_CREAT | O_TRUNC);
    file.require_open();
    file.append(data);
  }
  if (syscall(SYS_renameat2, AT_FDCWD, draft.c_str(), AT_FDCWD, path.c_str(), 0) != 0) {
    fail_call("writing " + path);
  }
}

std::optional<Int> file_size(const std::string& path) {
  struct stat status{};
  if (!look_up(AT_FDCWD, path.c_str(), 0, status)) return std::nullopt;
  return status.st_size;
}

int descriptor_of(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code gone;
  const fs::path wanted = fs::absolute(path, gone);
  // A symbolic link on the way leaves only the last name to go by.
  int namesake = -1;
  for (const auto& entry : fs::directory_iterator("/proc/self/fd", gone)) {
    const fs::path target = fs::read_symlink(entry.path(), gone);
    if (target.filename() != wanted.filename()) continue;
    namesake = std::stoi(entry.path().filename());
    if (target == wanted) break;
  }
  return namesake;
}

CacheSample sample_page_cache(int descriptor, Int start, Int length) {
  struct stat status{};
  // For the files of others, mincore calls every page resident.
  if (descriptor < 0 || !recall(descriptor, status) ||
      (status.st_uid != geteuid() && geteuid() != 0)) {
    return {};
  }
  const Int page = sysconf(_SC_PAGESIZE);
  const Int first = start / page;
  const Int pages = (start + std::min(length, status.st_size - start) + page - 1) / page - first;
  if (pages <= 0) return {};
  const long address =
      syscall(SYS_mmap, nullptr, pages * page, PROT_READ, MAP_SHARED, descriptor, first * page);
  if (address == -1) return {};
  CacheSample sample;
  sample.mapping = {nullptr, [=](void*) { syscall(SYS_munmap, address, pages * page); }};
  const Int wanted = std::min(pages, kSampledPages);
  for (Int number = 0; number < wanted; ++number) {
    unsigned char resident = 0;
    const Int at = number + 1 == wanted ? pages - 1 : number * pages / wanted;
    if (syscall(SYS_mincore, address + at * page, page, &resident) != 0) break;
    ++sample.pages;
    sample.cached += resident & 1U;
  }
  return sample;
}

}  // namespace iotwin::unseen
