// Accesses whose calls each carry several extents.
#include <cstring>

#include "interpreter/transfers.h"

namespace iotwin {
namespace {

// Announcing makes the ranks meet, so independent calls share an announcement. ROMIO searches a
// view from its start at every call, so a longer one would slow them.
constexpr Int kExtentsAnnounced = 4096;

Int divided_up(Int amount, Int each) { return amount == 0 ? 0 : (amount - 1) / each + 1; }

}  // namespace

void Transfers::run_gathered(const step::Transfer& step, const Access& access, Int gather) {
  Int left = cursor_.transfers();
  Int at_once = access.collective ? gather : std::max(kExtentsAnnounced / gather, Int{1}) * gather;
  Group& peers = context_.peers(step.file.team);
  Int rounds = peers.maximum(divided_up(left, at_once));
  // A view cannot change while calls are under way, so non-blocking ones all share one.
  const Int calls_together = access.collective ? (access.nonblocking ? rounds : 1) : 0;
  if (access.nonblocking) {
    at_once = left;
    rounds = 1;
  }
  const Int gap = step.pause ? context_.value.at_least(0, *step.pause, "'pause'") : 0;
  for (extents_end_ = 0; rounds > 0; --rounds) {
    const Int count = std::min(left, at_once);
    left -= count;
    extents_.clear();
    take_extents(count);
    access.bytes.announce(extents_);
    for (Int done = 0; done < count; done += gather) {
      call_through_view(access, &extents_[done], &extents_[done] + std::min(gather, count - done));
      if (gap > 0) pause(access, gap);
    }
    pad(access, calls_together - divided_up(count, gather));
  }
  leave_view(access);
}

void Transfers::run_in_one_call(const step::Transfer& step, const Access& access) {
  extents_.clear();
  extents_end_ = 0;
  collect(step, access.file, 0);
  if (extents_end_ > 0) {
    const Int first = extents_.front().offset;
    if (!access.writing) files_.sample_cache(access.file, first, first, extents_end_ - first);
    context_.recorder.note_data_in(access.file.family, access.file.index);
  }
  access.bytes.announce(extents_);
  call_through_view(access, extents_.data(), extents_.data() + extents_.size());
  leave_view(access);
}

void Transfers::collect(const step::Transfer& step, OpenFile& file, std::size_t depth) {
  if (depth == step.loops->size()) {
    lay_out(step, file);
    return take_extents(cursor_.transfers());
  }
  const auto& [slot, term] = (*step.loops)[depth];
  const Int count = context_.value.at_least(0, term, "a loop's count");
  for (Int index = 0; index < count; ++index) {
    context_.value.slot(slot) = index;
    collect(step, file, depth + 1);
  }
}

void Transfers::take_extents(Int count) {
  for (; count > 0; --count) {
    const Extent extent = extents_.emplace_back(cursor_.next());
    if (extent.size == 0) continue;
    if (extent.offset < extents_end_)
      throw Failure("'gather' needs offsets that ascend without overlap");
    extents_end_ = extent.offset + extent.size;
  }
}

void Transfers::call_through_view(const Access& access, const Extent* first, const Extent* last) {
  ExtentList list{first, last};
  for (const Extent* extent = first; extent != last; ++extent) list.bytes += extent->size;
  if (list.bytes > access.largest_call) throw Failure("'gather' makes too large a call");
  Span span;
  if (first != last) span = {first->offset, last[-1].offset + last[-1].size};
  if (span.end - span.start != list.bytes) span.shape = mix(mix(span.start) + span.end) | 1U;
  const bool is_independent = !access.collective && !access.nonblocking;
  const auto claim = files_.claim(access.file, span, list.bytes, access.writing, is_independent);
  if (access.nonblocking) return start(access, list, true);
  call_gathered(access, list);
}

void Transfers::leave_view(const Access& access) {
  const Int read_end = access.writing ? 0 : extents_end_;
  if (!access.nonblocking) return end_view(access.file, read_end);
  Pending& pending = pending_in(access);
  pending.has_view = true;
  pending.read_end = read_end;
}

void Transfers::end_view(OpenFile& file, Int read_end) const {
  file.bytes->end_extents();
  // MPI-IO reports a read through a view as whole, even beyond the end of the file.
  if (!data_.is_real || read_end <= file.seen_size) return;
  file.seen_size = file.bytes->size();
  if (file.seen_size < read_end) {
    throw Failure("the file ends at offset " + std::to_string(file.seen_size) +
                  ", but the access at " + std::to_string(read_end));
  }
}

void Transfers::call_gathered(const Access& access, const ExtentList& list) {
  const auto for_each_packed = [&](auto visit) {
    std::byte* packed = data_.incoming.data();
    for (const Extent* extent = list.first; extent != list.last; ++extent) {
      if (extent->size > 0) visit(*extent, packed);
      packed += extent->size;
    }
  };
  const Content content = access.file.location.content;
  if (data_.is_real && (data_.is_verified || !access.writing)) data_.incoming.reserve(list.bytes);
  const std::byte* source = data_.incoming.data();
  if (access.writing && data_.is_verified) {
    for_each_packed([&](Extent extent, std::byte* packed) {
      std::memcpy(packed, data_.payload.computed(content, extent.offset, extent.size), extent.size);
      data_.verifier.remember(access.file, extent);
    });
  } else if (access.writing && data_.is_real) {
    source = data_.payload.source(content.varied(mix(data_.next_key())), 0, list.bytes);
  }

  const Int moved = context_.recorder.sampled(access.writing, [&] {
    return access.writing
               ? access.bytes.write_extents(list, source, access.collective)
               : access.bytes.read_extents(list, data_.incoming.data(), access.collective);
  });
  if (moved < list.bytes) {
    throw Failure("a call at offset " + std::to_string(list.first->offset) + " moved " +
                  std::to_string(moved) + " of " + std::to_string(list.bytes) + " bytes" +
                  (access.writing ? " (is the disk full?)" : ": the file ends there"));
  }
  context_.recorder.count_call(access.layer, access.writing, access.collective, moved);
  if (!access.writing && data_.is_verified) {
    for_each_packed([&](Extent extent, const std::byte* packed) {
      data_.verifier.check(access.file, extent, packed);
    });
  }
}

}  // namespace iotwin
