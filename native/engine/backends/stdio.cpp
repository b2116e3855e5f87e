#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "backends/registry.h"

namespace iotwin {
namespace {

// fopen has a mode for some sets of flags; the others take open and fdopen.
std::FILE* open_with_flags(const OpenRequest& request, const std::vector<Flag>& flags) {
  const auto are = [&](std::initializer_list<Flag> wanted) {
    return std::is_permutation(flags.begin(), flags.end(), wanted.begin(), wanted.end());
  };
  const char* path = request.path.c_str();
  if (request.mode == Mode::kRead) {
    return are({}) || are({Flag::kExisting}) ? std::fopen(path, "r")
                                             : ::fdopen(open_descriptor(request), "r");
  }
  const bool reads = request.mode == Mode::kUpdate;
  const char* writing = reads ? "w+" : "w";
  const char* appending = reads ? "a+" : "a";
  if (are({Flag::kTruncate})) return std::fopen(path, writing);
  if (are({Flag::kAppend})) return std::fopen(path, appending);
  if (are({Flag::kExisting})) return std::fopen(path, "r+");
  if (are({Flag::kExclusive}) || are({Flag::kExclusive, Flag::kTruncate})) {
    return std::fopen(path, reads ? "w+x" : "wx");
  }
  return ::fdopen(open_descriptor(request),
                  has(request.options, Flag::kAppend) ? appending : writing);
}

std::FILE* open_stream(const OpenRequest& request) {
  if (request.options.flags) return open_with_flags(request, *request.options.flags);
  const char* path = request.path.c_str();
  if (request.mode == Mode::kRead) return std::fopen(path, "r");
  // No single mode creates a file without truncating what another rank has written.
  std::FILE* stream = std::fopen(path, request.mode == Mode::kWrite ? "wx" : "w+x");
  return stream == nullptr && errno == EEXIST ? std::fopen(path, "r+") : stream;
}

class StdioFile final : public ByteFile {
 public:
  explicit StdioFile(const OpenRequest& request) : stream_(open_stream(request)) {
    if (stream_ == nullptr) fail_call("fopen");
    if (const auto size = request.options.buffer) {
      // glibc ignores the size unless it is given the memory too.
      if (*size > 0) buffer_.reset(new char[*size]);
      if (std::setvbuf(stream_, buffer_.get(), *size > 0 ? _IOFBF : _IONBF, *size) != 0)
        fail_call("setvbuf");
    }
  }

  StdioFile(const StdioFile&) = delete;
  StdioFile& operator=(const StdioFile&) = delete;
  // After a failure the stream is still open, and libc would flush a buffer that is gone.
  ~StdioFile() override {
    if (stream_ != nullptr && buffer_) std::fclose(stream_);
  }

  // Darshan drops an fwrite or fread that moves nothing, but counts an empty fputs or fgets.
  Int write(Int /*offset*/, const std::byte* data, Int size, bool /*collective*/) override {
    const bool failed = size == 0 ? std::fputs(empty_.data(), stream_) == EOF
                                  : static_cast<Int>(std::fwrite(data, 1, size, stream_)) < size;
    if (failed) fail_call("fwrite");
    position_ += size;
    return size;
  }

  // A stream that has met the end stays there, even if the file grows.
  Int read(Int offset, std::byte* data, Int size, bool collective) override {
    if (::feof_unlocked(stream_) != 0) std::clearerr(stream_);
    return read_short(offset, data, size, collective);
  }

  Int read_short(Int /*offset*/, std::byte* data, Int size, bool /*collective*/) override {
    if (size == 0 && std::fgets(empty_.data(), 1, stream_) == nullptr) fail_call("fgets");
    const Int count = size == 0 ? 0 : static_cast<Int>(std::fread(data, 1, size, stream_));
    if (count < size && std::ferror(stream_) != 0) fail_call("fread");
    position_ += count;
    return count;
  }

  void seek(Int offset) override {
    if (::fseeko(stream_, offset, SEEK_SET) != 0) fail_call("fseek");
    position_ = offset;
  }

  [[nodiscard]] bool must_seek(Int offset) const override { return offset != position_; }

  Int size() override {
    struct stat status{};
    if (::fstat(descriptor(), &status) != 0) fail_call("fstat");
    return std::max<Int>(status.st_size, position_);
  }

  void truncate(Int size) override {
    sync(SyncLevel::kLibrary);
    if (::ftruncate(descriptor(), size) != 0) fail_call("ftruncate");
  }

  void sync(SyncLevel level) override {
    if (std::fflush(stream_) != 0) fail_call("fflush");
    if (level == SyncLevel::kData && ::fdatasync(descriptor()) != 0) fail_call("fdatasync");
    if (level == SyncLevel::kStorage && ::fsync(descriptor()) != 0) fail_call("fsync");
  }

  void close() override {
    if (std::fclose(std::exchange(stream_, nullptr)) != 0) fail_call("fclose");
  }

  // Darshan would count a plain fileno as an open.
  [[nodiscard]] int descriptor() const override { return ::fileno_unlocked(stream_); }

 private:
  std::FILE* stream_;
  // A vector would fill it, inside a timed open.
  std::unique_ptr<char[]> buffer_;
  Int position_ = 0;
  std::array<char, 1> empty_{};
};

}  // namespace

Backend stdio_backend() { return {"stdio", open_as<ByteFile, StdioFile>}; }

}  // namespace iotwin
