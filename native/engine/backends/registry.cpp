#include "backends/registry.h"

namespace iotwin {

const std::vector<Backend>& built_backends() {
  static const std::vector<Backend> backends{
      posix_backend(),   stdio_backend(), mpiio_backend(),
#ifdef IOTWIN_WITH_HDF5
      hdf5_backend(),
#endif
#ifdef IOTWIN_WITH_PNETCDF
      pnetcdf_backend(),
#endif
  };
  return backends;
}

const Backend& backend_for(const Api& api) {
  for (const Backend& backend : built_backends()) {
    if (backend.name == api.name && api.has_arrays == (backend.open_arrays != nullptr)) {
      return backend;
    }
  }
  throw Failure("the workload uses api " + api.name +
                ", but this engine was built without its library; load or install one that is "
                "built with the same MPI, and build again");
}

}  // namespace iotwin
