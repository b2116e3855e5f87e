// What the page cache does for a rank's files: seen in every run, and prevented in a durable one.
#include <fcntl.h>

#include <algorithm>
#include <unordered_map>

#include "interpreter/open_files.h"

namespace iotwin {
namespace {

constexpr Int kTimeBetweenCacheSamples = 20 * kMillisecond;
// The kernel evicts only whole folios, which may be this large.
constexpr Int kLargestFolio = 2 * kMebibyte;
constexpr std::size_t kMostDebts = 16384;
constexpr std::size_t kMostMappings = 256;

bool begins_pass(OpenFile& file, Bits place, const Row& row) {
  const std::pair reading_in(row.phase, row.instance);
  const bool is_new_row = std::exchange(file.last_read_in, reading_in) != reading_in;
  if (file.first_place) return is_new_row && place == *file.first_place;
  file.first_place = place;
  return true;
}

int descriptor(OpenFile& file) {
  return file.keeper ? file.keeper->descriptor() : any(file).descriptor();
}

unseen::CacheSample sample(OpenFile& file, Span span) {
  int found = descriptor(file);
  if (found < 0) found = unseen::descriptor_of(file.location.path);
  return unseen::sample_page_cache(found, span.start, span.end - span.start);
}

// Unlike the library's own sync, this needs no other rank.
void write_out(OpenFile& file) {
  if (!file.is_closed && !any(file).syncs_when_flushed()) any(file).sync(SyncLevel::kLibrary);
  unseen::sync(descriptor(file), file.location.path);
}

// Returns what stayed in the cache of the part that is `needed`.
unseen::CacheSample evict(OpenFile& file, Span span, Span needed) {
  unseen::evict(descriptor(file), span.start, span.end, kPage);
  if (auto left = sample(file, needed); left.cached == 0) return left;
  unseen::evict(descriptor(file), span.start, span.end, kLargestFolio);
  return sample(file, needed);
}

// Of files that were closed without a sync, which may follow through another open or by their path.
// A debt that is forgotten stays unpaid, which errs towards a caution.
struct {
  std::mutex mutex;
  std::unordered_map<Bits, std::shared_ptr<Debt>> by_file;
} closed;

std::shared_ptr<Debt> take_debt(Bits key) {
  const std::scoped_lock lock(closed.mutex);
  auto found = closed.by_file.extract(key);
  return found ? std::move(found.mapped()) : std::make_shared<Debt>();
}

}  // namespace

void OpenFiles::begin_watching(OpenFile& file, const OpenOptions& options) {
  file.key = hash_text(file.location.path);
  file.debt = take_debt(file.key);
  file.appends = has(options, Flag::kAppend);
  file.writes_through = context_.plan.families[file.family].direct || has(options, Flag::kSync) ||
                        has(options, Flag::kDataSync);
  if (ledger_ == nullptr || any(file).descriptor() >= 0) return;
  // It follows the file through renames and unlinks, and outlasts what the library writes at close.
  file.keeper = std::make_shared<unseen::File>(file.location.path, O_RDONLY);
  if (file.keeper->is_open()) return;
  const int held = unseen::descriptor_of(file.location.path + " (deleted)");
  file.keeper = std::make_shared<unseen::File>("/proc/self/fd/" + std::to_string(held), O_RDONLY);
  if (!file.keeper->is_open()) throw Failure("--durable cannot reach the file under its name");
}

void OpenFiles::end_watching(const OpenFile& file) {
  if (file.debt->bytes == 0) return;
  const std::scoped_lock lock(closed.mutex);
  if (closed.by_file.size() == kMostDebts) closed.by_file.clear();
  closed.by_file[file.key] = file.debt;
}

void OpenFiles::note_write(OpenFile& file, Int bytes) {
  file.is_dirty = file.was_dirty = is_unsettled_ = ledger_ != nullptr;
  if (file.writes_through) return;
  const Int phase = context_.recorder.row().phase;
  if (file.debt->phase != phase) {
    file.debt->phase = phase;
    file.debt->bytes = 0;
  }
  file.debt->bytes += bytes;
  context_.recorder.tally(Tally::kUnsynced, bytes);
}

// A sync in a later phase does nothing for the figure of the one that wrote.
void OpenFiles::repay(Debt& debt) const {
  const Int bytes = debt.bytes.exchange(0);
  if (debt.phase == context_.recorder.row().phase)
    context_.recorder.tally(Tally::kUnsynced, -bytes);
}

void OpenFiles::note_sync(OpenFile& file, Int began) {
  repay(*file.debt);
  file.is_dirty = false;
  if (ledger_ != nullptr) ledger_->note_sync(file.key, began);
}

void OpenFiles::note_sync_by_path(std::size_t family, Int index, const std::string& path) {
  const auto open = files_.find({family, index});
  repay(*(open == files_.end() ? take_debt(hash_text(path)) : open->second.debt));
}

void OpenFiles::settle(OpenFile& file) {
  if (!file.is_dirty) return;
  context_.focus(static_cast<Int>(file.family), file.index);
  const auto turn = take_turn(file);
  const Int began = now();
  context_.recorder.timed(Action::kSync, State::kCalling, [&] { write_out(file); });
  note_sync(file, began);
}

void OpenFiles::settle_each() {
  is_unsettled_ = false;
  // In the order of their opening, since completing may need the other ranks.
  for (OpenFile* file : in_order()) {
    complete(*file);
    settle(*file);
  }
}

Ledger::Claim OpenFiles::enter(OpenFile& file, Ledger::Call call, Int bytes) {
  is_unsettled_ = true;
  if (bytes == 0 || context_.plan.families[file.family].direct) return {};
  Recorder& recorder = context_.recorder;
  const Int serial = recorder.row_serial();
  call.starts_afresh = !call.writing && std::exchange(file.reading_row, serial) != serial;
  // Where an append lands is not known, but it overwrites nothing.
  if (call.writing && file.appends) call.span = {0, Ledger::kWholeFile.end, mix(now())};
  const auto remedy = [&](bool must_sync, Span stale) {
    const Int began = now();
    if (must_sync) write_out(file);
    if (stale.end == stale.start) return;
    const bool is_stream = context_.plan.families[file.family].api.is_stream;
    if (is_stream) any(file).sync(SyncLevel::kLibrary);
    // Other ranks may be filling the cache with the rest of the file.
    const bool is_whole = stale.end == Ledger::kWholeFile.end;
    const Span needed = is_whole && call.span.shape == 0 ? call.span : stale;
    unseen::CacheSample left = evict(file, stale, needed);
    if (left.cached > 0 && !must_sync) {
      write_out(file);
      left = evict(file, stale, needed);
    } else if (call.starts_afresh && !must_sync && !is_stream) {
      recorder.overlook(Action::kRead, now() - began);
    }
    recorder.row().sampled_pages += left.pages;
    recorder.row().cached_pages += left.cached;
  };
  bool is_shared = false;
  Ledger::Claim claim = ledger_->claim(file.key, call, std::cref(remedy), is_shared);
  if (is_shared && !call.writing) recorder.tally(Tally::kReread, bytes);
  return claim;
}

bool OpenFiles::may_sample(const OpenFile& file) const {
  return ledger_ == nullptr && context_.storage.is_real() &&
         !context_.plan.families[file.family].direct;
}

unseen::CacheSample OpenFiles::sample_quietly(OpenFile& file, Span span) {
  unseen::CacheSample found = sample(file, span);
  if (mappings_.size() == kMostMappings) mappings_.erase(mappings_.begin());
  mappings_.emplace_back(file.serial, std::move(found.mapping));
  return found;
}

void OpenFiles::unmap(const OpenFile& file) {
  const auto is_its = [&](const auto& held) { return held.first == file.serial; };
  if (std::none_of(mappings_.begin(), mappings_.end(), is_its)) return;
  context_.recorder.probe({}, [&] {
    mappings_.erase(std::remove_if(mappings_.begin(), mappings_.end(), is_its), mappings_.end());
  });
}

void OpenFiles::sample_cache(OpenFile& file, Bits place, Int start, Int length) {
  Row& row = context_.recorder.row();
  if (length == 0 || !begins_pass(file, place, row) || !may_sample(file)) return;
  const Int time = now();
  if (time - last_sample_ < kTimeBetweenCacheSamples && row.phase == last_sampled_phase_) return;
  last_sample_ = time;
  last_sampled_phase_ = row.phase;
  context_.recorder.probe(Action::kRead, [&] {
    const auto found =
        sample_quietly(file, {start, start + std::min(length, Ledger::kWholeFile.end - start)});
    row.sampled_pages += found.pages;
    row.cached_pages += found.cached;
  });
}

void OpenFiles::note_read(OpenFile& file, Span span, Int bytes) {
  if (bytes == 0 || !may_sample(file)) return;
  const Int serial = context_.recorder.row_serial();
  if (std::exchange(file.reading_row, serial) != serial) {
    file.read_bounds = span;
    file.fresh_bytes = 0;
  }
  Span& bounds = file.read_bounds;
  bounds = {std::min(bounds.start, span.start), std::max(bounds.end, span.end)};
  // Bytes beyond what the bounds hold were read before.
  const Int fresh = std::min(bytes, bounds.end - bounds.start - file.fresh_bytes);
  file.fresh_bytes += fresh;
  if (fresh == bytes) return;
  if (const Int time = now(); time - last_reread_sample_ >= kTimeBetweenCacheSamples) {
    last_reread_sample_ = time;
    context_.recorder.probe({}, [&] { kept_ = sample_quietly(file, bounds); });
  }
  if (kept_.cached > 0)
    context_.recorder.tally(Tally::kReread, (bytes - fresh) * kept_.cached / kept_.pages);
}

}  // namespace iotwin
