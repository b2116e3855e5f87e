#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "backends/registry.h"
#include "support/unseen.h"

namespace iotwin {
namespace {

template <typename Call>
[[gnu::always_inline]] inline Int retry_interrupted(const char* name, Call call) {
  for (;;) {
    const Int result = call();
    if (result >= 0) return result;
    if (errno != EINTR) fail_call(name);
  }
}

int open_flags(const OpenRequest& request) {
  const auto bit = [&](Flag flag, int value) { return has(request.options, flag) ? value : 0; };
  const int flags = (request.family.direct ? O_DIRECT : 0) | bit(Flag::kAppend, O_APPEND) |
                    bit(Flag::kTruncate, O_TRUNC) | bit(Flag::kExclusive, O_EXCL) |
                    bit(Flag::kSync, O_SYNC) | bit(Flag::kDataSync, O_DSYNC);
  if (request.mode == Mode::kRead) return O_RDONLY | flags;
  return (request.mode == Mode::kWrite ? O_WRONLY : O_RDWR) | flags |
         (has(request.options, Flag::kExisting) ? 0 : O_CREAT);
}

void list_directory(const std::string& path) {
  DIR* directory = ::opendir(path.c_str());
  if (directory == nullptr) fail_call("opendir");
  errno = 0;
  while (::readdir(directory) != nullptr) errno = 0;
  const int error = errno;
  ::closedir(directory);
  if (error != 0) fail_call("readdir", error);
}

// As libraries do it: the name itself first, and its parent only if that is missing.
void make_directories(const std::string& path) {
  int result = ::mkdir(path.c_str(), 0777);
  if (const std::size_t end = path.rfind('/');
      result != 0 && errno == ENOENT && end != std::string::npos) {
    make_directories(path.substr(0, end));
    result = ::mkdir(path.c_str(), 0777);
  }
  if (result == 0) return;
  struct stat status{};
  if (errno != EEXIST || ::stat(path.c_str(), &status) != 0) fail_call("mkdir");
  if (!S_ISDIR(status.st_mode)) fail_call("mkdir", EEXIST);
}

class PosixFile final : public ByteFile {
 public:
  explicit PosixFile(const OpenRequest& request) : descriptor_(open_descriptor(request)) {}

  Int write(Int offset, const std::byte* data, Int size, bool /*collective*/) override {
    const bool is_there = take_seek(offset);
    return retry_interrupted("write", [&] {
      return is_there ? ::write(descriptor_, data, size)
                      : ::pwrite(descriptor_, data, size, offset);
    });
  }

  Int read(Int offset, std::byte* data, Int size, bool /*collective*/) override {
    const bool is_there = take_seek(offset);
    return retry_interrupted("read", [&] {
      return is_there ? ::read(descriptor_, data, size) : ::pread(descriptor_, data, size, offset);
    });
  }

  // Every return that follows a system call is mispredicted, so these loops have no call between.
  Series write_series(Int offset, const std::byte* data, Int size, Int count) override {
    if (sought_ >= 0) return ByteFile::write_series(offset, data, size, count);
    return call_while_whole(size, count, [&](Int at) {
      return retry_interrupted("write",
                               [&] { return ::pwrite(descriptor_, data + at, size, offset + at); });
    });
  }

  Series read_series(Int offset, std::byte* data, Int size, Int count) override {
    if (sought_ >= 0) return ByteFile::read_series(offset, data, size, count);
    return call_while_whole(size, count, [&](Int at) {
      return retry_interrupted("read",
                               [&] { return ::pread(descriptor_, data, size, offset + at); });
    });
  }

  void seek(Int offset) override {
    if (::lseek(descriptor_, offset, SEEK_SET) < 0) fail_call("lseek");
    if (!is_shared_) sought_ = offset;
  }

  void share() override {
    is_shared_ = true;
    sought_ = -1;
  }

  Int size() override {
    struct stat status{};
    if (::fstat(descriptor_, &status) != 0) fail_call("fstat");
    return status.st_size;
  }

  void truncate(Int size) override {
    retry_interrupted("ftruncate", [&] { return ::ftruncate(descriptor_, size); });
  }

  void sync(SyncLevel level) override {
    if (level == SyncLevel::kData && ::fdatasync(descriptor_) != 0) fail_call("fdatasync");
    if (level == SyncLevel::kStorage && ::fsync(descriptor_) != 0) fail_call("fsync");
  }

  void close() override {
    if (::close(descriptor_) != 0) fail_call("close");
  }

  [[nodiscard]] int descriptor() const override { return descriptor_; }

 private:
  // A transfer right after a seek is a plain read or write, as in programs that seek.
  bool take_seek(Int offset) { return sought_ >= 0 && std::exchange(sought_, -1) == offset; }

  int descriptor_;
  Int sought_ = -1;
  bool is_shared_ = false;
};

}  // namespace

Backend posix_backend() { return {"posix", open_as<ByteFile, PosixFile>}; }

int open_descriptor(const OpenRequest& request) {
  const auto descriptor = static_cast<int>(
      retry_interrupted(request.family.direct ? "open with O_DIRECT" : "open",
                        [&] { return ::open(request.path.c_str(), open_flags(request), 0666); }));
  const bool is_random = has(request.options, Flag::kRandom);
  if (is_random || has(request.options, Flag::kSequential)) {
    const int advice = is_random ? POSIX_FADV_RANDOM : POSIX_FADV_SEQUENTIAL;
    if (const int error = ::posix_fadvise(descriptor, 0, 0, advice)) fail_call("fadvise", error);
  }
  return descriptor;
}

void call_on_path(MetaCall call, const std::string& path, const std::string& to) {
  struct stat status{};
  switch (call) {
    case MetaCall::kStat:
      if (::stat(path.c_str(), &status) != 0) fail_call("stat");
      return;
    case MetaCall::kLookup:
      if (::stat(path.c_str(), &status) != 0 && errno != ENOENT && errno != ENOTDIR)
        fail_call("stat");
      return;
    case MetaCall::kList: return list_directory(path);
    case MetaCall::kTouch:
      if (::utimensat(AT_FDCWD, path.c_str(), nullptr, 0) != 0) fail_call("utimensat");
      return;
    case MetaCall::kLink:
      if (::link(path.c_str(), to.c_str()) != 0) fail_call("link to " + to);
      return;
    case MetaCall::kMkdir:
      if (::mkdir(path.c_str(), 0777) != 0 && errno != EEXIST) fail_call("mkdir");
      return;
    case MetaCall::kMkdirWithParents: return make_directories(path);
    case MetaCall::kRmdir:
      if (::rmdir(path.c_str()) != 0) fail_call("rmdir");
      return;
    case MetaCall::kUnlink:
      if (::unlink(path.c_str()) != 0) fail_call("unlink");
      return;
    case MetaCall::kRename:
      if (::rename(path.c_str(), to.c_str()) != 0) fail_call("rename to " + to);
      return;
    case MetaCall::kSyncFileSystem: {
      const unseen::File file(path, O_RDONLY);
      file.require_open();
      if (::syncfs(file.descriptor()) != 0) fail_call("syncfs");
      return;
    }
    case MetaCall::kEvict: {
      const unseen::File file(path, O_RDONLY);
      file.require_open();
      file.evict();
    }
  }
}

}  // namespace iotwin
