#include "backends/ring.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#if __has_include(<linux/io_uring.h>)
#include <linux/io_uring.h>
#endif

namespace iotwin {

// This feature came in the same kernel release as plain reads and writes.
#if defined(IORING_FEAT_RW_CUR_POS) && defined(SYS_io_uring_setup)

// IORING_SETUP_COOP_TASKRUN, _SINGLE_ISSUER and _DEFER_TASKRUN, which older headers lack. Without
// them, each completion interrupts the thread that is submitting.
constexpr unsigned kDeferCompletions = 1U << 8U | 1U << 12U | 1U << 13U;
constexpr Int kLargestBatched = 4 * kPage;

struct Ring::Queues {
  int descriptor = -1;
  io_uring_params parameters{};
  std::size_t rings_size = 0;
  char* rings = nullptr;
  io_uring_sqe* entries = nullptr;
  Int last_end = 0;

  [[nodiscard]] unsigned* field(unsigned offset) const {
    return reinterpret_cast<unsigned*>(rings + offset);
  }

  [[nodiscard]] void* map(std::size_t size, off_t what) const {
    void* memory =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, descriptor, what);
    if (memory == MAP_FAILED) fail_call("mapping an io_uring queue");
    return memory;
  }

  // Sends all that waits.
  void enter(unsigned completions) const {
    const unsigned submissions = *field(parameters.sq_off.tail) -
                                 __atomic_load_n(field(parameters.sq_off.head), __ATOMIC_ACQUIRE);
    // Always asked for, since deferred completions are posted only then.
    const unsigned flags = IORING_ENTER_GETEVENTS;
    while (syscall(SYS_io_uring_enter, descriptor, submissions, completions, flags, nullptr, 0) <
           0) {
      if (errno != EINTR) fail_call("io_uring_enter");
    }
  }
};

Ring::Ring(Int depth) : queues_(std::make_unique<Queues>()) {
  Queues& queues = *queues_;
  const io_uring_params& parameters = queues.parameters;
  // Kernels before 6.1 refuse the flags.
  for (const unsigned flags : {kDeferCompletions, 0U}) {
    queues.parameters = {};
    queues.parameters.flags = flags;
    queues.descriptor = static_cast<int>(syscall(SYS_io_uring_setup, depth, &queues.parameters));
    if (queues.descriptor >= 0 || errno != EINVAL) break;
  }
  if (queues.descriptor < 0) fail_call("a queue depth above 1 needs io_uring, but io_uring_setup");
  if ((parameters.features & IORING_FEAT_RW_CUR_POS) == 0) {
    throw Failure("a queue depth above 1 needs the io_uring of Linux 5.6 or later");
  }
  queues.rings_size =
      std::max(parameters.sq_off.array + parameters.sq_entries * sizeof(unsigned),
               parameters.cq_off.cqes + parameters.cq_entries * sizeof(io_uring_cqe));
  queues.rings = static_cast<char*>(queues.map(queues.rings_size, IORING_OFF_SQ_RING));
  queues.entries = static_cast<io_uring_sqe*>(
      queues.map(parameters.sq_entries * sizeof(io_uring_sqe), IORING_OFF_SQES));
}

Ring::~Ring() {
  munmap(queues_->entries, queues_->parameters.sq_entries * sizeof(io_uring_sqe));
  munmap(queues_->rings, queues_->rings_size);
  syscall(SYS_close, queues_->descriptor);
}

void Ring::submit(int descriptor, bool writing, Int offset, std::byte* data, Int size, Int tag) {
  Queues& queues = *queues_;
  const io_sqring_offsets& layout = queues.parameters.sq_off;
  const unsigned tail = *queues.field(layout.tail);
  const unsigned position = tail & *queues.field(layout.ring_mask);
  io_uring_sqe& entry = queues.entries[position] = {};
  entry.opcode = writing ? IORING_OP_WRITE : IORING_OP_READ;
  entry.fd = descriptor;
  entry.off = offset;
  entry.addr = reinterpret_cast<Bits>(data);
  entry.len = size;
  entry.user_data = tag;
  queues.field(layout.array)[position] = position;
  __atomic_store_n(queues.field(layout.tail), tail + 1, __ATOMIC_RELEASE);
  // Small requests wait for `await`, and share one system call. Neighbours must not, since the
  // kernel would merge them into fewer and larger requests.
  const bool is_neighbour = std::exchange(queues.last_end, offset + size) == offset;
  if (is_neighbour || size > kLargestBatched) queues.enter(0);
}

Ring::Completion Ring::await() {
  const Queues& queues = *queues_;
  const io_cqring_offsets& layout = queues.parameters.cq_off;
  const unsigned head = *queues.field(layout.head);
  while (__atomic_load_n(queues.field(layout.tail), __ATOMIC_ACQUIRE) == head) queues.enter(1);
  const auto* entries = reinterpret_cast<const io_uring_cqe*>(queues.rings + layout.cqes);
  const io_uring_cqe entry = entries[head & *queues.field(layout.ring_mask)];
  __atomic_store_n(queues.field(layout.head), head + 1, __ATOMIC_RELEASE);
  return {static_cast<Int>(entry.user_data), entry.res};
}

#else

struct Ring::Queues {};

Ring::Ring(Int /*depth*/) {
  throw Failure("a queue depth above 1 needs io_uring, which this engine was built without");
}
Ring::~Ring() = default;
void Ring::submit(int, bool, Int, std::byte*, Int, Int) {}
Ring::Completion Ring::await() { return {}; }

#endif

}  // namespace iotwin
