#include "interpreter/payload.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#if defined(__x86_64__) && defined(__GNUC__) && defined(__GLIBC__) && \
    !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define IOTWIN_WIDEST_VECTORS __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define IOTWIN_WIDEST_VECTORS
#endif

namespace iotwin {
namespace {

constexpr Int kWord = sizeof(Bits);
// Longer than the match window of xz and of zstd at their usual levels.
constexpr Int kPoolPeriod = 9 * kMebibyte;
constexpr Int kShortestHole = 4;

Bits block_key(Bits key, Int block) { return mix(key + static_cast<Bits>(block)); }

IOTWIN_WIDEST_VECTORS void mask_words(Bits* __restrict out, const Bits* __restrict pattern,
                                      Int count, Bits mask) {
  for (Int word = 0; word < count; ++word) out[word] = pattern[word] ^ mask;
}

// Words from `first` to `end` of one block. src/iotwin/recording/readers/hdf5/compression.py
// imitates this, to learn how far it compresses.
IOTWIN_WIDEST_VECTORS void scatter_noise(Bits* out, Int first, Int end, Bits key, Int noise) {
  constexpr Int kWords = kPage / kWord;
  // Rounding by chance keeps the share exact over many blocks.
  const Int length = (noise * kWords + static_cast<Int>(key % kAllNoise)) / kAllNoise;
  std::fill(out, out + (end - first), 0);
  // A run that passes the block's end goes on at its start.
  const Int begin = first - static_cast<Int>((first + (key >> 40U)) % kWords);
  for (const Int run : {begin, begin + kWords}) {
    const Int stop = std::min(run + length, end);
    for (Int word = std::max(run, first); word < stop; ++word) out[word - first] = mix(key + word);
  }
}

Bits* words(const Buffer& buffer) { return reinterpret_cast<Bits*>(buffer.data()); }

}  // namespace

Buffer::~Buffer() {
  if (data_ != nullptr) munmap(data_, size_);
}

bool Buffer::grow(Int size) {
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (memory == MAP_FAILED) fail_call("allocating " + std::to_string(size) + " bytes");
  if (data_ != nullptr) munmap(data_, size_);
  data_ = static_cast<std::byte*>(memory);
  size_ = size;
  return true;
}

Payload::Payload(Bits seed, bool exact) : seed_(seed), exact_(exact) {
  for (Int word = 0; word < kWordsPerBlock; ++word) pattern_[word] = mix(word);
}

Int Payload::memory_for(Int largest_write, bool exact) {
  const bool is_pooled = !exact && largest_write > kLargestComputed;
  return largest_write + (is_pooled ? kPoolPeriod + kLargestComputed : 0);
}

void Payload::reserve(Int largest_write) {
  const bool is_pooled = !exact_ && largest_write > kLargestComputed;
  computed_.reserve((is_pooled ? kLargestComputed : largest_write) + 2 * kWord);
  if (is_pooled) reserve_pool(largest_write);
}

const std::byte* Payload::computed(Content content, Int offset, Int size) {
  computed_.reserve(size + 2 * kWord);
  const Int first = offset / kWord;
  // Backwards: the last write left the buffer's end in the cache, and the next begins at its start.
  for (Int end = (offset + size + kWord - 1) / kWord; end > first;) {
    const Int block = (end - 1) / kWordsPerBlock;
    const Int word = std::max(block * kWordsPerBlock, first);
    Bits* out = words(computed_) + (word - first);
    const Bits key = block_key(content.key, block);
    if (content.noise) {
      scatter_noise(out, word, end, key, *content.noise);
    } else {
      mask_words(out, &pattern_[word % kWordsPerBlock], end - word, key);
    }
    end = word;
  }
  return computed_.data() + offset % kWord;
}

void Payload::reserve_pool(Int size) {
  if (!pool_.reserve((size / kPage + 3) * kPage + kPoolPeriod)) return;
  for (Int block = 0; block < pool_.size() / kPage; ++block) {
    mask_words(words(pool_) + block * kWordsPerBlock, pattern_.data(), kWordsPerBlock,
               block_key(seed_, block));
  }
}

const std::byte* Payload::pooled(Bits key, Int offset, Int size) {
  reserve_pool(size);
  if (pool_position_ >= kPoolPeriod) pool_position_ = 0;
  std::byte* first_block = pool_.data() + pool_position_;
  const Int blocks = (offset % kPage + size + kPage - 1) / kPage;
  for (Int block = 0; block < blocks; ++block) {
    const Bits stamp = block_key(key, offset / kPage + block);
    std::memcpy(first_block + block * kPage, &stamp, sizeof stamp);
  }
  pool_position_ += blocks * kPage;
  return first_block + offset % kPage;
}

std::optional<Int> Payload::mismatch(Content content, Int offset, const std::byte* data, Int size,
                                     bool allow_holes) {
  const std::byte* expected = computed(content, offset, size);
  if (size == 0 || std::memcmp(expected, data, size) == 0) return std::nullopt;
  for (Int at = 0; at < size;) {
    at = std::mismatch(data + at, data + size, expected + at).first - data;
    if (at == size) break;
    const auto is_data = [](std::byte byte) { return byte != std::byte{0}; };
    const Int hole_end = std::find_if(data + at, data + size, is_data) - data;
    const bool is_hole =
        hole_end - at >= kShortestHole || (hole_end > at && (at == 0 || hole_end == size));
    if (!allow_holes || !is_hole) return at;
    at = hole_end;
  }
  return std::nullopt;
}

}  // namespace iotwin
