#pragma once

#include <memory>

#include "support/numbers.h"

namespace iotwin {

// The ranks of one communicator. As it stands, a rank on its own.
class Group {
 public:
  Group() = default;
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  virtual ~Group() = default;

  virtual void barrier() {}
  // The first member's value.
  virtual Int broadcast(Int value) { return value; }
  // The same, for a long wait: the others sleep instead of spinning.
  virtual Int broadcast_patiently(Int value) { return value; }
  virtual Int maximum(Int value) { return value; }
  virtual void await_turn() {}
  virtual void pass_turn() {}
};

// All ranks of a run. As it stands, one rank that hears nothing of the others.
class Job {
 public:
  Job() = default;
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  // Collective. Ranks that give the same number form a group; a negative one joins none.
  virtual std::unique_ptr<Group> split(Int /*number*/) { return std::make_unique<Group>(); }
};

}  // namespace iotwin
