// The program's own MPI, known without its headers. A handle is an int in MPICH and a pointer in
// Open MPI; either fits the word in which it is passed.
#pragma once

#include "recording/wrapping.h"

typedef uintptr_t Word;
typedef enum { kOtherMpi, kMpich, kOpenMpi } Family;

extern Family mpi_family;

// Calls MPI for the recorder's own questions. Every argument is a Word.
#define ASK(name, ...) mpi_call("PMPI_" #name, REMEMBERED(), (const Word[9]){__VA_ARGS__})
#define REMEMBERED()               \
  ({                               \
    static void* _Atomic function; \
    &function;                     \
  })
#define AT(variable) ((Word)(&(variable)))
int mpi_call(const char* name, void* _Atomic* function, const Word words[9]);

// A handle as it was passed, and as element `index` of an array.
static inline Word mpi_handle(Word passed) {
  return mpi_family == kMpich ? (uint32_t)passed : passed;
}
Word mpi_handle_at(const void* array, size_t index);
bool mpi_is_null_info(Word info);

// The ranks of a communicator. Those with the same members are one team, and share its count.
typedef struct {
  uint64_t hash;
  uint64_t number;
  uint64_t collectives;
  Event held;  // The run of collectives since the last call on a file, if its size is not 0.
} Team;

// NULL if it joins two groups, or if there are too many. The recorder must not be entered.
Team* mpi_team(Word communicator);
void mpi_for_each_team(void (*visit)(Team*));

// The number of a datatype's definition. The recorder must not be entered.
uint64_t mpi_define_type(Word type);

// For calls that complete requests: whether any is MPI-IO's, and then which of those have ended.
bool mpi_has_file_request(const void* requests, int count);
void mpi_add_completions(const void* requests, uint64_t start);

// Like call_begin(), and marks the thread as inside MPI until mpi_call_end().
static inline uint64_t mpi_call_begin(unsigned inside) {
  if (this_thread.inside || mpi_family == kOtherMpi || !recorder_is_watching()) return 0;
  this_thread.inside = inside;
  return clock_now();
}
static inline void mpi_call_end(void) { this_thread.inside = 0; }

// Wraps MPI_name, and PMPI_name, which the Fortran bindings call. `body` gets the real function
// and the arguments. A function ignores the words that it does not take.
#define MPI_WORDS \
  Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word k, Word l
typedef int (*MpiFunction)(MPI_WORDS);
#define MPI_WRAPPER(name, body, ...)                           \
  WRAPPER(int, name, (MPI_WORDS)) {                            \
    const Word words[] = {a, b, c, d, e, f, g, h, i, j, k, l}; \
    return body(NEXT(name), words, __VA_ARGS__);               \
  }
#define WRAP_MPI(name, ...) \
  MPI_WRAPPER(MPI_##name, __VA_ARGS__) MPI_WRAPPER(PMPI_##name, __VA_ARGS__)
// With the form for large counts too.
#define WRAP_MPI_C(name, ...) WRAP_MPI(name, __VA_ARGS__) WRAP_MPI(name##_c, __VA_ARGS__)

static inline int mpi_pass_on(MpiFunction function, const Word* w) {
  return function(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11]);
}

// An argument that is an address.
static inline void* mpi_address(Word word) {
  return (void*)word;  // NOLINT(performance-no-int-to-ptr)
}
