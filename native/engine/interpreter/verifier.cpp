#include "interpreter/verifier.h"

#include <fcntl.h>

#include <cstring>

#include "support/unseen.h"

namespace iotwin {
namespace {

constexpr Int kReadBackSize = kMebibyte;

// Elements are numbered in rows as long as they may ever be, so that growth moves none.
Int row_start(Int row, Int limit) {
  constexpr Bits kEndlessRow = 2'147'483'647;
  constexpr Bits kPlaces = Bits{1} << 58U;
  return static_cast<Int>(row * (limit == kUnlimited ? kEndlessRow : limit) % kPlaces);
}

template <typename Visit>
void visit_rows(const Hyperslab& slab, const Dimensions& limit, Visit& visit, std::size_t axis,
                Int base) {
  const bool is_last = axis + 1 == limit.size();
  const bool is_packed = is_last && slab.stride[axis] == slab.block[axis];
  const Int length = slab.block[axis] * (is_packed ? slab.count[axis] : 1);
  for (Int number = 0; number < (is_packed ? 1 : slab.count[axis]); ++number) {
    const Int first = row_start(base, limit[axis]) + slab.start[axis] + number * slab.stride[axis];
    if (is_last) {
      visit(Extent{first * slab.type.size, length * slab.type.size});
      continue;
    }
    for (Int row = 0; row < length; ++row) visit_rows(slab, limit, visit, axis + 1, first + row);
  }
}

// Visits the stretches of a selection that are contiguous in a dataset of this limit, as byte
// extents, in the order in which they lie in memory.
template <typename Visit>
void visit_stretches(const Hyperslab& slab, const Dimensions& limit, Visit visit) {
  if (limit.size() != slab.count.size()) throw Failure("'" + slab.name + "' has other dimensions");
  if (limit.empty()) return visit(Extent{0, slab.type.size});
  if (!slab.has_points) return visit_rows(slab, limit, visit, 0, 0);
  for (auto coordinate = slab.points.begin(); coordinate != slab.points.end();) {
    Int place = 0;
    for (const Int extent : limit) place = row_start(place, extent) + *coordinate++;
    visit(Extent{place * slab.type.size, slab.type.size});
  }
}

std::string_view bare_name(std::string_view name) {
  return name.substr(std::min(name.find_first_not_of('/'), name.size()));
}

Content content_of(const Location& location, const Hyperslab& slab) {
  return {location.content.key ^ hash_text(bare_name(slab.name)), slab.noise};
}

}  // namespace

bool Verifier::is_ours(const OpenFile& file) const {
  const Origin origin = context_.plan.families[file.family].origin;
  return origin == Origin::kCreated || origin == Origin::kPrepared;
}

void Verifier::compare(Content content, Extent extent, const std::byte* data, bool allow_holes,
                       const std::string& dataset) {
  if (const auto at = payload_.mismatch(content, extent.offset, data, extent.size, allow_holes)) {
    const auto expected = *payload_.computed(content, extent.offset + *at, 1);
    throw Failure("verification failed at offset " + std::to_string(extent.offset + *at) +
                  (dataset.empty() ? "" : " of dataset '" + dataset + "'") + ": read byte " +
                  std::to_string(static_cast<int>(data[*at])) + " where " +
                  std::to_string(static_cast<int>(expected)) + " was written");
  }
  checked_ += extent.size;
}

void Verifier::compare(const Location& location, ArrayFile& file, const Hyperslab& slab,
                       const std::byte* data, bool allow_holes) {
  const Content content = content_of(location, slab);
  visit_stretches(slab, file.limit(slab), [&](Extent stretch) {
    compare(content, stretch, data, allow_holes, slab.name);
    data += stretch.size;
  });
}

void Verifier::check(const OpenFile& file, Extent extent, const std::byte* data) {
  if (!is_ours(file)) return;
  compare(file.location.content, extent, data, context_.plan.families[file.family].has_holes);
}

void Verifier::check(const OpenFile& file, const Hyperslab& slab, std::byte* data) {
  if (!is_ours(file)) return;
  // An element with the fill value passes as one that nobody wrote.
  if (const std::vector<std::byte> fill = file.arrays->fill(slab); !fill.empty()) {
    const std::byte* expected = contents(file, slab);
    for (Int at = 0, end = slab_bytes(slab); at < end; at += slab.type.size) {
      if (std::memcmp(data + at, fill.data(), fill.size()) != 0) continue;
      std::memcpy(data + at, expected + at, fill.size());
    }
  }
  compare(file.location, *file.arrays, slab, data, true);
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

void Verifier::remember(const OpenFile& file, const Hyperslab& slab) {
  if (context_.settings.verify) written_to(file).slabs.emplace_back(slab).collective = false;
}

const std::byte* Verifier::contents(const OpenFile& file, const Hyperslab& slab) {
  buffer_.reserve(slab_bytes(slab) + 1);
  std::byte* out = buffer_.data();
  const Content content = content_of(file.location, slab);
  visit_stretches(slab, file.arrays->limit(slab), [&](Extent stretch) {
    std::memcpy(out, payload_.computed(content, stretch.offset, stretch.size), stretch.size);
    out += stretch.size;
  });
  return buffer_.data();
}

void Verifier::forget_beyond(const OpenFile& file, const std::string& name,
                             const Dimensions& shape) {
  if (!context_.settings.verify) return;
  const auto is_cut = [&](const Hyperslab& slab) {
    if (bare_name(slab.name) != bare_name(name) || slab.count.size() != shape.size()) return false;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (slab_end(slab, axis) > shape[axis]) return true;
    }
    return false;
  };
  std::vector<Hyperslab>& slabs = written_to(file).slabs;
  slabs.erase(std::remove_if(slabs.begin(), slabs.end(), is_cut), slabs.end());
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
      compare(location.content, {offset, count}, buffer_.data(), may_be_gone);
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
