#include "interpreter/ledger.h"

#include <algorithm>
#include <mutex>

#include "support/clock.h"

namespace iotwin {
namespace {

// A file's account is one of this many, of which the one unused for longest gives way.
constexpr std::size_t kWays = 8;
constexpr std::size_t kLeastSets = 32;

bool overlap(const Span& left, const Span& right) {
  return left.start < right.end && right.start < left.end;
}

bool surely_overlap(const Span& left, const Span& right) {
  return left.shape == right.shape && overlap(left, right);
}

Int known_bytes(const Span& span) { return span.shape == 0 ? span.end - span.start : 0; }

Span joined(const Span& left, const Span& right) {
  if (left.end == left.start) return right;
  return {std::min(left.start, right.start), std::max(left.end, right.end),
          left.shape | right.shape};
}

}  // namespace

void Ledger::Lock::lock() {
  for (int tries = 0; tries < 1000; ++tries) {
    if (!is_taken_.exchange(true, std::memory_order_acquire)) return;
  }
  const BackOff back_off(kMillisecond);
  while (is_taken_.exchange(true, std::memory_order_acquire)) back_off.pause();
}

std::size_t Ledger::memory_for(std::size_t ranks) {
  return (kLeastSets + ranks) * kWays * sizeof(Account) + sizeof(Lock);
}

Ledger::Ledger(void* memory, std::size_t ranks)
    : sets_(kLeastSets + ranks),
      accounts_(static_cast<Account*>(memory)),
      opening_(reinterpret_cast<Lock*>(accounts_ + sets_ * kWays)) {}

Ledger::Account& Ledger::account_of(Bits file) {
  Account* const first = accounts_ + file % sets_ * kWays;
  Account* const last = first + kWays;
  const auto is_wanted = [&](const Account& account) { return account.file == file; };
  for (std::unique_lock opening(*opening_, std::defer_lock);;) {
    Account* found = std::find_if(first, last, is_wanted);
    if (found == last && !opening) {
      opening.lock();
      continue;
    }
    if (found == last) {
      found = std::min_element(first, last, [](const Account& left, const Account& right) {
        return left.last_use < right.last_use;
      });
    }
    found->lock.lock();
    if (opening && !is_wanted(*found)) {
      found->file = file;
      found->count = 0;
      found->forget_writes();
      // Nothing is known of what the cache holds.
      found->written = kWholeFile;
    }
    if (is_wanted(*found)) {
      found->last_use = now();
      return *found;
    }
    found->lock.unlock();
  }
}

// Calls that are under way stay.
template <typename Test>
void Ledger::Account::forget(Test test) {
  const auto is_over = [&](const Entry& entry) { return entry.ticket == 0 && test(entry.call); };
  count = std::remove_if(entries.data(), entries.data() + count, is_over) - entries.data();
}

void Ledger::Account::forget_writes() {
  forget([](const Call& earlier) { return earlier.writing; });
  dirty = {};
  dirty_bytes = 0;
}

void Ledger::Account::before_read(const Call& call, const Remedy& remedy) {
  const Span& span = call.span;
  const bool must_sync = overlap(span, dirty);
  if (must_sync) forget_writes();
  if (call.starts_afresh || must_sync || overlap(span, written)) {
    forget([](const Call& earlier) { return !earlier.writing; });
    written = dirty;
    return remedy(must_sync, kWholeFile);
  }
  // What was read ahead and not yet delivered stays in the cache.
  Span stale;
  forget([&](const Call& earlier) {
    const bool is_reread = !earlier.writing && overlap(span, earlier.span);
    if (is_reread) stale = joined(stale, earlier.span);
    return is_reread;
  });
  if (stale.end > stale.start) remedy(false, (stale.shape | span.shape) == 0 ? stale : kWholeFile);
}

void Ledger::Account::before_write(const Span& span, const Remedy& remedy) {
  const Span bounds = joined(dirty, span);
  // More bytes than their bounds hold show an overwrite even of entries that were forgotten.
  if (dirty_bytes + known_bytes(span) > bounds.end - bounds.start ||
      std::any_of(entries.data(), entries.data() + count, [&](const Entry& entry) {
        return entry.call.writing && entry.ticket == 0 && surely_overlap(span, entry.call.span);
      })) {
    remedy(true, {});
    forget_writes();
  }
}

Ledger::Claim Ledger::claim(Bits file, const Call& call, const Remedy& remedy, bool& is_shared) {
  for (const BackOff back_off(kMillisecond);; back_off.pause()) {
    Account& account = account_of(file);
    const std::scoped_lock lock(std::adopt_lock, account.lock);
    Entry* const first = account.entries.data();
    const Entry* rival = std::find_if(first, first + account.count, [&](const Entry& entry) {
      return entry.ticket != 0 && surely_overlap(call.span, entry.call.span);
    });
    is_shared = rival != first + account.count;
    if (is_shared && call.is_independent && rival->call.is_independent) continue;

    if (account.count == account.entries.size()) {
      account.forget([&](const Call& earlier) {
        if (!earlier.writing) account.written = kWholeFile;
        return true;
      });
      if (account.count == account.entries.size()) return {};
    }
    call.writing ? account.before_write(call.span, remedy) : account.before_read(call, remedy);
    account.entries[account.count++] = {call, ++account.tickets};
    return Claim(&account, {account.tickets});
  }
}

void Ledger::Release::operator()(Account* account) const {
  const std::scoped_lock lock(account->lock);
  Entry* const first = account->entries.data();
  Entry* const own = std::find_if(first, first + account->count,
                                  [&](const Entry& entry) { return entry.ticket == ticket; });
  if (own == first + account->count) return;
  Call done = own->call;
  if (done.writing) {
    account->dirty = joined(account->dirty, done.span);
    account->dirty_bytes += known_bytes(done.span);
    account->written = joined(account->written, done.span);
    account->last_write = now();
  }
  *own = account->entries[--account->count];
  account->forget([&](const Call& other) {
    const bool adjoins = other.writing == done.writing &&
                         (other.span.shape | done.span.shape) == 0 &&
                         (other.span.end == done.span.start || other.span.start == done.span.end);
    if (adjoins) done.span = joined(done.span, other.span);
    return adjoins;
  });
  account->entries[account->count++] = {done, 0};
}

void Ledger::note_sync(Bits file, Int began) {
  Account& account = account_of(file);
  const std::scoped_lock lock(std::adopt_lock, account.lock);
  if (account.last_write < began) account.forget_writes();
}

}  // namespace iotwin
