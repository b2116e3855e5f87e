#pragma once

#include <map>
#include <vector>

#include "interpreter/access_cursor.h"
#include "interpreter/open_files.h"
#include "interpreter/payload.h"

namespace iotwin {

// Checks what is read and, with --verify, at the end reads back what this rank wrote.
class Verifier {
 public:
  Verifier(Context& context, Payload& payload) : context_(context), payload_(payload) {}

  void check(const OpenFile& file, Extent extent, const std::byte* data);
  void check(const OpenFile& file, const Hyperslab& slab, std::byte* data);
  void remember(const OpenFile& file, Extent extent);
  void remember(const OpenFile& file, const Hyperslab& slab);
  // What is written to the slab, which depends on each element's place in its dataset.
  const std::byte* contents(const OpenFile& file, const Hyperslab& slab);
  // The writes that reached outside a dataset's new shape cannot be read back.
  void forget_beyond(const OpenFile& file, const std::string& name, const Dimensions& shape);
  // After all ranks have finished.
  void read_back();
  [[nodiscard]] Int checked() const { return checked_; }

 private:
  struct Written {
    Int serial = 0;
    std::vector<Extent> extents;
    std::vector<Hyperslab> slabs;
  };

  Written& written_to(const OpenFile& file);
  [[nodiscard]] bool is_ours(const OpenFile& file) const;
  void compare(Content content, Extent extent, const std::byte* data, bool allow_holes,
               const std::string& dataset = {});
  void compare(const Location& location, ArrayFile& file, const Hyperslab& slab,
               const std::byte* data, bool allow_holes);
  void read_back_bytes(const Location& location, const Written& written, bool may_be_gone);
  void read_back_arrays(const Family& family, const Location& location, const Written& written);

  Context& context_;
  Payload& payload_;
  Buffer buffer_;
  std::map<std::pair<std::size_t, Int>, Written> written_;
  Int checked_ = 0;
};

}  // namespace iotwin
