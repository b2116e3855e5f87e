#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "backends/registry.h"

namespace iotwin {
namespace {

// No single mode creates a file without truncating what another rank has written.
std::FILE* open_stream(const OpenRequest& request) {
  const char* path = request.path.c_str();
  if (request.mode == Mode::kRead) return std::fopen(path, "r");
  std::FILE* stream = std::fopen(path, request.mode == Mode::kWrite ? "wx" : "w+x");
  return stream == nullptr && errno == EEXIST ? std::fopen(path, "r+") : stream;
}

class StdioFile final : public ByteFile {
 public:
  explicit StdioFile(const OpenRequest& request) : stream_(open_stream(request)) {
    if (stream_ == nullptr) fail_call("fopen");
  }

  // Darshan drops an fwrite or fread that moves nothing, but counts an empty fputs or fgets.
  Int write(Int /*offset*/, const std::byte* data, Int size, bool /*collective*/) override {
    const bool failed = size == 0 ? std::fputs(empty_.data(), stream_) == EOF
                                  : static_cast<Int>(std::fwrite(data, 1, size, stream_)) < size;
    if (failed) fail_call("fwrite");
    position_ += size;
    return size;
  }

  Int read(Int /*offset*/, std::byte* data, Int size, bool /*collective*/) override {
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

  void sync(SyncLevel level) override {
    if (std::fflush(stream_) != 0) fail_call("fflush");
    if (level == SyncLevel::kData && ::fdatasync(descriptor()) != 0) fail_call("fdatasync");
    if (level == SyncLevel::kStorage && ::fsync(descriptor()) != 0) fail_call("fsync");
  }

  void close() override {
    if (std::fclose(stream_) != 0) fail_call("fclose");
  }

  // Darshan would count a plain fileno as an open.
  [[nodiscard]] int descriptor() const override { return ::fileno_unlocked(stream_); }

 private:
  std::FILE* stream_;
  Int position_ = 0;
  std::array<char, 1> empty_{};
};

}  // namespace

Backend stdio_backend() { return {"stdio", open_as<ByteFile, StdioFile>}; }

}  // namespace iotwin
