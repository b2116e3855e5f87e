#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "support/failure.h"

namespace iotwin {

using Int = std::int64_t;
using Bits = std::uint64_t;

constexpr Int kMillisecond = 1'000'000;
constexpr Int kSecond = 1'000'000'000;
constexpr Int kPage = 4096;
constexpr Int kMebibyte = Int{1} << 20;

[[noreturn]] inline void fail_overflow() { throw Failure("a value does not fit in 64 bits"); }

inline Int checked_add(Int left, Int right) {
  Int result = 0;
  if (__builtin_add_overflow(left, right, &result)) fail_overflow();
  return result;
}

inline Int checked_subtract(Int left, Int right) {
  Int result = 0;
  if (__builtin_sub_overflow(left, right, &result)) fail_overflow();
  return result;
}

inline Int checked_multiply(Int left, Int right) {
  Int result = 0;
  if (__builtin_mul_overflow(left, right, &result)) fail_overflow();
  return result;
}

// The SplitMix64 finaliser.
inline Bits mix(Bits bits) {
  bits += 0x9E3779B97F4A7C15U;
  bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
  return bits ^ (bits >> 31U);
}

// Eight bytes at a time, since every open hashes its path.
inline Bits hash_text(std::string_view text) {
  Bits hash = text.size();
  for (Bits word = 0; text.size() >= sizeof word; text.remove_prefix(sizeof word)) {
    std::memcpy(&word, text.data(), sizeof word);
    hash = mix(hash ^ word);
  }
  Bits rest = 0;
  for (const char letter : text) rest = rest << 8 | static_cast<unsigned char>(letter);
  return mix(hash ^ rest);
}

// A shuffle of 0..length-1 without a stored list: a Feistel network, walked until it lands inside.
class Permutation {
 public:
  Permutation(Int length, Bits key, Bits seed) : length_(length), key_(mix(mix(key) ^ seed)) {
    while (half_ < 31 && (Int{1} << (2 * half_)) < length) ++half_;
  }

  Int operator()(Int position) const {
    if (position < 0 || position >= length_ || length_ > (Int{1} << 62)) {
      throw Failure("perm(i, n, key) needs 0 <= i < n <= 2^62");
    }
    const Bits mask = (Bits{1} << half_) - 1;
    auto value = static_cast<Bits>(position);
    do {
      Bits left = value >> half_;
      Bits right = value & mask;
      for (Bits turn = 0; turn < 4; ++turn) {
        const Bits next = left ^ (mix(right ^ key_ ^ (turn << 56U)) & mask);
        left = right;
        right = next;
      }
      value = (left << half_) | right;
    } while (static_cast<Int>(value) >= length_);
    return static_cast<Int>(value);
  }

 private:
  Int length_;
  Bits key_;
  unsigned half_ = 1;
};

struct Extent {
  Int offset = 0;
  Int size = 0;
};

}  // namespace iotwin
