#include "interpreter/open_files.h"

#include <algorithm>

namespace iotwin {
namespace {

Int expected_size(const Plan& plan, const Family& family, Int index) {
  if (!family.known_indices || !family.known_sizes) return 0;
  const auto row = plan.tables[*family.known_indices].find(index);
  return row ? plan.tables[*family.known_sizes].at(*row) : 0;
}

}  // namespace

State OpenFiles::state_of(std::size_t family) const {
  return context_.plan.families[family].api.is_collective ? State::kMeeting : State::kCalling;
}

OpenFile& OpenFiles::find(const FileRef& file) {
  const Int index = context_.focus(file);
  if (last_ == nullptr || last_->family != file.family || last_->index != index) {
    const auto found = files_.find({file.family, index});
    if (found == files_.end()) throw Failure("the file is not open on this rank");
    last_ = &found->second;
  }
  return *last_;
}

ByteFile& OpenFiles::bytes_of(OpenFile& file) {
  if (!file.bytes) throw Failure("the file holds arrays, not bytes");
  return *file.bytes;
}

ArrayFile& OpenFiles::arrays_of(OpenFile& file) {
  if (!file.arrays) throw Failure("the file holds bytes, not arrays");
  return *file.arrays;
}

void OpenFiles::run(const step::Open& step) {
  const Int index = context_.focus(step.file);
  const auto [entry, is_new] = files_.try_emplace({step.file.family, index});
  if (!is_new) throw Failure("the file is already open on this rank");
  OpenFile& file = entry->second;
  file.family = step.file.family;
  file.index = index;
  file.location = context_.locate(file.family, index);
  file.serial = ++opens_;
  last_ = &file;

  const Family& family = context_.plan.families[file.family];
  OpenOptions options{step.flags, std::nullopt};
  if (step.buffer) options.buffer = context_.value.at_least(0, *step.buffer, "'buffer'");
  // Each appender counts its offsets from 0, and would repeat the others' data.
  if (has(options, Flag::kAppend))
    file.location.content.key ^= mix(mix(context_.rank) + file.serial);
  const OpenRequest request{family,
                            file.location.path,
                            step.mode,
                            context_.peers(step.file.team),
                            expected_size(context_.plan, family, index),
                            options};
  context_.recorder.timed(Action::kOpen, state_of(file.family), [&] {
    if (family.api.has_arrays) {
      file.arrays = context_.storage.open_arrays(request);
    } else {
      file.bytes = context_.storage.open_bytes(request);
    }
    begin_watching(file, options);
  });
  ++context_.recorder.layer(family.api).opens;
  ++context_.recorder.row().opens;
}

void OpenFiles::close(OpenFile& file) {
  complete(file);
  if (!file.keeper || file.loan) settle(file);
  // A mapping would keep the file open beyond its close.
  unmap(file);
  if (!file.loan || --file.loan->holders == 0) {
    context_.recorder.timed(Action::kClose, state_of(file.family), [&] { any(file).close(); });
    file.is_closed = true;
    // Libraries of arrays write as they close.
    if (file.arrays) file.is_dirty = file.was_dirty;
    settle(file);
    end_watching(file);
  }
  last_ = nullptr;
  files_.erase({file.family, file.index});
}

std::vector<OpenFile*> OpenFiles::in_order() {
  std::vector<OpenFile*> remaining;
  remaining.reserve(files_.size());
  for (auto& entry : files_) remaining.push_back(&entry.second);
  std::sort(remaining.begin(), remaining.end(), [](const OpenFile* left, const OpenFile* right) {
    return left->serial < right->serial;
  });
  return remaining;
}

void OpenFiles::close_all() {
  for (OpenFile* file : in_order()) {
    context_.focus(static_cast<Int>(file->family), file->index);
    close(*file);
  }
}

std::vector<OpenFile> OpenFiles::lend(const std::vector<std::size_t>& families) {
  std::vector<OpenFile> lent;
  for (const std::size_t family : families) {
    const auto end = files_.lower_bound({family + 1, 0});
    for (auto entry = files_.lower_bound({family, 0}); entry != end; ++entry) {
      OpenFile& file = entry->second;
      if (!file.loan) {
        file.loan = std::make_shared<Loan>();
        bytes_of(file).share();
      }
      ++file.loan->holders;
      lent.push_back(file);
    }
  }
  return lent;
}

void OpenFiles::borrow(std::vector<OpenFile> files) {
  for (OpenFile& file : files) {
    // In a durable run each thread syncs what it wrote.
    if (ledger_ != nullptr) file.debt = std::make_shared<Debt>();
    file.is_dirty = false;
    file.reading_row = -1;
    files_[{file.family, file.index}] = std::move(file);
  }
}

void OpenFiles::run(const step::Sync& step) {
  OpenFile& file = find(step.file);
  const Api& api = context_.plan.families[file.family].api;
  complete(file);
  if (!api.has_buffers && step.level == SyncLevel::kLibrary) return;
  const Int began = now();
  context_.recorder.timed(Action::kSync, state_of(file.family),
                          [&] { any(file).sync(step.level); });
  ++context_.recorder.layer(api).syncs;
  if (step.level != SyncLevel::kLibrary || any(file).syncs_when_flushed()) note_sync(file, began);
}

void OpenFiles::run(const step::Seek& step) {
  OpenFile& file = find(step.file);
  const Int offset = context_.value.at_least(0, step.offset, "an offset");
  const auto turn = take_turn(file);
  context_.recorder.timed(Action::kMeta, State::kCalling, [&] { bytes_of(file).seek(offset); });
  file.position = {offset, offset};
  ++context_.recorder.layer(context_.plan.families[file.family].api).seeks;
}

void OpenFiles::run(const step::Truncate& step) {
  OpenFile& file = find(step.file);
  const Int size = context_.value.at_least(0, step.size, "a size");
  complete(file);
  settle(file);
  file.seen_size = 0;
  context_.recorder.timed(Action::kMeta, state_of(file.family),
                          [&] { bytes_of(file).truncate(size); });
  ++context_.recorder.row().metadata_calls;
}

void OpenFiles::run(const step::Meta& step) {
  const std::string to =
      step.to ? context_.locate(step.to->family, context_.focus(*step.to)).path : "";
  const Int index = context_.focus(step.file);
  const std::string& path = context_.locate(step.file.family, index).path;
  context_.recorder.timed(Action::kMeta, State::kCalling,
                          [&] { context_.storage.call(step.call, path, to); });
  if (step.call == MetaCall::kEvict) note_sync_by_path(step.file.family, index, path);
  ++context_.recorder.row().metadata_calls;
}

}  // namespace iotwin
