#pragma once

#include "options.h"
#include "parallel/mpi_job.h"
#include "support/json.h"

namespace iotwin {

// One rank's whole run, from reading the Plan to the completion record. Returns the exit status,
// or ends the job.
int run_rank(const Options& options, MpiJob& job);

// Versions and capabilities.
JsonObject describe_engine();

}  // namespace iotwin
