#include "backends/backend.h"

namespace iotwin {

std::string hdf5_version() { return {}; }

void start_hdf5() {
  throw Failure(
      "the workload uses HDF5, but this engine was built without a parallel HDF5 library; load or "
      "install one that is built with the same MPI, and build again");
}

std::unique_ptr<ArrayFile> open_hdf5(const OpenRequest& /*request*/) {
  start_hdf5();
  return nullptr;
}

}  // namespace iotwin
