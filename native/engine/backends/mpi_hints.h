#pragma once

#include <mpi.h>

#include "plan/plan.h"

namespace iotwin {

// A family's hints as an MPI_Info, or MPI_INFO_NULL without any, which Darshan tells apart.
class MpiHints {
 public:
  explicit MpiHints(const Family& family) {
    if (!family.hints.empty()) MPI_Info_create(&info_);
    for (const auto& [key, value] : family.hints) MPI_Info_set(info_, key.c_str(), value.c_str());
  }
  MpiHints(const MpiHints&) = delete;
  MpiHints& operator=(const MpiHints&) = delete;
  ~MpiHints() {
    if (info_ != MPI_INFO_NULL) MPI_Info_free(&info_);
  }

  [[nodiscard]] MPI_Info info() const { return info_; }

 private:
  MPI_Info info_ = MPI_INFO_NULL;
};

}  // namespace iotwin
