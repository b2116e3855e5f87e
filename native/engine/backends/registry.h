#pragma once

#include <vector>

#include "backends/backend.h"

namespace iotwin {

// How to reach a back end. What it can do comes with the Plan.
struct Backend {
  const char* name = "";
  // One of the two.
  std::unique_ptr<ByteFile> (*open_bytes)(const OpenRequest&) = nullptr;
  std::unique_ptr<ArrayFile> (*open_arrays)(const OpenRequest&) = nullptr;
  // Of an optional library.
  std::string (*version)() = nullptr;
  // Loads the library, which would otherwise happen inside the first timed open.
  void (*start)() = nullptr;
};

template <typename Kind, typename Opened>
std::unique_ptr<Kind> open_as(const OpenRequest& request) {
  return std::make_unique<Opened>(request);
}

// Those that this engine was built with.
const std::vector<Backend>& built_backends();
// Fails if it is not among them.
const Backend& backend_for(const Api& api);

class RealStorage final : public Storage {
 public:
  std::unique_ptr<ByteFile> open_bytes(const OpenRequest& request) override {
    return backend_for(request.family.api).open_bytes(request);
  }

  std::unique_ptr<ArrayFile> open_arrays(const OpenRequest& request) override {
    return backend_for(request.family.api).open_arrays(request);
  }

  void call(MetaCall call, const std::string& path, const std::string& to) override {
    call_on_path(call, path, to);
  }

  [[nodiscard]] bool is_real() const override { return true; }
};

Backend posix_backend();
Backend stdio_backend();
Backend mpiio_backend();
Backend hdf5_backend();
Backend pnetcdf_backend();

}  // namespace iotwin
