#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "interpreter/evaluator.h"
#include "interpreter/payload.h"
#include "interpreter/settings.h"
#include "recording/recorder.h"

namespace iotwin {

// This rank's place in one team.
struct Seat {
  // Negative outside the team.
  Int group = -1;
  Int member = 0;
  Int members = 0;
  std::unique_ptr<Group> peers;
};

struct Location {
  std::string path;
  // Of the payload: the same wherever the root lies, so another launch can check it.
  Content content;
};

// What all parts of the interpreter share.
class Context {
 public:
  // Collective, since it builds the teams' communicators.
  Context(const Plan& plan, Int rank, Settings settings, Job& job, Storage& storage,
          Recorder& recorder);
  // For another thread of the rank, which has the same seats but reaches no other rank.
  Context(const Context& main, Recorder& recorder);

  const Plan& plan;
  const Int rank;
  const Settings settings;
  Storage& storage;
  Recorder& recorder;
  Evaluator value;

  [[nodiscard]] const Seat& seat(std::size_t team) const { return seats_[team]; }
  [[nodiscard]] Group& peers(std::size_t team) const { return *seats_[team].peers; }
  // Valid until the next call, which reuses its memory.
  const Location& locate(std::size_t family, Int index);
  // Evaluates a file's index and makes that file the subject of any error.
  Int focus(const FileRef& file);
  void focus(Int family, Int index);
  // Sleeps for a scaled compute gap, making up for what earlier sleeps overshot.
  void pause(Int duration);
  // Takes as much of the engine's start off the first pauses as the Plan allows, and returns that.
  Int count_as_compute(Int start);

 private:
  std::vector<Seat> seats_;
  Location located_;
  Int overslept_ = 0;
};

void locate_file(const Plan& plan, const Settings& settings, Evaluator& value, std::size_t family,
                 Int index, Location& location);

}  // namespace iotwin
