#include <algorithm>
#include <array>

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

int access_mode(Mode mode) {
  if (mode == Mode::kRead) return MPI_MODE_RDONLY;
  return MPI_MODE_CREATE | (mode == Mode::kWrite ? MPI_MODE_WRONLY : MPI_MODE_RDWR);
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
                                         access_mode(request.mode), hints.info(), &file_));
  }

  Int write(Int offset, const std::byte* data, Int size, bool collective) override {
    MPI_Status status{};
    const auto call = collective ? MPI_File_write_at_all : MPI_File_write_at;
    check(collective ? "MPI_File_write_at_all" : "MPI_File_write_at",
          call(file_, offset, data, static_cast<int>(size), MPI_BYTE, &status));
    return size == 0 ? 0 : bytes_moved(status);
  }

  Int read(Int offset, std::byte* data, Int size, bool collective) override {
    MPI_Status status{};
    const auto call = collective ? MPI_File_read_at_all : MPI_File_read_at;
    check(collective ? "MPI_File_read_at_all" : "MPI_File_read_at",
          call(file_, offset, data, static_cast<int>(size), MPI_BYTE, &status));
    return size == 0 ? 0 : bytes_moved(status);
  }

  void seek(Int offset) override {
    check("MPI_File_seek", MPI_File_seek(file_, offset, MPI_SEEK_SET));
  }

  Int size() override {
    MPI_Offset size = 0;
    check("MPI_File_get_size", MPI_File_get_size(file_, &size));
    return size;
  }

  void sync(SyncLevel /*level*/) override { check("MPI_File_sync", MPI_File_sync(file_)); }

  void close() override { check("MPI_File_close", MPI_File_close(&file_)); }

 private:
  MPI_File file_ = MPI_FILE_NULL;
};

}  // namespace

Backend mpiio_backend() { return {"mpiio", open_as<ByteFile, MpiFile>}; }

}  // namespace iotwin
