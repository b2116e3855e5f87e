#pragma once

#include <mpi.h>

#include <string>
#include <vector>

#include "parallel/group.h"

namespace iotwin {

class MpiGroup : public Group {
 public:
  explicit MpiGroup(MPI_Comm communicator);

  [[nodiscard]] MPI_Comm communicator() const { return communicator_; }
  [[nodiscard]] int member() const { return member_; }
  [[nodiscard]] int size() const { return size_; }

  void barrier() override;
  Int broadcast(Int value) override;
  Int broadcast_patiently(Int value) override;
  Int maximum(Int value) override;
  void await_turn() override;
  void pass_turn() override;
  void barrier_patiently();
  Int sum(Int value);
  void broadcast_text(std::string& text);
  // Zeros that all members, which must be on one node, can reach until they free them.
  void* share_memory(std::size_t bytes);
  void free_shared_memory();
  // Every member's value on the first member; empty elsewhere.
  std::vector<Int> gather(Int value);

 private:
  MPI_Comm communicator_;
  MPI_Win window_ = MPI_WIN_NULL;
  int member_ = 0;
  int size_ = 0;
};

// MPI_COMM_SELF for a rank on its own.
MPI_Comm communicator_of(const Group& group);

class MpiJob : public Job {
 public:
  MpiJob();

  std::unique_ptr<Group> split(Int number) override;
  MpiGroup& world() { return world_; }
  // The ranks that share this one's memory.
  MpiGroup& neighbours() { return neighbours_; }
  // Nodes are numbered in the order of their first ranks.
  [[nodiscard]] Int node() const { return node_; }

 private:
  MpiGroup world_;
  MpiGroup neighbours_;
  Int node_ = 0;
};

}  // namespace iotwin
