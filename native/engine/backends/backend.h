#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "parallel/group.h"
#include "plan/plan.h"
#include "support/json.h"

// Back ends translate calls. They never choose offsets, ranks or timing, and their destructors make
// no collective call, since a failing rank must not wait for its peers.
namespace iotwin {

struct OpenRequest {
  const Family& family;
  const std::string& path;
  Mode mode;
  Group& group;
  // Where the Plan expects the file to end; only the null back end needs it.
  Int expected_size;
  OpenOptions options = {};
};

class File {
 public:
  File() = default;
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  virtual ~File() = default;

  virtual void sync(SyncLevel level) = 0;
  // Whether a sync of any level reaches storage. Such a library holds no data back, and its syncs
  // need all ranks that opened the file.
  [[nodiscard]] virtual bool syncs_when_flushed() const { return false; }
  virtual void close() = 0;
  // The file's descriptor, or -1 if a library keeps it.
  [[nodiscard]] virtual int descriptor() const { return -1; }
};

// How a series of calls ended: how many moved all their bytes, and what the next one moved.
struct Series {
  Int whole = 0;
  Int last = 0;
};

template <typename Call>
Series call_while_whole(Int size, Int count, Call call) {
  Series series;
  while (series.whole < count && (series.last = call(series.whole * size)) == size) ++series.whole;
  return series;
}

// What one call moves, packed in memory. The extents ascend without overlap.
struct ExtentList {
  const Extent* first = nullptr;
  const Extent* last = nullptr;
  Int bytes = 0;
};

class ByteFile : public File {
 public:
  // Each makes one call and returns the bytes that it moved.
  virtual Int write(Int offset, const std::byte* data, Int size, bool collective) = 0;
  virtual Int read(Int offset, std::byte* data, Int size, bool collective) = 0;
  // A read that may meet the end of the file.
  virtual Int read_short(Int offset, std::byte* data, Int size, bool collective) {
    return read(offset, data, size, collective);
  }
  // Independent calls of one size at adjacent offsets. Reads all go to the start of `data`.
  virtual Series write_series(Int offset, const std::byte* data, Int size, Int count) {
    return call_while_whole(size, count,
                            [&](Int at) { return write(offset + at, data + at, size, false); });
  }
  virtual Series read_series(Int offset, std::byte* data, Int size, Int count) {
    return call_while_whole(size, count,
                            [&](Int at) { return read(offset + at, data, size, false); });
  }

  // For back ends with the ability `extents`. All ranks that opened the file announce together the
  // extents of their next calls, which then take them in order, and end the access together.
  virtual void announce(const std::vector<Extent>& /*coming*/) { refuse_extents(); }
  virtual void end_extents() { refuse_extents(); }
  virtual Int write_extents(const ExtentList& /*list*/, const std::byte* /*data*/,
                            bool /*collective*/) {
    refuse_extents();
  }
  virtual Int read_extents(const ExtentList& /*list*/, std::byte* /*data*/, bool /*collective*/) {
    refuse_extents();
  }

  // From here on several threads use the file; at the same time, unless it is a stream.
  virtual void share() {}
  // For back ends with the ability `nonblocking`. While it is set, calls only begin, and their
  // memory must stay until `complete`, which waits for them all and returns the bytes moved.
  virtual void set_nonblocking(bool /*nonblocking*/) {
    throw Failure("this back end has only blocking calls");
  }
  virtual Int complete() { return 0; }

  virtual void seek(Int offset) = 0;
  virtual Int size() = 0;
  virtual void truncate(Int size) = 0;
  // Whether a transfer here must be preceded by a seek.
  [[nodiscard]] virtual bool must_seek(Int /*offset*/) const { return false; }

 private:
  [[noreturn]] static void refuse_extents() {
    throw Failure("this back end cannot move several extents in one call");
  }
};

using Dimensions = std::vector<Int>;

struct Definition {
  std::string name;
  std::optional<std::string> attribute;
  ElementType type;
  // None for a group.
  std::optional<Dimensions> shape;
  Dimensions chunks;
  // The largest shape, or empty if the shape is fixed.
  Dimensions limit;
  Storing storing;
};

struct Hyperslab {
  std::string name;
  ElementType type;
  Dimensions start;
  Dimensions count;
  Dimensions stride;
  Dimensions block;
  bool collective = false;
  // Whether the step may give blocks of several elements. All ranks agree on it.
  bool has_blocks = false;
  // Whether only some of its elements move: those whose coordinates follow each other in `points`.
  bool has_points = false;
  Dimensions points;
  Noise noise;
};

inline Int point_count(const Hyperslab& slab) {
  return slab.points.empty() ? 0 : static_cast<Int>(slab.points.size() / slab.count.size());
}

inline Int slab_bytes(const Hyperslab& slab) {
  Int bytes = slab.type.size;
  if (slab.has_points) return bytes * point_count(slab);
  for (std::size_t axis = 0; axis < slab.count.size(); ++axis) {
    bytes = checked_multiply(bytes, checked_multiply(slab.count[axis], slab.block[axis]));
  }
  return bytes;
}

inline Int slab_end(const Hyperslab& slab, std::size_t axis) {
  const Int last = checked_multiply(slab.count[axis] - 1, slab.stride[axis]);
  return checked_add(checked_add(slab.start[axis], last), slab.block[axis]);
}

// The libraries' own complaints about a selection name neither the axis nor the sizes.
inline void check_selection(const Hyperslab& slab, const Dimensions& shape) {
  if (shape.size() != slab.count.size()) {
    throw Failure("'" + slab.name + "' has " + std::to_string(shape.size()) +
                  " dimensions, but the access gives " + std::to_string(slab.count.size()));
  }
  if (slab_bytes(slab) == 0) return;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Int end = slab_end(slab, axis);
    if (end > shape[axis]) {
      throw Failure("the access ends at " + std::to_string(end) + " along axis " +
                    std::to_string(axis) + " of '" + slab.name + "', whose extent is " +
                    std::to_string(shape[axis]));
    }
  }
}

class ArrayFile : public File {
 public:
  virtual void define(const Definition& definition) = 0;
  // Collective: follows each run of definitions, before any other call.
  virtual void end_definitions() {}
  // Collective. Says whether the dataset lost elements.
  virtual bool extend(const std::string& /*name*/, const Dimensions& /*shape*/) {
    throw Failure("this back end cannot extend a dataset");
  }
  // Closes the dataset, and so empties its buffers, until its next use.
  virtual void release(const std::string& /*name*/) {}
  // The largest shape that the dataset may take.
  virtual Dimensions limit(const Hyperslab& slab) = 0;
  // The bytes of an element that nobody wrote, if they are not zeros.
  virtual std::vector<std::byte> fill(const Hyperslab& /*slab*/) { return {}; }
  virtual void write(const Hyperslab& slab, const std::byte* data) = 0;
  virtual void read(const Hyperslab& slab, std::byte* data) = 0;
};

// Opens files through the interface that their family names, and makes calls on paths.
class Storage {
 public:
  Storage() = default;
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  virtual ~Storage() = default;

  virtual std::unique_ptr<ByteFile> open_bytes(const OpenRequest& request) = 0;
  virtual std::unique_ptr<ArrayFile> open_arrays(const OpenRequest& request) = 0;
  virtual void call(MetaCall call, const std::string& path, const std::string& to) = 0;
  // Whether data really moves, and so whether buffers and publications exist.
  [[nodiscard]] virtual bool is_real() const = 0;
  // Tells a listing of a step that reaches no file.
  virtual void note(const JsonObject& /*event*/) {}
};

// The one open(2) that the request stands for.
int open_descriptor(const OpenRequest& request);
void call_on_path(MetaCall call, const std::string& path, const std::string& to);

}  // namespace iotwin
