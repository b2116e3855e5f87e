#pragma once

#include "options.h"
#include "parallel/mpi_job.h"

namespace iotwin {

// One rank's whole run, from reading the Plan to the completion record. Returns the exit status,
// or ends the job.
int run_rank(const Options& options, MpiJob& job);

// Versions and capabilities, as one line of JSON.
std::string describe_engine();

}  // namespace iotwin
