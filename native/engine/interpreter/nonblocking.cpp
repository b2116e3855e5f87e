// Calls that return before they have moved their data.
#include <cstring>

#include "interpreter/transfers.h"

namespace iotwin {

std::byte* Transfers::hold_buffer(Pending& pending, Int size) {
  const auto spare = spare_buffers_.lower_bound(size);
  auto buffer = spare == spare_buffers_.end() ? std::make_unique<Buffer>()
                                              : std::move(spare_buffers_.extract(spare).mapped());
  buffer->reserve(std::max(size, kPage));
  return pending.buffers.emplace_back(std::move(buffer))->data();
}

Pending& Transfers::pending_in(const Access& access) {
  OpenFile& file = access.file;
  if (!file.pending) {
    file.pending = std::make_shared<Pending>();
    file.complete = [this, &file] { complete(file); };
  }
  file.pending->has_writes |= access.writing;
  return *file.pending;
}

void Transfers::start(const Access& access, const ExtentList& list, bool in_view) {
  Pending& pending = pending_in(access);
  std::byte* const data = data_.is_real ? hold_buffer(pending, list.bytes) : nullptr;
  const Content content = access.file.location.content;
  if (data_.is_verified) {
    std::byte* packed = data;
    for (const Extent* extent = list.first; extent != list.last; packed += extent++->size) {
      if (!access.writing) {
        pending.reads.emplace_back(*extent, packed);
        continue;
      }
      std::memcpy(packed, data_.payload.computed(content, extent->offset, extent->size),
                  extent->size);
      data_.verifier.remember(access.file, *extent);
    }
  } else if (data != nullptr && access.writing) {
    std::memcpy(data, data_.payload.source(content.varied(mix(data_.next_key())), 0, list.bytes),
                list.bytes);
  }

  ByteFile& file = access.bytes;
  if (in_view && access.writing) {
    file.write_extents(list, data, access.collective);
  } else if (in_view) {
    file.read_extents(list, data, access.collective);
  } else if (access.writing) {
    file.write(list.first->offset, data, list.bytes, access.collective);
  } else {
    file.read(list.first->offset, data, list.bytes, access.collective);
  }
  pending.bytes += list.bytes;
  context_.recorder.count_call(access.layer, access.writing, access.collective, list.bytes);
}

void Transfers::complete(OpenFile& file) {
  const std::shared_ptr<Pending> pending = std::move(file.pending);
  context_.recorder.timed(pending->has_writes ? Action::kWrite : Action::kRead, State::kMeeting,
                          [&] {
                            if (const Int moved = file.bytes->complete(); moved < pending->bytes) {
                              throw Failure("non-blocking calls moved " + std::to_string(moved) +
                                            " of " + std::to_string(pending->bytes) +
                                            " bytes: the file ends, or the disk is full");
                            }
                            if (pending->has_view) end_view(file, pending->read_end);
                            for (const auto& [extent, data] : pending->reads)
                              data_.verifier.check(file, extent, data);
                          });
  for (auto& buffer : pending->buffers) {
    const Int size = buffer->size();
    spare_buffers_.emplace(size, std::move(buffer));
  }
}

}  // namespace iotwin
