#include "parallel/mpi_job.h"

#include <algorithm>
#include <climits>
#include <cstring>

#include "support/clock.h"

namespace iotwin {
namespace {

constexpr int kTurnTag = 1;

MPI_Comm node_communicator() {
  MPI_Comm communicator = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &communicator);
  return communicator;
}

void finish_patiently(MPI_Request& request) {
  const BackOff back_off(5 * kMillisecond);
  for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && done == 0;) {
    back_off.pause();
  }
}

}  // namespace

MpiGroup::MpiGroup(MPI_Comm communicator) : communicator_(communicator) {
  MPI_Comm_rank(communicator_, &member_);
  MPI_Comm_size(communicator_, &size_);
}

void MpiGroup::barrier() { MPI_Barrier(communicator_); }

Int MpiGroup::broadcast(Int value) {
  MPI_Bcast(&value, 1, MPI_INT64_T, 0, communicator_);
  return value;
}

Int MpiGroup::broadcast_patiently(Int value) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibcast(&value, 1, MPI_INT64_T, 0, communicator_, &request);
  finish_patiently(request);
  return value;
}

void MpiGroup::barrier_patiently() {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(communicator_, &request);
  finish_patiently(request);
}

Int MpiGroup::maximum(Int value) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT64_T, MPI_MAX, communicator_);
  return value;
}

Int MpiGroup::sum(Int value) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT64_T, MPI_SUM, communicator_);
  return value;
}

void MpiGroup::await_turn() {
  if (member_ == 0) return;
  MPI_Recv(nullptr, 0, MPI_BYTE, member_ - 1, kTurnTag, communicator_, MPI_STATUS_IGNORE);
}

void MpiGroup::pass_turn() {
  if (member_ + 1 < size_) MPI_Send(nullptr, 0, MPI_BYTE, member_ + 1, kTurnTag, communicator_);
}

void MpiGroup::broadcast_text(std::string& text) {
  text.resize(broadcast(static_cast<Int>(text.size())));
  for (std::size_t sent = 0; sent < text.size(); sent += INT_MAX) {
    const auto count = static_cast<int>(std::min<std::size_t>(text.size() - sent, INT_MAX));
    MPI_Bcast(&text[sent], count, MPI_CHAR, 0, communicator_);
  }
}

void* MpiGroup::share_memory(std::size_t bytes) {
  void* memory = nullptr;
  auto size = static_cast<MPI_Aint>(member_ == 0 ? bytes : 0);
  int unit = 1;
  MPI_Win_allocate_shared(size, unit, MPI_INFO_NULL, communicator_, static_cast<void*>(&memory),
                          &window_);
  MPI_Win_shared_query(window_, 0, &size, &unit, static_cast<void*>(&memory));
  if (member_ == 0) std::memset(memory, 0, bytes);
  barrier();
  return memory;
}

void MpiGroup::free_shared_memory() {
  if (window_ != MPI_WIN_NULL) MPI_Win_free(&window_);
}

std::vector<Int> MpiGroup::gather(Int value) {
  std::vector<Int> values(member_ == 0 ? size_ : 0);
  MPI_Gather(&value, 1, MPI_INT64_T, values.data(), 1, MPI_INT64_T, 0, communicator_);
  return values;
}

MPI_Comm communicator_of(const Group& group) {
  const auto* shared = dynamic_cast<const MpiGroup*>(&group);
  return shared == nullptr ? MPI_COMM_SELF : shared->communicator();
}

MpiJob::MpiJob() : world_(MPI_COMM_WORLD), neighbours_(node_communicator()) {
  Int firsts_so_far = neighbours_.member() == 0 ? 1 : 0;
  MPI_Scan(MPI_IN_PLACE, &firsts_so_far, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
  node_ = neighbours_.broadcast(firsts_so_far - 1);
}

std::unique_ptr<Group> MpiJob::split(Int number) {
  MPI_Comm communicator = MPI_COMM_NULL;
  const int colour = number < 0 ? MPI_UNDEFINED : static_cast<int>(number);
  MPI_Comm_split(MPI_COMM_WORLD, colour, world_.member(), &communicator);
  if (communicator == MPI_COMM_NULL) return std::make_unique<Group>();
  return std::make_unique<MpiGroup>(communicator);
}

}  // namespace iotwin
