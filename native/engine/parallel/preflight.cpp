#include "parallel/preflight.h"

#include <unistd.h>

#include "backends/registry.h"
#include "interpreter/transfers.h"
#include "support/process.h"

namespace iotwin {
namespace {

void check_directory(const std::string& directory, bool is_for_mpi) {
  if (access(directory.c_str(), W_OK | X_OK) != 0) {
    throw Failure("this node cannot write to " + directory + ": " +
                  std::generic_category().message(errno) + "; it must be shared by all nodes");
  }
  if (is_for_mpi && directory.find(':') != std::string::npos) {
    throw Failure("MPI-IO takes what precedes a colon for a driver's name, so it cannot use " +
                  directory);
  }
}

}  // namespace

void check_job(const Plan& plan, const Options& options, MpiJob& job) {
  if (job.world().size() != plan.ranks) {
    throw Failure("the plan is for " + std::to_string(plan.ranks) + " ranks, but this job has " +
                  std::to_string(job.world().size()) +
                  "; a launcher from another MPI, or srun without the right --mpi, starts each "
                  "rank as a job of its own");
  }
  if (plan.node_of && plan.tables[*plan.node_of].at(job.world().member()) != job.node()) {
    throw Failure("the ranks lie on other nodes than the plan was made for");
  }
  if (options.is_null) return;
  bool uses_mpi = false;
  for (const Family& family : plan.families) {
    uses_mpi = uses_mpi || family.api.is_collective;
    if (const auto start = backend_for(family.api).start) start();
  }
  check_directory(options.settings.directory, uses_mpi);
  for (const auto& root : options.settings.roots) check_directory(root.second, uses_mpi);
}

Int memory_to_hold(const Plan& plan, const Options& options, MpiJob& job) {
  const MemoryToHold& held = plan.hold_memory;
  const Int amount = held.percent > 0 ? physical_memory() / 100 * held.percent : held.bytes;
  if (options.is_null) return 0;
  return held.per_rank ? checked_multiply(amount, job.neighbours().size()) : amount;
}

void check_memory(const Plan& plan, const Options& options, MpiJob& job) {
  if (options.is_null) return;
  const Int needed = job.neighbours().sum(
      Transfers::memory_for(plan, job.world().member(), options.settings.verify));
  const Int held = memory_to_hold(plan, options, job);
  if (const auto available = available_memory(); available && needed > *available - held) {
    const std::string beside =
        held > 0 ? " and 'hold_memory' " + std::to_string(held / kMebibyte) + " MiB" : "";
    throw Failure("the transfer buffers of this node's " + std::to_string(job.neighbours().size()) +
                  " ranks need " + std::to_string(needed / kMebibyte) + " MiB" + beside +
                  ", but it has " + std::to_string(*available / kMebibyte) + " MiB available");
  }
}

}  // namespace iotwin
