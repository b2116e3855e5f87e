#include "interpreter/interpreter.h"

namespace iotwin {

void Interpreter::list(const char* operation, const std::string& name) const {
  if (context_.storage.is_real()) return;
  context_.storage.note(JsonObject().text("operation", operation).text("name", name));
}

void Interpreter::run(const step::Spawn& step) {
  const Row& row = context_.recorder.row();
  const std::string& name = context_.plan.threads[step.name];
  list("spawn", name);
  threads_.spawn(context_, {&step, context_.value.at_least(1, step.workers, "'workers'"),
                            context_.value.slots(), files_.lend(step.borrowed), row.phase,
                            row.instance, mix(data_.next_key()), &children_});
  list("end", name);
}

void Interpreter::run(const step::Join& step) {
  settle_outside_phases();
  list("join", context_.plan.threads[step.name]);
  threads_.join(context_, children_, step.name);
}

void Interpreter::run(const step::Put& step) {
  settle_outside_phases();
  list("put", context_.plan.queues[step.queue].name);
  threads_.put(context_, step.queue);
}

void Interpreter::run(const step::Take& step) {
  settle_outside_phases();
  list("take", context_.plan.queues[step.queue].name);
  threads_.take(context_, step.queue);
}

void Interpreter::join_all() {
  context_.recorder.activity().site.set(-1);
  if (!children_.empty()) threads_.join(context_, children_, std::nullopt);
}

void Interpreter::run(Task& task) {
  context_.value.slots() = std::move(task.slots);
  data_.restart_keys(task.key);
  transfers_.prepare_thread(task.step->largest_read, task.step->largest_write);
  files_.borrow(std::move(task.files));
  if (task.phase != 0) context_.recorder.share_phase(task.phase, task.instance);
  run(task.step->body);
  files_.close_all();
  if (task.phase != 0) context_.recorder.end_phase(task.phase);
  join_all();
}

}  // namespace iotwin
