// Defines a datatype by how it was constructed. The reader works out the bytes that it covers.
#include <stdlib.h>

#include "mpi/library.h"

enum { kRememberedTypes = 1024, kDeepest = 64 };
// MPICH's numbers for the constructors. Open MPI's are one less.
enum { kNamed = 1, kFirstFortran = 15, kLastFortran = 17 };
// The numbers that precede a definition's arguments.
enum { kNumber, kFamily, kCombiner, kBytes, kExtent, kIntegers, kAddresses, kCounts, kHead };

typedef struct {
  int combiner;
  int64_t integers, addresses, counts, types;
  bool is_large;
} Envelope;

// The older call refuses a type that was made with large counts.
static Envelope envelope_of(Word type) {
  static bool lacks_large;
  Envelope e = {0};
  e.is_large = !lacks_large && ASK(Type_get_envelope_c, type, AT(e.integers), AT(e.addresses),
                                   AT(e.counts), AT(e.types), AT(e.combiner)) == 0;
  if (!e.is_large) {
    int sizes[3] = {0};
    lacks_large = true;
    ASK(Type_get_envelope, type, AT(sizes[0]), AT(sizes[1]), AT(sizes[2]), AT(e.combiner));
    e = (Envelope){e.combiner, sizes[0], sizes[1], 0, sizes[2], false};
  }
  e.combiner += mpi_family == kOpenMpi;
  return e;
}

static bool is_derived(int combiner) {
  return combiner != kNamed && (combiner < kFirstFortran || combiner > kLastFortran);
}

static uint64_t number_of(uint64_t* numbers, size_t count) {
  static struct {
    uint64_t hash, number;
  } remembered[kRememberedTypes];
  static uint64_t last_number;
  uint64_t hash = hash_step(recorder_generation, count);
  for (size_t n = 1; n < count; ++n) hash = hash_step(hash_step(hash, numbers[n]), n);
  const size_t slot = hash % kRememberedTypes;
  recorder_enter();
  if (remembered[slot].hash != hash) {
    remembered[slot].hash = hash;
    remembered[slot].number = numbers[kNumber] = ++last_number;
    recorder_define(kTypeDefinition, numbers, count, "");
  }
  const uint64_t number = remembered[slot].number;
  recorder_leave();
  return number;
}

static uint64_t define(Word type, int depth) {
  Envelope e = envelope_of(type);
  if (!is_derived(e.combiner)) e = (Envelope){.combiner = kNamed};
  const size_t count = kHead + (size_t)(e.integers + e.addresses + e.counts + e.types);
  uint64_t* numbers = depth < kDeepest ? calloc(2 * count, sizeof *numbers) : NULL;
  if (!numbers) return 0;
  uint64_t* addresses = numbers + kHead + e.integers;
  uint64_t* parts = addresses + e.addresses + e.counts;
  int* integers = (int*)(numbers + count);
  void* handles = numbers + count + e.integers;
  int64_t lower_bound;
  numbers[kFamily] = mpi_family;
  numbers[kCombiner] = (uint64_t)e.combiner;
  ASK(Type_size_x, type, AT(numbers[kBytes]));
  ASK(Type_get_extent, type, AT(lower_bound), AT(numbers[kExtent]));
  numbers[kIntegers] = (uint64_t)e.integers;
  numbers[kAddresses] = (uint64_t)e.addresses;
  numbers[kCounts] = (uint64_t)e.counts;
  if (e.is_large) {
    ASK(Type_get_contents_c, type, e.integers, e.addresses, e.counts, e.types, (Word)integers,
        (Word)addresses, (Word)(addresses + e.addresses), (Word)handles);
  } else if (e.combiner != kNamed) {
    ASK(Type_get_contents, type, e.integers, e.addresses, e.types, (Word)integers, (Word)addresses,
        (Word)handles);
  }
  for (int64_t n = 0; n < e.integers; ++n) numbers[kHead + n] = (uint64_t)integers[n];
  for (int64_t n = 0; n < e.types; ++n) {
    Word part = mpi_handle_at(handles, (size_t)n);
    const bool repeats = n > 0 && part == mpi_handle_at(handles, (size_t)n - 1);
    parts[n] = repeats ? parts[n - 1] : define(part, depth + 1);
    if (is_derived(envelope_of(part).combiner)) ASK(Type_free, AT(part));
  }
  const uint64_t number = number_of(numbers, count);
  free(numbers);
  return number;
}

uint64_t mpi_define_type(Word type) { return define(mpi_handle(type), 0); }
