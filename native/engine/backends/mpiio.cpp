#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "backends/mpi_hints.h"
#include "backends/registry.h"
#include "parallel/mpi_job.h"

namespace iotwin {
namespace {

// ROMIO puts the cause at the end of a stack of lines, and Open MPI leaves it in errno.
[[noreturn]] void fail_mpi(const char* call, int code) {
  const int error = errno;
  std::array<char, MPI_MAX_ERROR_STRING> buffer{};
  int length = 0;
  MPI_Error_string(code, buffer.data(), &length);
  std::string cause(buffer.data());
  if (const auto last = cause.rfind("): "); last != std::string::npos) cause.erase(0, last + 3);
  std::replace(cause.begin(), cause.end(), '\n', ' ');
  if (error == ENOSPC || error == EDQUOT || error == EFBIG || error == EROFS || error == EACCES) {
    fail_call(call, error);
  }
  throw Failure(std::string(call) + " failed: " + cause);
}

void check(const char* call, int code) {
  if (code != MPI_SUCCESS) fail_mpi(call, code);
}

int access_mode(const OpenRequest& request) {
  if (request.mode == Mode::kRead) return MPI_MODE_RDONLY;
  return (has(request.options, Flag::kExisting) ? 0 : MPI_MODE_CREATE) |
         (has(request.options, Flag::kExclusive) ? MPI_MODE_EXCL : 0) |
         (request.mode == Mode::kWrite ? MPI_MODE_WRONLY : MPI_MODE_RDWR);
}

Int bytes_moved(const MPI_Status& status) {
  int count = 0;
  MPI_Get_count(&status, MPI_BYTE, &count);
  return std::max(count, 0);
}

class MpiFile final : public ByteFile {
 public:
  explicit MpiFile(const OpenRequest& request) {
    const MpiHints hints(request.family);
    errno = 0;
    check("MPI_File_open", MPI_File_open(communicator_of(request.group), request.path.c_str(),
                                         access_mode(request), hints.info(), &file_));
    if (!has(request.options, Flag::kTruncate)) return;
    truncate(0);
    // A rank may leave MPI_File_set_size, and write, before another has cut the file.
    request.group.barrier();
  }

  Int write(Int offset, const std::byte* data, Int size, bool collective) override {
    if (nonblocking_) {
      const auto begin = collective ? MPI_File_iwrite_at_all : MPI_File_iwrite_at;
      check(collective ? "MPI_File_iwrite_at_all" : "MPI_File_iwrite_at",
            begin(file_, offset, data, static_cast<int>(size), MPI_BYTE, new_request(size)));
      return size;
    }
    MPI_Status status{};
    const auto call = collective ? MPI_File_write_at_all : MPI_File_write_at;
    check(collective ? "MPI_File_write_at_all" : "MPI_File_write_at",
          call(file_, offset, data, static_cast<int>(size), MPI_BYTE, &status));
    return size == 0 ? 0 : bytes_moved(status);
  }

  Int read(Int offset, std::byte* data, Int size, bool collective) override {
    if (nonblocking_) {
      const auto begin = collective ? MPI_File_iread_at_all : MPI_File_iread_at;
      check(collective ? "MPI_File_iread_at_all" : "MPI_File_iread_at",
            begin(file_, offset, data, static_cast<int>(size), MPI_BYTE, new_request(size)));
      return size;
    }
    MPI_Status status{};
    const auto call = collective ? MPI_File_read_at_all : MPI_File_read_at;
    check(collective ? "MPI_File_read_at_all" : "MPI_File_read_at",
          call(file_, offset, data, static_cast<int>(size), MPI_BYTE, &status));
    return size == 0 ? 0 : bytes_moved(status);
  }

  void set_nonblocking(bool nonblocking) override { nonblocking_ = nonblocking; }

  Int complete() override {
    Int moved = 0;
    for (auto& [request, size] : requests_) {
      MPI_Status status{};
      check("MPI_Wait", MPI_Wait(&request, &status));
      moved += std::min(size, bytes_moved(status));
    }
    requests_.clear();
    return moved;
  }

  void announce(const std::vector<Extent>& coming) override {
    lengths_.clear();
    offsets_.clear();
    for (const auto& [offset, size] : coming) {
      if (size == 0) continue;
      if (!offsets_.empty() && offsets_.back() + lengths_.back() == offset &&
          size <= std::numeric_limits<int>::max() - lengths_.back()) {
        lengths_.back() += static_cast<int>(size);
      } else {
        offsets_.push_back(offset);
        lengths_.push_back(static_cast<int>(size));
      }
    }
    if (offsets_.empty()) return set_view(0, MPI_BYTE);
    const MPI_Aint origin = offsets_.front();
    for (MPI_Aint& offset : offsets_) offset -= origin;
    MPI_Datatype layout = MPI_DATATYPE_NULL;
    check("MPI_Type_create_hindexed",
          MPI_Type_create_hindexed(static_cast<int>(offsets_.size()), lengths_.data(),
                                   offsets_.data(), MPI_BYTE, &layout));
    MPI_Type_commit(&layout);
    set_view(origin, layout);
    MPI_Type_free(&layout);
  }

  void end_extents() override { set_view(0, MPI_BYTE); }

  Int write_extents(const ExtentList& list, const std::byte* data, bool collective) override {
    return write(std::exchange(in_view_, in_view_ + list.bytes), data, list.bytes, collective);
  }

  Int read_extents(const ExtentList& list, std::byte* data, bool collective) override {
    return read(std::exchange(in_view_, in_view_ + list.bytes), data, list.bytes, collective);
  }

  void seek(Int offset) override {
    check("MPI_File_seek", MPI_File_seek(file_, offset, MPI_SEEK_SET));
  }

  Int size() override {
    MPI_Offset size = 0;
    check("MPI_File_get_size", MPI_File_get_size(file_, &size));
    return size;
  }

  void truncate(Int size) override { check("MPI_File_set_size", MPI_File_set_size(file_, size)); }

  void sync(SyncLevel /*level*/) override { check("MPI_File_sync", MPI_File_sync(file_)); }

  [[nodiscard]] bool syncs_when_flushed() const override { return true; }

  void close() override { check("MPI_File_close", MPI_File_close(&file_)); }

 private:
  MPI_Request* new_request(Int size) {
    return &requests_.emplace_back(MPI_REQUEST_NULL, size).first;
  }

  void set_view(Int origin, MPI_Datatype layout) {
    check("MPI_File_set_view",
          MPI_File_set_view(file_, origin, MPI_BYTE, layout, "native", MPI_INFO_NULL));
    in_view_ = 0;
  }

  MPI_File file_ = MPI_FILE_NULL;
  // How many of the view's bytes have been moved.
  Int in_view_ = 0;
  bool nonblocking_ = false;
  std::vector<std::pair<MPI_Request, Int>> requests_;
  std::vector<int> lengths_;
  std::vector<MPI_Aint> offsets_;
};

}  // namespace

Backend mpiio_backend() { return {"mpiio", open_as<ByteFile, MpiFile>}; }

}  // namespace iotwin
