#pragma once

#include <array>
#include <cstddef>
#include <optional>

#include "plan/plan.h"

namespace iotwin {

// Page-aligned memory that is touched when it is reserved, not during a timed call.
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  // Loses the contents if it has to grow, and then says so.
  bool reserve(Int size) { return size > size_ && grow(size); }
  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] Int size() const { return size_; }

 private:
  bool grow(Int size);

  std::byte* data_ = nullptr;
  Int size_ = 0;
};

// Tells the data of one file or dataset from all other.
struct Content {
  Bits key = 0;
  Noise noise;

  [[nodiscard]] Content varied(Bits by) const { return {mix(key ^ by), noise}; }
};

// What gets written: a function of a content and the offset that neither compresses nor repeats
// a 4 KiB block. Given a share of noise, each block is instead one run of random words among zeros.
//
// Computing every byte of a large transfer would slow fast storage, so unless `exact` is set those
// come from a rolling pool of random bytes, with a unique stamp in each block.
class Payload {
 public:
  static constexpr Int kLargestComputed = kMebibyte;

  Payload(Bits seed, bool exact);

  static Int memory_for(Int largest_write, bool exact);
  void reserve(Int largest_write);

  const std::byte* source(Content content, Int offset, Int size) {
    return exact_ || content.noise || size <= kLargestComputed ? computed(content, offset, size)
                                                               : pooled(content.key, offset, size);
  }
  const std::byte* computed(Content content, Int offset, Int size);
  // The position of the first byte that is not what `computed` gives. With `allow_holes`, a run of
  // zeros passes as a region that nobody wrote.
  std::optional<Int> mismatch(Content content, Int offset, const std::byte* data, Int size,
                              bool allow_holes);

 private:
  static constexpr Int kWordsPerBlock = kPage / sizeof(Bits);

  const std::byte* pooled(Bits key, Int offset, Int size);
  void reserve_pool(Int size);

  alignas(64) std::array<Bits, kWordsPerBlock> pattern_{};
  Bits seed_;
  bool exact_;
  Buffer computed_;
  Buffer pool_;
  Int pool_position_ = 0;
};

}  // namespace iotwin
