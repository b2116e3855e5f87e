#pragma once

#include <cstddef>
#include <memory>

#include "support/numbers.h"

namespace iotwin {

// Several reads or writes in flight at once, through io_uring. Darshan cannot see them.
// Only the thread that made a Ring may use it.
class Ring {
 public:
  struct Completion {
    Int tag;
    // Bytes moved, or a negated errno.
    Int result;
  };

  // Fails, saying why, where the kernel lacks or forbids io_uring.
  explicit Ring(Int depth);
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring();

  void submit(int descriptor, bool writing, Int offset, std::byte* data, Int size, Int tag);
  Completion await();

 private:
  struct Queues;
  std::unique_ptr<Queues> queues_;
};

}  // namespace iotwin
