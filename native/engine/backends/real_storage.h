#pragma once

#include "backends/backend.h"

namespace iotwin {

// The registry of back ends.
class RealStorage final : public Storage {
 public:
  std::unique_ptr<ByteFile> open_bytes(const OpenRequest& request) override {
    switch (request.family.api) {
      case Api::kStdio: return open_stdio(request);
      case Api::kMpiio: return open_mpiio(request);
      default: return open_posix(request);
    }
  }

  std::unique_ptr<ArrayFile> open_arrays(const OpenRequest& request) override {
    return open_hdf5(request);
  }

  void call(MetaCall call, const std::string& path, const std::string& to) override {
    call_on_path(call, path, to);
  }

  [[nodiscard]] bool is_real() const override { return true; }
};

}  // namespace iotwin
