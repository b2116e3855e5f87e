#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <limits>
#include <memory>

#include "support/numbers.h"

namespace iotwin {

// The part of a file that one call touches.
struct Span {
  Int start = 0;
  Int end = 0;
  // Zero where these are exactly its bytes. Otherwise they only bound the call, and this tells it
  // from others within the same bounds.
  Bits shape = 0;
};

// What the ranks of one node have read and written of each file, in memory that they share. It
// tells a durable run when a call would be served by the page cache.
class Ledger {
  struct Account;

 public:
  struct Call {
    Span span;
    bool writing = false;
    // Whether others may wait for this call, and it for them: not if it depends on other ranks.
    bool is_independent = false;
    // Whether nothing that was read ahead until now may count.
    bool starts_afresh = false;
  };

  // What must happen first: a sync, and then the eviction of a span, unless it is empty.
  using Remedy = std::function<void(bool must_sync, Span stale)>;

  // Lasts while the call is under way.
  struct Release {
    Int ticket;
    void operator()(Account* account) const;
  };
  using Claim = std::unique_ptr<Account, Release>;

  static constexpr Span kWholeFile{0, std::numeric_limits<Int>::max()};

  static std::size_t memory_for(std::size_t ranks);
  // All `ranks` of the node give the same memory, which starts as zeros.
  Ledger(void* memory, std::size_t ranks);

  // Sets `is_shared` if another rank is moving the same bytes and cannot be waited for.
  Claim claim(Bits file, const Call& call, const Remedy& remedy, bool& is_shared);
  // Of a sync that has returned. It may have missed what others wrote since it `began`.
  void note_sync(Bits file, Int began);

 private:
  // A std::mutex does not serve several processes.
  class Lock {
   public:
    void lock();
    void unlock() { is_taken_.store(false, std::memory_order_release); }

   private:
    std::atomic<bool> is_taken_;
  };

  struct Entry {
    Call call;
    // Zero once the call has returned.
    Int ticket;
  };

  struct Account {
    Lock lock;
    std::atomic<Bits> file;
    std::atomic<Int> last_use;
    Int tickets;
    // Bounds of what was written since the last eviction, and since the last sync.
    Span written;
    Span dirty;
    Int dirty_bytes;
    Int last_write;
    std::size_t count;
    std::array<Entry, 512> entries;

    template <typename Test>
    void forget(Test test);
    void forget_writes();
    void before_read(const Call& call, const Remedy& remedy);
    void before_write(const Span& span, const Remedy& remedy);
  };

  // Returns it locked.
  Account& account_of(Bits file);

  std::size_t sets_;
  Account* accounts_;
  Lock* opening_;
};

}  // namespace iotwin
