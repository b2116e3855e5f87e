#include "interpreter/verifier.h"

#include <fcntl.h>

#include <cstring>

#include "support/unseen.h"

namespace iotwin {
namespace {

constexpr Int kReadBackSize = kMebibyte;

// Visits the stretches of a hyperslab that are contiguous in a dataset of this shape, as byte
// extents, in the order in which they lie in memory.
template <typename Visit>
void visit_stretches(const Hyperslab& slab, const Dimensions& shape, Visit& visit,
                     std::size_t axis = 0, Int base = 0) {
  if (shape.size() != slab.count.size()) throw Failure("'" + slab.name + "' has other dimensions");
  if (shape.empty()) return visit(Extent{0, slab.type.size});
  const bool is_last = axis + 1 == shape.size();
  const bool is_packed = is_last && slab.stride[axis] == slab.block[axis];
  const Int length = slab.block[axis] * (is_packed ? slab.count[axis] : 1);
  for (Int number = 0; number < (is_packed ? 1 : slab.count[axis]); ++number) {
    const Int first = base * shape[axis] + slab.start[axis] + number * slab.stride[axis];
    if (is_last) {
      visit(Extent{first * slab.type.size, length * slab.type.size});
      continue;
    }
    for (Int row = 0; row < length; ++row)
      visit_stretches(slab, shape, visit, axis + 1, first + row);
  }
}

Bits dataset_key(const Location& location, const Hyperslab& slab) {
  const std::size_t first = std::min(slab.name.find_first_not_of('/'), slab.name.size());
  return location.key ^ hash_text(std::string_view(slab.name).substr(first));
}

}  // namespace

bool Verifier::is_ours(const OpenFile& file) const {
  const Origin origin = context_.plan.families[file.family].origin;
  return origin == Origin::kCreated || origin == Origin::kPrepared;
}

void Verifier::compare(Bits key, Extent extent, const std::byte* data, bool allow_holes,
                       const std::string& dataset) {
  if (const auto at = payload_.mismatch(key, extent.offset, data, extent.size, allow_holes)) {
    const auto expected = *payload_.computed(key, extent.offset + *at, 1);
    throw Failure("verification failed at offset " + std::to_string(extent.offset + *at) +
                  (dataset.empty() ? "" : " of dataset '" + dataset + "'") + ": read byte " +
                  std::to_string(static_cast<int>(data[*at])) + " where " +
                  std::to_string(static_cast<int>(expected)) + " was written");
  }
  checked_ += extent.size;
}

void Verifier::compare(const Location& location, ArrayFile& file, const Hyperslab& slab,
                       const std::byte* data, bool allow_holes) {
  auto visit = [&](Extent stretch) {
    compare(dataset_key(location, slab), stretch, data, allow_holes, slab.name);
    data += stretch.size;
  };
  visit_stretches(slab, file.shape(slab), visit);
}

void Verifier::check(const OpenFile& file, Extent extent, const std::byte* data) {
  if (!is_ours(file)) return;
  compare(file.location.key, extent, data, context_.plan.families[file.family].has_holes);
}

void Verifier::check(const OpenFile& file, const Hyperslab& slab, const std::byte* data) {
  if (is_ours(file)) compare(file.location, *file.arrays, slab, data, true);
}

Verifier::Written& Verifier::written_to(const OpenFile& file) {
  Written& written = written_[{file.family, file.index}];
  // A file that is opened again may have been unlinked, and what it held with it.
  if (written.serial != file.serial && context_.plan.families[file.family].is_unlinked)
    written = {};
  written.serial = file.serial;
  return written;
}

void Verifier::remember(const OpenFile& file, Extent extent) {
  if (!context_.settings.verify) return;
  std::vector<Extent>& extents = written_to(file).extents;
  if (!extents.empty() && extents.back().offset + extents.back().size == extent.offset) {
    extents.back().size += extent.size;
  } else if (extent.size > 0) {
    extents.push_back(extent);
  }
}

const std::byte* Verifier::remember(const OpenFile& file, const Hyperslab& slab) {
  if (context_.settings.verify) written_to(file).slabs.emplace_back(slab).collective = false;
  buffer_.reserve(slab_bytes(slab) + 1);
  std::byte* out = buffer_.data();
  auto visit = [&](Extent stretch) {
    const Bits key = dataset_key(file.location, slab);
    std::memcpy(out, payload_.computed(key, stretch.offset, stretch.size), stretch.size);
    out += stretch.size;
  };
  visit_stretches(slab, file.arrays->shape(slab), visit);
  return buffer_.data();
}

void Verifier::read_back() {
  Activity& activity = context_.recorder.activity();
  activity.site.set(-1);
  activity.state.set(static_cast<Int>(State::kCalling));
  for (const auto& [file, written] : written_) {
    context_.focus(static_cast<Int>(file.first), file.second);
    const Family& family = context_.plan.families[file.first];
    const Location location = context_.locate(file.first, file.second);
    if (family.is_unlinked && !unseen::file_size(location.path)) continue;
    read_back_bytes(location, written, family.is_unlinked);
    if (!written.slabs.empty()) read_back_arrays(family, location, written);
  }
}

void Verifier::read_back_bytes(const Location& location, const Written& written, bool may_be_gone) {
  const unseen::File file(location.path, O_RDONLY);
  file.require_open();
  file.evict();
  buffer_.reserve(kReadBackSize);
  for (const Extent& extent : written.extents) {
    for (Int done = 0; done < extent.size; done += kReadBackSize) {
      const Int offset = extent.offset + done;
      const Int wanted = std::min(kReadBackSize, extent.size - done);
      const Int count = file.read_at(offset, buffer_.data(), wanted);
      if (count < wanted && !may_be_gone) {
        throw Failure("verification failed at offset " + std::to_string(offset + count) +
                      ": the file ends there");
      }
      compare(location.key, {offset, count}, buffer_.data(), may_be_gone);
      context_.recorder.activity().beats.add(1);
    }
  }
}

void Verifier::read_back_arrays(const Family& family, const Location& location,
                                const Written& written) {
  Group alone;
  const auto file = context_.storage.open_arrays({family, location.path, Mode::kRead, alone, 0});
  for (const Hyperslab& slab : written.slabs) {
    buffer_.reserve(slab_bytes(slab) + 1);
    file->read(slab, buffer_.data());
    compare(location, *file, slab, buffer_.data(), false);
    context_.recorder.activity().beats.add(1);
  }
  file->close();
}

}  // namespace iotwin
