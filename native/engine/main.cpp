#include <iostream>

#include "backends/null.h"
#include "interpreter/interpreter.h"
#include "parallel/rank.h"
#include "support/unseen.h"

namespace iotwin {
namespace {

void list_operations(const Options& options) {
  const Plan plan = read_plan(unseen::read_file(options.file));
  if (options.rank >= plan.ranks) throw Failure("the plan has no such rank");
  Job alone;
  RecordSink nowhere;
  NullStorage storage(&std::cout);
  Recorder recorder(plan, options.rank, nowhere);
  Settings settings;
  settings.time_scale = 0;
  Context context(plan, options.rank, settings, alone, storage, recorder);
  Threads in_turn(context, nullptr);
  Interpreter(context, in_turn).run();
}

void write_layout(const Options& options, MpiJob& job) {
  const std::vector<Int> nodes = job.world().gather(job.node());
  if (!nodes.empty())
    unseen::write_file(options.file, JsonObject().numbers("node_of", nodes).line());
}

int run_under_mpi(const Options& options) {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  MpiJob job;
  int status = 0;
  if (options.command == Command::kLayout) {
    write_layout(options, job);
  } else {
    status = run_rank(options, job);
  }
  job.neighbours().free_shared_memory();
  MPI_Finalize();
  return status;
}

}  // namespace
}  // namespace iotwin

int main(int count, char** arguments) {
  using iotwin::Command;
  try {
    const iotwin::Options options = iotwin::parse_options({arguments + 1, arguments + count});
    if (options.command == Command::kAbout) {
      std::cout << iotwin::describe_engine().line();
    } else if (options.command == Command::kList) {
      iotwin::list_operations(options);
    } else {
      return iotwin::run_under_mpi(options);
    }
  } catch (const std::exception& error) {
    std::cerr << "iotwin-engine: " << error.what() << '\n';
    return 2;
  }
  return 0;
}
