// Where a rank waited for others. Of millions of calls, only those matter that took long or that
// border on I/O, so the rest are merged or dropped.
#include "mpi/library.h"

enum { kLongWait = 1000000, kNowhere = -1 };
// Which way a collective carries news. A run of them has the bits of all.
enum Way { kFromRoot = 1, kToRoot = 2, kEveryWay = 3 };

static Event last_receive;
static bool has_sent;  // Since the last call on a file.

static void release_run(Team* team) {
  if (team->held.at[kSize] > 0) recorder_add(&team->held);
  team->held.at[kSize] = 0;
}

static void release(void) {
  mpi_for_each_team(release_run);
  if (last_receive.at[kStart]) recorder_add(&last_receive);
  last_receive.at[kStart] = 0;
  has_sent = false;
}

static void hold_collective(Team* team, const Event* call, enum Way way, uint64_t root) {
  const bool is_long = call->at[kDuration] > kLongWait;
  if (is_long) release_run(team);
  Event* run = &team->held;
  if (run->at[kSize] == 0) {
    *run = *call;
    run->at[kHandle] = team->number;
    run->at[kOffset] = team->collectives;
    run->at[kOther] = root;
  }
  run->at[kDetail] |= run->at[kOther] == root ? way : kEveryWay;
  run->at[kDuration] = call->at[kStart] + call->at[kDuration] - run->at[kStart];
  run->at[kResult] += call->at[kDuration];
  ++run->at[kSize];
  ++team->collectives;
  if (is_long) release_run(team);
  recorder_hold(release);
}

// `place` is the position of the communicator among the arguments. A root comes just before it.
static int on_collective(MpiFunction function, const Word* words, int place, enum Way way) {
  const uint64_t start = mpi_call_begin(kInsideMpi);
  const int error = mpi_pass_on(function, words);
  if (!start) return error;
  Team* team = error ? NULL : mpi_team(words[place]);
  mpi_call_end();
  Event row = recorder_enter_after(team ? op_collective : op_receive, start, 0);
  if (team) {
    hold_collective(team, &row, way, way == kEveryWay ? 0 : (uint32_t)words[place - 1]);
  } else if (row.at[kDuration] > kLongWait) {
    recorder_add(&row);
  }
  recorder_leave();
  return error;
}

static void add_message(Operation operation, uint64_t start, const Team* team, int peer) {
  Event row = recorder_enter_after(operation, start, 0);
  row.at[kHandle] = team && peer >= 0 ? team->number : 0;
  row.at[kOther] = row.at[kHandle] ? (uint64_t)peer : 0;
  if (row.at[kDuration] > kLongWait || (operation == op_send && !has_sent)) {
    recorder_add(&row);
  } else if (operation == op_receive) {
    last_receive = row;
  }
  has_sent |= operation == op_send;
  recorder_hold(release);
  recorder_leave();
}

static int on_message(MpiFunction function, const Word* words, Operation operation, int peer,
                      int communicator) {
  const uint64_t start = mpi_call_begin(kInsideMpi);
  const int error = mpi_pass_on(function, words);
  if (!start) return error;
  const Team* team = error ? NULL : mpi_team(words[communicator]);
  mpi_call_end();
  add_message(operation, start, team, (int)words[peer]);
  return error;
}

// `count` is the position of the number of requests, which precedes them, or kNowhere for one.
static int on_requests(MpiFunction function, const Word* words, int count, bool blocks) {
  const void* requests = mpi_address(words[count + 1]);
  const int length = count == kNowhere ? 1 : (int)words[count];
  const bool is_io = mpi_has_file_request(requests, length);
  const uint64_t start = is_io || blocks ? mpi_call_begin(is_io ? kBeneath : kInsideMpi) : 0;
  const int error = mpi_pass_on(function, words);
  if (!start) return error;
  mpi_call_end();
  if (is_io) {
    mpi_add_completions(requests, start);
  } else {
    add_message(op_receive, start, NULL, kNowhere);
  }
  return error;
}

// clang-format off
WRAP_MPI(Barrier, on_collective, 0, kEveryWay)
WRAP_MPI(Comm_dup, on_collective, 0, kEveryWay)
WRAP_MPI(Comm_split, on_collective, 0, kEveryWay)
WRAP_MPI_C(Allreduce, on_collective, 5, kEveryWay)
WRAP_MPI_C(Allgather, on_collective, 6, kEveryWay)
WRAP_MPI_C(Allgatherv, on_collective, 7, kEveryWay)
WRAP_MPI_C(Alltoall, on_collective, 6, kEveryWay)
WRAP_MPI_C(Alltoallv, on_collective, 8, kEveryWay)
WRAP_MPI_C(Alltoallw, on_collective, 8, kEveryWay)
WRAP_MPI_C(Reduce_scatter, on_collective, 5, kEveryWay)
WRAP_MPI_C(Reduce_scatter_block, on_collective, 5, kEveryWay)
WRAP_MPI_C(Scan, on_collective, 5, kEveryWay)
WRAP_MPI_C(Exscan, on_collective, 5, kEveryWay)
WRAP_MPI_C(Bcast, on_collective, 4, kFromRoot)
WRAP_MPI_C(Scatter, on_collective, 7, kFromRoot)
WRAP_MPI_C(Scatterv, on_collective, 8, kFromRoot)
WRAP_MPI_C(Reduce, on_collective, 6, kToRoot)
WRAP_MPI_C(Gather, on_collective, 7, kToRoot)
WRAP_MPI_C(Gatherv, on_collective, 8, kToRoot)

WRAP_MPI_C(Send, on_message, op_send, 3, 5)
WRAP_MPI_C(Ssend, on_message, op_send, 3, 5)
WRAP_MPI_C(Rsend, on_message, op_send, 3, 5)
WRAP_MPI_C(Isend, on_message, op_send, 3, 5)
WRAP_MPI_C(Recv, on_message, op_receive, 3, 5)
WRAP_MPI_C(Sendrecv, on_message, op_receive, 8, 10)
WRAP_MPI_C(Sendrecv_replace, on_message, op_receive, 5, 7)
WRAP_MPI(Probe, on_message, op_receive, 0, 2)
WRAP_MPI(Mprobe, on_message, op_receive, 0, 2)

WRAP_MPI(Wait, on_requests, kNowhere, true)
WRAP_MPI(Waitall, on_requests, 0, true)
WRAP_MPI(Waitany, on_requests, 0, true)
WRAP_MPI(Waitsome, on_requests, 0, true)
WRAP_MPI(Test, on_requests, kNowhere, false)
WRAP_MPI(Testall, on_requests, 0, false)
WRAP_MPI(Testany, on_requests, 0, false)
WRAP_MPI(Testsome, on_requests, 0, false)
// clang-format on
