#pragma once

#include "interpreter/arrays.h"
#include "interpreter/publications.h"
#include "interpreter/threads.h"
#include "interpreter/transfers.h"

namespace iotwin {

// Walks a Plan for one thread of a rank. It decides what happens, and knows nothing of MPI.
class Interpreter {
 public:
  Interpreter(Context& context, Threads& threads)
      : data_(context),
        context_(context),
        files_(context),
        transfers_(context, files_, data_),
        arrays_(context, files_, data_),
        publications_(context),
        threads_(threads),
        children_(context.plan.threads.size()) {}

  void prepare() { transfers_.prepare(); }
  void run();
  void run(Task& task);
  Verifier& verifier() { return data_.verifier; }

 private:
  void run(const Body& body);
  void run(const step::By& step);
  void run(const step::Let& step) { context_.value.slot(step.slot) = context_.value(step.value); }
  void run(const step::If& step);
  void run(const step::Phase& step);
  void run(const step::Turns& step);
  void run(const step::For& step);
  void run(const step::Await& step);
  void run(const step::Compute& step);
  void run(const step::Barrier& step);
  void run(const step::Meta& step);
  void run(const step::Open& step) { files_.run(step); }
  void run(const step::Close& step) { files_.run(step); }
  void run(const step::Sync& step) { files_.run(step); }
  void run(const step::Seek& step) { files_.run(step); }
  void run(const step::Complete& step) { files_.run(step); }
  void run(const step::Truncate& step) { files_.run(step); }
  void run(const step::Publish& step) { publications_.run(step); }
  void run(const step::Transfer& step) { transfers_.run(step); }
  void run(const step::Define& step) { arrays_.run(step); }
  void run(const step::Extend& step) { arrays_.run(step); }
  void run(const step::Slab& step) { arrays_.run(step); }
  // In thread_steps.cpp.
  void run(const step::Spawn& step);
  void run(const step::Join& step);
  void run(const step::Put& step);
  void run(const step::Take& step);
  void join_all();
  void list(const char* operation, const std::string& name) const;

  void settle_outside_phases();
  void iterate(const step::For& step, Int first, Int stop);
  Int iterate_until_deadline(const step::For& step, Int count, Int deadline);

  // First, since it is aligned to a cache line.
  Data data_;
  Context& context_;
  OpenFiles files_;
  Transfers transfers_;
  Arrays arrays_;
  Publications publications_;
  Threads& threads_;
  Children children_;
};

}  // namespace iotwin
