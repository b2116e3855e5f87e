// MPI-IO. An access is recorded by its view's type and its place in the view, in bytes.
#include "recording/files.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "mpi/library.h"

enum { kOpenFiles = 4096, kRequests = 4096, kKeySize = 256, kValueSize = 1024 };
// How an access is made, beside the flags of its row.
enum { kExplicit = 1 << 16, kLargeCount = 1 << 17, kSplit = 1 << 18, kRowFlags = kExplicit - 1 };

typedef struct {
  Word handle;
  uint64_t file;
  uint64_t number;
  uint64_t unit;  // The bytes of the view's elementary type.
  uint64_t type;  // 0 for plain bytes.
  uint64_t displacement;
} OpenFile;

typedef struct {
  Word handle;
  uint64_t file;
  uint64_t number;
  // The thread whose call may complete it, and its place among the requests of that call.
  uint64_t waiter;
  int place;
} Request;

static OpenFile open_files[kOpenFiles];
static size_t open_count;
static Request requests[kRequests];
static _Atomic size_t request_count;

static OpenFile* find(Word handle) {
  for (size_t n = 0; n < open_count; ++n) {
    if (open_files[n].handle == handle) return &open_files[n];
  }
  return NULL;
}

// ROMIO takes a prefix such as "ufs:" as the name of a driver.
static uint64_t number_of_name(Word word) {
  const char* name = mpi_address(word);
  const size_t prefix = strcspn(name, ":/");
  return files_number(AT_FDCWD, name[prefix] == ':' && prefix > 1 ? name + prefix + 1 : name);
}

static Event end_call(Operation operation, uint64_t start, int error) {
  mpi_call_end();
  Event row = recorder_enter_after(operation, start, 0);
  if (error) row.at[kFlags] |= kFailed;
  return row;
}

static void add_on(Event* row, const OpenFile* file) {
  if (!file) return;
  row->at[kFile] = file->file;
  row->at[kHandle] = file->number;
  recorder_add(row);
}

static void define_hints(Word handle, Word info) {
  int count = 0;
  if (!mpi_is_null_info(info)) ASK(Info_get_nkeys, info, AT(count));
  for (int n = 0; n < count; ++n) {
    char key[kKeySize] = "";
    char value[kValueSize + 1] = "";
    char hint[sizeof key + sizeof value];
    int is_set = 0;
    ASK(Info_get_nthkey, info, (Word)n, AT(key));
    ASK(Info_get, info, AT(key), kValueSize - 1, AT(value), AT(is_set));
    (void)snprintf(hint, sizeof hint, "%s=%s", key, value);
    recorder_enter();
    if (find(handle)) recorder_define(kHintDefinition, &find(handle)->number, 1, hint);
    recorder_leave();
  }
}

// Both families number the modes alike.
static uint64_t opening_of(unsigned mode) {
  return (mode & (2U | 8U) ? kReads : 0) | (mode & (4U | 8U) ? kWrites : 0) |
         (mode & 1U ? kCreates : 0) | (mode & 16U ? kTemporary : 0) |
         (mode & 64U ? kExclusive : 0) | (mode & 128U ? kAppends : 0);
}

static int on_open(MpiFunction function, const Word* words, Operation operation) {
  static uint64_t last_number;
  const uint64_t start = mpi_call_begin(kBeneath);
  const int error = mpi_pass_on(function, words);
  if (!start) return error;
  const Team* team = error ? NULL : mpi_team(words[0]);
  const Word handle = error ? 0 : *(Word*)mpi_address(words[4]);
  Event row = end_call(operation, start, error);
  OpenFile file = {.handle = handle, .file = words[1] ? number_of_name(words[1]) : 0, .unit = 1};
  if (!error && open_count < kOpenFiles) {
    file.number = ++last_number;
    open_files[open_count++] = file;
  } else if (!error) {
    recorder_unseen("over 4,096 files open through MPI-IO");
  }
  row.at[kFlags] |= kCollective;
  row.at[kDetail] = opening_of((unsigned)words[2]);
  row.at[kOther] = team ? team->number : 0;
  add_on(&row, &file);
  recorder_leave();
  if (!error) define_hints(handle, words[3]);
  return error;
}

static int on_delete(MpiFunction function, const Word* words, Operation operation) {
  const uint64_t start = mpi_call_begin(kBeneath);
  const int error = mpi_pass_on(function, words);
  if (!start) return error;
  Event row = end_call(operation, start, error);
  if (words[0]) add_on(&row, &(OpenFile){.file = number_of_name(words[0])});
  recorder_leave();
  return error;
}

static int on_file(MpiFunction function, const Word* words, Operation operation, unsigned flags) {
  const bool closes = operation == op_mpi_close;
  const uint64_t start = mpi_call_begin(kBeneath);
  const Word handle = start && closes && words[0] ? *(Word*)mpi_address(words[0]) : words[0];
  const int error = mpi_pass_on(function, words);
  if (!start) return error;
  Event row = end_call(operation, start, error);
  OpenFile* file = find(handle);
  row.at[kFlags] |= flags;
  if (operation == op_mpi_truncate || operation == op_mpi_allocate) row.at[kSize] = words[1];
  add_on(&row, file);
  if (file && closes && !error) *file = open_files[--open_count];
  recorder_leave();
  return error;
}

// `info` is the position of the hints. They come last in a view, and alone otherwise.
static int on_view(MpiFunction function, const Word* words, int info) {
  const uint64_t start = mpi_call_begin(kBeneath);
  const int error = mpi_pass_on(function, words);
  if (!start) return error;
  uint64_t unit = 0;
  const uint64_t type = !error && info > 1 ? mpi_define_type(words[3]) : 0;
  if (!error && info > 1) ASK(Type_size_x, words[2], AT(unit));
  if (!error) define_hints(words[0], words[info]);
  Event row = end_call(op_mpi_view, start, error);
  OpenFile* file = find(words[0]);
  if (file && unit) {
    file->unit = unit;
    file->type = type;
    file->displacement = words[1];
  }
  row.at[kFlags] |= kCollective;
  add_on(&row, file);
  recorder_leave();
  return error;
}

static int on_access(MpiFunction function, const Word* words, Operation operation, unsigned how) {
  const uint64_t start = mpi_call_begin(kBeneath);
  if (!start) return mpi_pass_on(function, words);
  // The buffer, its count, its type, and a status or a request.
  const Word* rest = words + (how & kExplicit ? 2 : 1);
  uint64_t place = how & kExplicit ? words[1] : 0;
  recorder_enter();
  const bool is_open = find(words[0]);
  recorder_leave();
  // Asking for the shared pointer would read it from storage.
  if (is_open && !(how & (kExplicit | kSharedPointer))) ASK(File_get_position, words[0], AT(place));
  const int error = mpi_pass_on(function, words);
  const uint64_t count = how & kLargeCount ? rest[1] : (uint32_t)rest[1];
  uint64_t element = 0;
  if (!error && count) ASK(Type_size_x, rest[2], AT(element));
  Event row = end_call(operation, start, error);
  const OpenFile* file = find(words[0]);
  if (file) {
    row.at[kFlags] |= how & kRowFlags;
    row.at[kOffset] = place * file->unit;
    row.at[kSize] = row.at[kResult] = count * element;
    row.at[kDetail] = file->type;
    row.at[kOther] = file->displacement;
    add_on(&row, file);
    if (!error && how & kNonblocking && !(how & kSplit) && request_count < kRequests) {
      const Word request = mpi_handle_at(mpi_address(rest[3]), 0);
      requests[request_count++] = (Request){request, file->file, file->number, 0, 0};
    }
  }
  recorder_leave();
  return error;
}

bool mpi_has_file_request(const void* given, int count) {
  if (request_count == 0 || !given || this_thread.inside || !recorder_is_watching()) return false;
  bool has_any = false;
  recorder_enter();
  for (size_t n = 0; n < request_count; ++n) {
    int place = 0;
    while (place < count && mpi_handle_at(given, (size_t)place) != requests[n].handle) ++place;
    if (place == count) continue;
    requests[n].place = place;
    requests[n].waiter = recorder_thread();
    has_any = true;
  }
  recorder_leave();
  return has_any;
}

// MPI overwrites the handle of a request that has ended. The first of them gets the call's time.
void mpi_add_completions(const void* given, uint64_t start) {
  Event row = recorder_enter_after(op_mpi_complete, start, 0);
  size_t kept = 0;
  for (size_t n = 0; n < request_count; ++n) {
    Request request = requests[n];
    const bool is_own = request.waiter == recorder_thread();
    if (is_own && mpi_handle_at(given, (size_t)request.place) != request.handle) {
      add_on(&row, &(OpenFile){.file = request.file, .number = request.number});
      row.at[kStart] += row.at[kDuration];
      row.at[kDuration] = 0;
    } else {
      if (is_own) request.waiter = 0;
      requests[kept++] = request;
    }
  }
  request_count = kept;
  recorder_leave();
}

// clang-format off
WRAP_MPI(File_open, on_open, op_mpi_open)
WRAP_MPI(File_delete, on_delete, op_mpi_unlink)
WRAP_MPI(File_close, on_file, op_mpi_close, kCollective)
WRAP_MPI(File_sync, on_file, op_mpi_sync, kCollective)
WRAP_MPI(File_set_size, on_file, op_mpi_truncate, kCollective)
WRAP_MPI(File_preallocate, on_file, op_mpi_allocate, kCollective)
WRAP_MPI(File_get_size, on_file, op_mpi_stat, 0)
WRAP_MPI(File_seek_shared, on_file, op_mpi_view, kCollective)
WRAP_MPI(File_set_atomicity, on_file, op_mpi_view, kCollective)
WRAP_MPI(File_set_view, on_view, 5)
WRAP_MPI(File_set_info, on_view, 1)

#define ACCESS(name, operation, how) \
  WRAP_MPI(File_##name, on_access, operation, how) \
  WRAP_MPI(File_##name##_c, on_access, operation, (how) | kLargeCount)
#define EITHER_WAY(name, operation, how) \
  ACCESS(name, operation, how) ACCESS(i##name, operation, (how) | kNonblocking)
#define SPLIT(name, operation, how) \
  ACCESS(name##_begin, operation, (how) | kCollective | kNonblocking | kSplit) \
  WRAP_MPI(File_##name##_end, on_file, op_mpi_complete, kCollective)
#define ALL_FORMS(name) \
  EITHER_WAY(name, op_mpi_##name, 0) \
  EITHER_WAY(name##_at, op_mpi_##name, kExplicit) \
  EITHER_WAY(name##_all, op_mpi_##name, kCollective) \
  EITHER_WAY(name##_at_all, op_mpi_##name, kExplicit | kCollective) \
  EITHER_WAY(name##_shared, op_mpi_##name, kSharedPointer) \
  ACCESS(name##_ordered, op_mpi_##name, kSharedPointer | kCollective) \
  SPLIT(name##_all, op_mpi_##name, 0) \
  SPLIT(name##_at_all, op_mpi_##name, kExplicit) \
  SPLIT(name##_ordered, op_mpi_##name, kSharedPointer)
ALL_FORMS(read)
ALL_FORMS(write)
// clang-format on
