#include "backends/null.h"

#include <array>
#include <limits>

namespace iotwin {
namespace {

template <typename Enum, std::size_t kCount>
const char* name_of(Enum value, const std::array<const char*, kCount>& names) {
  return names.at(static_cast<std::size_t>(value));
}

template <typename Kind>
class NullFile : public Kind {
 public:
  NullFile(const OpenRequest& request, std::ostream* listing)
      : path_(request.path), listing_(listing) {
    list("open", [&](JsonObject& event) {
      event.text("api", request.family.api.name)
          .text("mode", name_of(request.mode, std::array{"read", "write", "update"}));
      for (const Flag flag : request.options.flags.value_or(std::vector<Flag>())) {
        event.flag(name_of(flag, kFlagNames), true);
      }
      if (request.options.buffer) event.number("buffer", *request.options.buffer);
    });
  }

  void sync(SyncLevel level) override {
    list("sync", [&](JsonObject& event) {
      event.text("to", name_of(level, std::array{"library", "data", "storage"}));
    });
  }

  void close() override {
    list("close", [](JsonObject& /*event*/) {});
  }

 protected:
  template <typename Describe>
  void list(const char* operation, Describe describe) const {
    if (listing_ == nullptr) return;
    JsonObject event;
    describe(event.text("operation", operation).text("path", path_));
    *listing_ << event.line();
  }

 private:
  std::string path_;
  std::ostream* listing_;
};

class NullBytes final : public NullFile<ByteFile> {
 public:
  NullBytes(const OpenRequest& request, std::ostream* listing)
      : NullFile(request, listing),
        size_(request.expected_size),
        is_stream_(request.family.api.is_stream) {}

  Int write(Int offset, const std::byte* /*data*/, Int size, bool collective) override {
    return transfer("write", offset, size, collective);
  }

  Int read(Int offset, std::byte* /*data*/, Int size, bool collective) override {
    return transfer("read", offset, size, collective);
  }

  Int read_short(Int offset, std::byte* /*data*/, Int size, bool collective) override {
    return transfer("read", offset, std::clamp(size_ - offset, Int{0}, size), collective, size);
  }

  void set_nonblocking(bool nonblocking) override { nonblocking_ = nonblocking; }

  Int complete() override {
    list("complete", [](JsonObject& /*event*/) {});
    return std::numeric_limits<Int>::max();
  }

  void announce(const std::vector<Extent>& /*coming*/) override {}
  void end_extents() override {}

  Int write_extents(const ExtentList& extents, const std::byte* /*data*/,
                    bool collective) override {
    return transfer("write", extents, collective);
  }

  Int read_extents(const ExtentList& extents, std::byte* /*data*/, bool collective) override {
    return transfer("read", extents, collective);
  }

  void seek(Int offset) override {
    list("seek", [&](JsonObject& event) { event.number("offset", offset); });
    position_ = offset;
  }

  void truncate(Int size) override {
    list("truncate", [&](JsonObject& event) { event.number("size", size); });
  }

  Int size() override { return size_; }
  [[nodiscard]] bool must_seek(Int offset) const override {
    return is_stream_ && offset != position_;
  }

 private:
  Int transfer(const char* operation, Int offset, Int size, bool collective, Int asked = 0) {
    list(operation, [&](JsonObject& event) {
      event.number("offset", offset).number("bytes", size);
      if (nonblocking_) event.flag("nonblocking", true);
      if (asked > size) event.number("asked", asked);
      if (collective) event.flag("collective", true);
    });
    position_ = offset + size;
    return size;
  }

  Int transfer(const char* operation, const ExtentList& extents, bool collective) {
    list(operation, [&](JsonObject& event) {
      std::vector<Int> offsets;
      std::vector<Int> sizes;
      for (const Extent* extent = extents.first; extent != extents.last; ++extent) {
        offsets.push_back(extent->offset);
        sizes.push_back(extent->size);
      }
      event.number("offset", offsets.empty() ? 0 : offsets[0]).number("bytes", extents.bytes);
      event.numbers("offsets", offsets).numbers("sizes", sizes);
      if (nonblocking_) event.flag("nonblocking", true);
      if (collective) event.flag("collective", true);
    });
    return extents.bytes;
  }

  Int size_;
  bool is_stream_;
  bool nonblocking_ = false;
  Int position_ = 0;
};

class NullArrays final : public NullFile<ArrayFile> {
 public:
  using NullFile::NullFile;

  void define(const Definition& definition) override {
    list("define", [&](JsonObject& event) {
      event.text("name", definition.name);
      if (definition.attribute) event.text("attribute", *definition.attribute);
      if (definition.shape) event.numbers("shape", *definition.shape);
      if (!definition.limit.empty()) event.numbers("limit", definition.limit);
      const Storing& storing = definition.storing;
      if (storing.deflate) event.number("deflate", static_cast<Int>(*storing.deflate));
      if (storing.shuffle) event.flag("shuffle", true);
      if (storing.fletcher32) event.flag("fletcher32", true);
      if (storing.fill) event.number("fill", *storing.fill);
      if (storing.fill_time != FillTime::kNever) {
        event.text("fill_time", storing.fill_time == FillTime::kIfSet ? "if_set" : "allocation");
      }
      if (storing.allocation != Allocation::kEarly) {
        event.text("allocate", storing.allocation == Allocation::kLate ? "late" : "incremental");
      }
    });
  }

  bool extend(const std::string& name, const Dimensions& shape) override {
    list("extend", [&](JsonObject& event) { event.text("name", name).numbers("shape", shape); });
    return false;
  }

  void release(const std::string& name) override {
    list("release", [&](JsonObject& event) { event.text("name", name); });
  }

  Dimensions limit(const Hyperslab& slab) override { return slab.count; }
  void write(const Hyperslab& slab, const std::byte* /*data*/) override { transfer("write", slab); }
  void read(const Hyperslab& slab, std::byte* /*data*/) override { transfer("read", slab); }

 private:
  void transfer(const char* operation, const Hyperslab& slab) const {
    list(operation, [&](JsonObject& event) {
      event.text("name", slab.name).numbers("start", slab.start).numbers("count", slab.count);
      event.numbers("stride", slab.stride).numbers("block", slab.block);
      if (slab.has_points) event.number("points", point_count(slab));
      event.number("bytes", slab_bytes(slab));
      if (slab.collective) event.flag("collective", true);
    });
  }
};

}  // namespace

std::unique_ptr<ByteFile> NullStorage::open_bytes(const OpenRequest& request) {
  return std::make_unique<NullBytes>(request, listing_);
}

std::unique_ptr<ArrayFile> NullStorage::open_arrays(const OpenRequest& request) {
  return std::make_unique<NullArrays>(request, listing_);
}

void NullStorage::call(MetaCall call, const std::string& path, const std::string& to) {
  JsonObject event;
  event.text("operation", name_of(call, kMetaCallNames)).text("path", path);
  note(to.empty() ? event : event.text("to", to));
}

void NullStorage::note(const JsonObject& event) {
  if (listing_ != nullptr) *listing_ << event.line();
}

}  // namespace iotwin
