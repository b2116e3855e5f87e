#pragma once

#include "options.h"
#include "parallel/mpi_job.h"
#include "plan/plan.h"

namespace iotwin {

// Refuses, before any I/O, a job that cannot run this Plan.
void check_job(const Plan& plan, const Options& options, MpiJob& job);
// Collective over the node: refuses buffers that would not fit in its memory.
void check_memory(const Plan& plan, const Options& options, MpiJob& job);
// By all ranks of this node together, in bytes.
Int memory_to_hold(const Plan& plan, const Options& options, MpiJob& job);

}  // namespace iotwin
