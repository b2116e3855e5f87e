#include "mpi/library.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { kTeams = 1024, kRememberedCommunicators = 64, kVersionSize = 8192 };
enum { kMpichWorld = 0x44000000, kMpichNullInfo = 0x1c000000 };

Family mpi_family;
static Word world;
static Word null_info;
static Team teams[kTeams];
static size_t team_count;
static struct Communicator {
  Word handle;
  Team* team;
} communicators[kRememberedCommunicators];

int mpi_call(const char* name, void* _Atomic* function, const Word w[9]) {
  if (!*function) *function = wrapping_find(name);
  if (!*function) return -1;
  return ((MpiFunction)*function)(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], 0, 0, 0);
}

Word mpi_handle_at(const void* array, size_t index) {
  return mpi_family == kMpich ? ((const uint32_t*)array)[index] : ((const Word*)array)[index];
}

bool mpi_is_null_info(Word info) { return mpi_handle(info) == null_info || !mpi_handle(info); }

// The program may hold its own copy of such an object, which the library then uses too.
static Word open_mpi_object(const char* name) {
  void* found = dlsym(RTLD_DEFAULT, name);
  return (Word)(found ? found : wrapping_find(name));
}

// Intel's, Cray's and MVAPICH share MPICH's handles. Its library for the standard ABI does not.
static Family recognise(void) {
  static char version[kVersionSize];
  int length = 0;
  int major = -1;
  int minor = -1;
  if (ASK(Get_library_version, AT(version), AT(length)) != 0) return kOtherMpi;
  if (ASK(Abi_get_version, AT(major), AT(minor)) == 0 && major > 0 &&
      !wrapping_find("MPIR_Dup_fn")) {
    return kOtherMpi;
  }
  if (strstr(version, "MPICH") || strstr(version, "Intel") || strstr(version, "MVAPICH")) {
    world = kMpichWorld;
    null_info = kMpichNullInfo;
    return kMpich;
  }
  world = open_mpi_object("ompi_mpi_comm_world");
  null_info = open_mpi_object("ompi_mpi_info_null");
  return world ? kOpenMpi : kOtherMpi;
}

static int on_start_or_end(MpiFunction function, const Word* words, Operation operation) {
  const uint64_t start = this_thread.inside ? 0 : call_begin();
  if (!start) return mpi_pass_on(function, words);
  this_thread.inside = kInsideMpi;
  const int error = mpi_pass_on(function, words);
  int rank = 0;
  int ranks = 0;
  if (operation == op_mpi_init && !error) mpi_family = recognise();
  if (operation == op_mpi_init && !error && mpi_family != kOtherMpi) {
    ASK(Comm_rank, world, AT(rank));
    ASK(Comm_size, world, AT(ranks));
  }
  const bool has_io = wrapping_find("PMPI_File_open");
  mpi_call_end();
  Event row = recorder_enter_after(operation, start, 0);
  row.at[kOffset] = (uint64_t)rank;
  row.at[kSize] = (uint64_t)ranks;
  if (mpi_family != kOtherMpi) {
    recorder_add(&row);
  } else if (has_io) {
    recorder_unseen("an MPI of unknown make");
  }
  recorder_leave();
  return error;
}

static int on_free(MpiFunction function, const Word* words, int unused) {
  (void)unused;
  if (recorder_is_watching()) {
    recorder_enter();
    memset(communicators, 0, sizeof communicators);
    recorder_leave();
  }
  return mpi_pass_on(function, words);
}

// clang-format off
WRAP_MPI(Init, on_start_or_end, op_mpi_init)
WRAP_MPI(Init_thread, on_start_or_end, op_mpi_init)
WRAP_MPI(Finalize, on_start_or_end, op_mpi_finalize)
WRAP_MPI(Comm_free, on_free, 0)
WRAP_MPI(Comm_disconnect, on_free, 0)
// clang-format on

// The first word is left for the team's number. Returns how many members there are, or 0.
static size_t find_members(Word communicator, uint64_t** numbers) {
  int is_between_groups = 1;
  int count = 0;
  ASK(Comm_test_inter, communicator, AT(is_between_groups));
  if (is_between_groups || ASK(Comm_size, communicator, AT(count)) != 0) return 0;
  int* ranks = calloc(2 * (size_t)count, sizeof *ranks);
  *numbers = ranks ? calloc(1 + (size_t)count, sizeof **numbers) : NULL;
  if (*numbers) {
    Word own = 0;
    Word all = 0;
    for (int n = 0; n < count; ++n) ranks[n] = n;
    ASK(Comm_group, communicator, AT(own));
    ASK(Comm_group, world, AT(all));
    ASK(Group_translate_ranks, own, (Word)count, (Word)ranks, all, (Word)(ranks + count));
    ASK(Group_free, AT(own));
    ASK(Group_free, AT(all));
    for (int n = 0; n < count; ++n) (*numbers)[1 + n] = (uint64_t)ranks[count + n];
  }
  free(ranks);
  return *numbers ? (size_t)count : 0;
}

static Team* team_with(uint64_t* numbers, size_t count) {
  uint64_t hash = count;
  for (size_t n = 1; n <= count; ++n) hash = hash_step(hash, numbers[n]);
  for (size_t n = 0; n < team_count; ++n) {
    if (teams[n].hash == hash) return &teams[n];
  }
  if (team_count == kTeams) {
    recorder_unseen("over 1,024 different communicators");
    return NULL;
  }
  numbers[0] = team_count + 1;
  teams[team_count] = (Team){.hash = hash, .number = numbers[0]};
  recorder_define(kTeamDefinition, numbers, 1 + count, "");
  return &teams[team_count++];
}

Team* mpi_team(Word communicator) {
  const Word handle = mpi_handle(communicator);
  struct Communicator* slot = &communicators[hash_step(0, handle) % kRememberedCommunicators];
  recorder_enter();
  struct Communicator found = *slot;
  recorder_leave();
  if (found.handle == handle) return found.team;
  uint64_t* numbers = NULL;
  const size_t count = find_members(handle, &numbers);
  recorder_enter();
  *slot = found = (struct Communicator){handle, count ? team_with(numbers, count) : NULL};
  recorder_leave();
  free(numbers);
  return found.team;
}

void mpi_for_each_team(void (*visit)(Team*)) {
  for (size_t n = 0; n < team_count; ++n) visit(&teams[n]);
}
