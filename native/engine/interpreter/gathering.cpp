// Accesses whose calls each carry several extents.
#include <cstring>

#include "interpreter/transfers.h"
#include "support/unseen.h"

namespace iotwin {
namespace {

// Announcing makes the ranks meet, so independent calls share an announcement. ROMIO searches a
// view from its start at every call, so a longer one would slow them.
constexpr Int kExtentsAnnounced = 4096;

Int divided_up(Int amount, Int each) { return amount == 0 ? 0 : (amount - 1) / each + 1; }

}  // namespace

void Transfers::run_gathered(const step::Transfer& step, const Access& access, Int gather) {
  const Int at_once =
      access.collective ? gather : std::max(kExtentsAnnounced / gather, Int{1}) * gather;
  const Int gap = step.pause ? context_.value.at_least(0, *step.pause, "'pause'") : 0;
  Int left = cursor_.transfers();
  Int furthest = 0;
  for (Int rounds = context_.peers(step.file.team).maximum(divided_up(left, at_once)); rounds > 0;
       --rounds) {
    const Int count = std::min(left, at_once);
    left -= count;
    take_extents(count);
    access.bytes.announce(extents_);
    for (Int done = 0; done < count; done += gather) {
      ExtentList list{&extents_[done], extents_.data() + done + std::min(gather, count - done)};
      for (const Extent* extent = list.first; extent != list.last; ++extent) {
        list.bytes += extent->size;
        if (extent->size > 0) furthest = extent->offset + extent->size;
      }
      call_gathered(access, list);
      if (gap > 0) pause(access, gap);
    }
    if (count == 0 && access.collective) pad(access, 1);
  }
  access.bytes.end_extents();

  // MPI-IO reports a read through a view as whole, even beyond the end of the file.
  if (access.writing || !data_.is_real) return;
  if (const Int size = unseen::file_size(access.file.location.path).value_or(furthest);
      size < furthest) {
    throw Failure("the file ends at offset " + std::to_string(size) + ", but the access at " +
                  std::to_string(furthest));
  }
}

void Transfers::take_extents(Int count) {
  extents_.resize(count);
  Int end = 0;
  for (Extent& extent : extents_) {
    extent = cursor_.next();
    if (extent.size == 0) continue;
    if (extent.offset < end) throw Failure("'gather' needs offsets that ascend without overlap");
    end = extent.offset + extent.size;
  }
}

void Transfers::call_gathered(const Access& access, const ExtentList& list) {
  if (list.bytes > access.largest_call) throw Failure("'gather' makes too large a call");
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
