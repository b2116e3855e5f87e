#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <utility>

#include "interpreter/context.h"
#include "interpreter/ledger.h"
#include "interpreter/payload.h"
#include "support/unseen.h"

namespace iotwin {

// What the threads that hold one file share. The last of them closes it.
struct Loan {
  std::atomic<Int> holders{1};
  std::mutex turn;
};

// The non-blocking calls on a file that have not been waited for.
struct Pending {
  std::vector<std::unique_ptr<Buffer>> buffers;
  // Only if they are to be verified.
  std::vector<std::pair<Extent, const std::byte*>> reads;
  Int bytes = 0;
  bool has_writes = false;
  // A view must stay until its calls are complete.
  bool has_view = false;
  Int read_end = 0;
};

// The bytes that one phase wrote to a file, and that no sync has followed.
struct Debt {
  std::atomic<Int> bytes{0};
  std::atomic<Int> phase{0};
};

struct OpenFile {
  std::size_t family = 0;
  Int index = 0;
  Location location;
  // One of the two.
  std::shared_ptr<ByteFile> bytes;
  std::shared_ptr<ArrayFile> arrays;
  std::shared_ptr<Loan> loan;
  // Where the next read, and the next write, without a start begins.
  std::array<Int, 2> position{};
  std::shared_ptr<Pending> pending;
  std::function<void()> complete;
  // The file has been seen to be at least this long.
  Int seen_size = 0;
  // Counts this rank's opens.
  Int serial = 0;
  // Where the first read began, and the phase and instance of the latest.
  std::optional<Bits> first_place;
  std::pair<Int, Int> last_read_in;
  // The row of the latest read; the bounds of that row's reads, and how much of them is used up.
  Int reading_row = -1;
  Span read_bounds;
  Int fresh_bytes = 0;
  Bits key = 0;
  std::shared_ptr<Debt> debt;
  bool appends = false;
  bool writes_through = false;
  // The rest serves a durable run. `keeper` stands in for a descriptor that a library hides.
  std::shared_ptr<unseen::File> keeper;
  bool is_dirty = false;
  bool was_dirty = false;
  bool is_closed = false;
};

inline File& any(OpenFile& file) {
  return file.bytes ? static_cast<File&>(*file.bytes) : *file.arrays;
}

// The files that a thread has open, and the steps on them that move no data.
class OpenFiles {
 public:
  explicit OpenFiles(Context& context) : context_(context), ledger_(context.settings.ledger) {}

  void run(const step::Open& step);
  void run(const step::Close& step) { close(find(step.file)); }
  void run(const step::Sync& step);
  void run(const step::Seek& step);
  void run(const step::Truncate& step);
  void run(const step::Complete& step) { complete(find(step.file)); }
  void run(const step::Meta& step);
  // In the order of their opening, which all ranks of a collective open share.
  void close_all();
  // The open files of these families, for a spawned thread.
  std::vector<OpenFile> lend(const std::vector<std::size_t>& families);
  void borrow(std::vector<OpenFile> files);
  // Threads take turns on a shared file that has one position for all.
  [[nodiscard]] std::unique_lock<std::mutex> take_turn(const OpenFile& file) const {
    if (!file.loan) return {};
    const bool has_position =
        context_.plan.families[file.family].api.is_stream || !context_.storage.is_real();
    return has_position ? std::unique_lock(file.loan->turn) : std::unique_lock<std::mutex>();
  }

  static void complete(OpenFile& file) {
    if (file.pending) file.complete();
  }

  OpenFile& find(const FileRef& file);
  ByteFile& bytes_of(OpenFile& file);
  ArrayFile& arrays_of(OpenFile& file);

  // In caching.cpp.
  // Looks whether a range is in this node's page cache: before a file's first read, and when a
  // later phase begins at the same `place`. Any other read might find only what was read ahead.
  void sample_cache(OpenFile& file, Bits place, Int start, Int length);

  // Each follows a step. A read lay within `span`.
  void note_read(OpenFile& file, Span span, Int bytes);
  void note_write(OpenFile& file, Int bytes);
  void note_sync(OpenFile& file, Int began = 0);
  // In a durable run, keeps the cache from serving a call that is made while the claim lasts.
  [[nodiscard]] Ledger::Claim claim(OpenFile& file, Span span, Int bytes, bool writing,
                                    bool is_independent) {
    if (ledger_ == nullptr) return {};
    return enter(file, {span, writing, is_independent}, bytes);
  }
  [[nodiscard]] Ledger::Claim claim(OpenFile& file, Extent extent, bool writing,
                                    bool is_independent) {
    return claim(file, {extent.offset, extent.offset + extent.size}, extent.size, writing,
                 is_independent);
  }
  // In a durable run, ends this thread's calls and brings what they wrote to storage.
  void settle() {
    if (is_unsettled_) settle_each();
  }

 private:
  void close(OpenFile& file);
  std::vector<OpenFile*> in_order();
  void begin_watching(OpenFile& file, const OpenOptions& options);
  static void end_watching(const OpenFile& file);
  void repay(Debt& debt) const;
  void note_sync_by_path(std::size_t family, Int index, const std::string& path);
  void settle(OpenFile& file);
  void settle_each();
  Ledger::Claim enter(OpenFile& file, Ledger::Call call, Int bytes);
  // Keeps the sample's mapping until the file is closed.
  unseen::CacheSample sample_quietly(OpenFile& file, Span span);
  void unmap(const OpenFile& file);
  [[nodiscard]] bool may_sample(const OpenFile& file) const;
  [[nodiscard]] State state_of(std::size_t family) const;

  Context& context_;
  Ledger* ledger_;
  bool is_unsettled_ = false;
  std::map<std::pair<std::size_t, Int>, OpenFile> files_;
  OpenFile* last_ = nullptr;
  // By all threads of the rank.
  static inline std::atomic<Int> opens_{0};
  // Of the latest samples, each with its file's serial.
  std::vector<std::pair<Int, std::shared_ptr<void>>> mappings_;
  Int last_sample_ = 0;
  Int last_sampled_phase_ = -1;
  Int last_reread_sample_ = 0;
  unseen::CacheSample kept_;
};

}  // namespace iotwin
