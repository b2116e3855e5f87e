// The clock and the hash.
#pragma once

#include <stdint.h>
#include <time.h>

static inline uint64_t nanoseconds(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return ((uint64_t)time.tv_sec * 1000000000U) + (uint64_t)time.tv_nsec;
}

static inline uint64_t clock_now(void) { return nanoseconds(CLOCK_MONOTONIC); }

static inline uint64_t hash_step(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
  return hash ^ (hash >> 29U);
}
