#include "interpreter/interpreter.h"

namespace iotwin {

void Interpreter::run() {
  run(context_.plan.body);
  arrays_.end_definitions();
  files_.close_all();
  join_all();
  context_.focus(-1, 0);
  context_.recorder.finish();
  threads_.finish();
}

void Interpreter::run(const Body& body) {
  Gauge& site = context_.recorder.activity().site;
  for (const Node& node : body) {
    if (!node.only_defines) arrays_.end_definitions();
    site.set(static_cast<Int>(node.site));
    std::visit([this](const auto& step) { run(step); }, node.step);
    if (!node.only_defines) arrays_.end_definitions();
  }
}

void Interpreter::run(const step::By& step) {
  const Seat& seat = context_.seat(step.team);
  if (seat.group < 0) return;
  context_.value.slot(step.slot) = seat.member;
  context_.value.slot(step.slot + 1) = seat.members;
  context_.value.slot(step.slot + 2) = seat.group;
  run(step.body);
}

void Interpreter::run(const step::If& step) {
  if (context_.value(step.condition) != 0) run(step.body);
}

void Interpreter::run(const step::Phase& step) {
  std::optional<Int> instance;
  if (step.instance) instance = context_.value(*step.instance);
  list("phase", context_.plan.phases[step.phase]);
  files_.settle();
  context_.recorder.begin_phase(step.phase, instance);
  run(step.body);
  arrays_.end_definitions();
  files_.settle();
  context_.recorder.end_phase(step.phase);
}

// Outside all phases a pause counts for no bandwidth, so storage must not catch up during it.
void Interpreter::settle_outside_phases() {
  if (context_.recorder.row().phase == 0) files_.settle();
}

void Interpreter::run(const step::Turns& step) {
  settle_outside_phases();
  Group& peers = context_.peers(step.team);
  context_.recorder.timed(Action::kBarrier, State::kMeeting, [&] { peers.await_turn(); });
  run(step.body);
  peers.pass_turn();
}

void Interpreter::iterate(const step::For& step, Int first, Int stop) {
  for (Int index = first; index < stop; ++index) {
    context_.value.slot(step.slot) = index;
    run(step.body);
  }
}

Int Interpreter::iterate_until_deadline(const step::For& step, Int count, Int deadline) {
  Group& peers = context_.peers(step.team);
  const Int began = now();
  Int done = 0;
  for (; done < count; ++done) {
    // At least one iteration happens, so that later steps find what they expect.
    Int is_over = done > 0 && now() - began >= deadline ? 1 : 0;
    if (step.together) {
      context_.recorder.activity().state.set(static_cast<Int>(State::kMeeting));
      is_over = peers.broadcast(is_over);
    }
    if (is_over != 0) break;
    iterate(step, done, done + 1);
    arrays_.end_definitions();
  }
  if (!step.catch_up) return done;
  Int furthest = done;
  context_.recorder.timed(Action::kBarrier, State::kMeeting,
                          [&] { furthest = peers.maximum(done); });
  iterate(step, done, furthest);
  return furthest;
}

void Interpreter::run(const step::For& step) {
  Int count = context_.value.at_least(0, step.count, "a loop's count");
  if (step.deadline) {
    count = iterate_until_deadline(step, count, context_.value(*step.deadline));
  } else {
    iterate(step, 0, count);
  }
  if (step.reached) context_.value.slot(*step.reached) = count;
}

void Interpreter::run(const step::Await& step) {
  settle_outside_phases();
  if (const auto index = publications_.await(step)) {
    context_.value.slot(step.slot) = *index;
    run(step.body);
  }
}

void Interpreter::run(const step::Compute& step) {
  const Int duration = context_.value.at_least(0, step.duration, "a duration");
  if (static_cast<double>(duration) * context_.settings.time_scale >= kRowGap)
    settle_outside_phases();
  context_.focus(-1, 0);
  if (!context_.storage.is_real()) {
    context_.storage.note(
        JsonObject().text("operation", "compute").number("nanoseconds", duration));
  }
  context_.recorder.timed(Action::kCompute, State::kIdle, [&] { context_.pause(duration); });
}

void Interpreter::run(const step::Barrier& step) {
  settle_outside_phases();
  context_.focus(-1, 0);
  if (!context_.storage.is_real()) {
    const std::string& team = context_.plan.teams[step.team].name;
    context_.storage.note(JsonObject().text("operation", "barrier").text("team", team));
  }
  context_.recorder.timed(Action::kBarrier, State::kMeeting,
                          [&] { context_.peers(step.team).barrier(); });
}

void Interpreter::run(const step::Meta& step) {
  if (step.call == MetaCall::kUnlink || step.call == MetaCall::kRename) {
    publications_.withdraw(step.file.family, context_.focus(step.file));
  }
  files_.run(step);
}

}  // namespace iotwin
