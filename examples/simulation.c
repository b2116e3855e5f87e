// A small MPI program with the I/O of a typical simulation, to record with Darshan and replicate.
//
//   mpicc -O2 simulation.c -o simulation
//   mpiexec -n 4 ./simulation --prepare     writes input.dat, once
//   mpiexec -n 4 ./simulation
//
// Every rank reads its part of the input. Each step then computes, writes one shared checkpoint
// with collective MPI-IO, and appends to a file of each rank's own. All writes are synced, and no
// existing file is replaced.

#define _POSIX_C_SOURCE 200809L
#undef _FORTIFY_SOURCE  // fortified calls bypass Darshan

#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const char* const usage =
    "usage: simulation [--prepare] [OPTION VALUE]...\n"
    "  --dir PATH         where the files are (.)\n"
    "  --steps N          time steps (4)\n"
    "  --gap SECONDS      compute time of each step (0.25)\n"
    "  --input SIZE       read by each rank (2m)\n"
    "  --checkpoint SIZE  written to each checkpoint by each rank (4m)\n"
    "  --history SIZE     appended to each rank's file in each step (256k)\n"
    "  --transfer SIZE    of one call on the input or a checkpoint (1m)\n"
    "  --record SIZE      of one call on a rank's file (16k)\n"
    "Sizes are bytes, or end in k, m or g.\n";

enum { path_limit = 4096 };

typedef struct {
  const char* directory;
  int prepare;
  double gap;
  int64_t steps, input, checkpoint, history, transfer, record;
} Settings;

static int rank;

static void fail(const char* place, const char* cause) {
  fprintf(stderr, "simulation: rank %d: %s: %s\n", rank, place, cause);
  MPI_Abort(MPI_COMM_WORLD, 1);
  exit(1);
}

static void check_mpi(int status, const char* path) {
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  if (status == MPI_SUCCESS) return;
  MPI_Error_string(status, text, &length);
  fail(path, text);
}

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

static int parse_size(const char* text, int64_t* size) {
  static const char units[] = "kmg";
  char* end = NULL;
  *size = strtoll(text, &end, 10);
  if (end == text || *size < 0) return 0;
  const char* unit = *end ? strchr(units, *end) : NULL;
  const int shift = unit ? 10 * (int)(unit - units + 1) : 0;
  if (end[unit != NULL] != '\0' || *size > (INT64_C(1) << (40 - shift))) return 0;
  *size <<= shift;
  return 1;
}

static int parse_option(Settings* settings, const char* name, const char* value) {
  char* end = NULL;
  if (!strcmp(name, "--steps")) return parse_size(value, &settings->steps);
  if (!strcmp(name, "--input")) return parse_size(value, &settings->input);
  if (!strcmp(name, "--checkpoint")) return parse_size(value, &settings->checkpoint);
  if (!strcmp(name, "--history")) return parse_size(value, &settings->history);
  if (!strcmp(name, "--transfer")) return parse_size(value, &settings->transfer);
  if (!strcmp(name, "--record")) return parse_size(value, &settings->record);
  if (!strcmp(name, "--gap")) {
    settings->gap = strtod(value, &end);
    return end != value && !*end && settings->gap >= 0 && settings->gap < 1e6;
  }
  if (strcmp(name, "--dir") != 0) return 0;
  settings->directory = value;
  return strlen(value) < path_limit - 64;
}

static int parse_arguments(Settings* settings, int count, char** words) {
  for (int at = 1; at < count; ++at) {
    if (!strcmp(words[at], "--prepare")) {
      settings->prepare = 1;
    } else if (++at == count || !parse_option(settings, words[at - 1], words[at])) {
      return 0;
    }
  }
  return settings->record > 0 && settings->record <= settings->transfer &&
         settings->transfer <= 1 << 30;
}

// Stands in for the physics: scrambles the state, so that it does not compress, then waits.
static void compute(unsigned char* state, int64_t size, double seconds) {
  static uint64_t noise = 1;
  const double start = MPI_Wtime();
  for (int64_t at = 0; at < size; ++at) {
    noise = noise * 6364136223846793005U + 2 * (uint64_t)rank + 1;
    state[at] = (unsigned char)(noise >> 56);
  }
  const double left = seconds - (MPI_Wtime() - start);
  if (left <= 0) return;
  struct timespec pause = {(time_t)left, (long)((left - (double)(time_t)left) * 1e9)};
  while (nanosleep(&pause, &pause) != 0 && errno == EINTR) continue;
}

static void write_shared(const char* path, const void* state, int64_t part, int64_t transfer) {
  MPI_File file;
  const int mode = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY;
  check_mpi(MPI_File_open(MPI_COMM_WORLD, path, mode, MPI_INFO_NULL, &file), path);
  for (int64_t done = 0; done < part; done += transfer) {
    const int size = (int)smaller(transfer, part - done);
    const MPI_Offset offset = rank * part + done;
    check_mpi(MPI_File_write_at_all(file, offset, state, size, MPI_BYTE, MPI_STATUS_IGNORE), path);
  }
  check_mpi(MPI_File_sync(file), path);
  check_mpi(MPI_File_close(&file), path);
}

static void read_input(const char* path, void* state, int64_t part, int64_t transfer) {
  const int file = open(path, O_RDONLY);
  if (file < 0) fail(path, errno == ENOENT ? "missing; run with --prepare first" : strerror(errno));
  for (int64_t done = 0; done < part; done += transfer) {
    const int64_t size = smaller(transfer, part - done);
    const ssize_t got = pread(file, state, (size_t)size, rank * part + done);
    if (got != size) fail(path, got < 0 ? strerror(errno) : "shorter than --input asks for");
  }
  close(file);
}

static void append_history(int file, const char* path, const void* state, const Settings* given) {
  for (int64_t done = 0; done < given->history; done += given->record) {
    const int64_t size = smaller(given->record, given->history - done);
    const ssize_t put = write(file, state, (size_t)size);
    if (put != size) fail(path, put < 0 ? strerror(errno) : "short write");
  }
  if (fsync(file) != 0) fail(path, strerror(errno));
}

static void simulate(const Settings* settings, unsigned char* state) {
  char checkpoint[path_limit];
  char history[path_limit];
  snprintf(history, path_limit, "%s/history.%04d", settings->directory, rank);
  const int file = open(history, O_WRONLY | O_CREAT | O_EXCL, 0644);
  if (file < 0) fail(history, strerror(errno));
  for (long long step = 0; step < settings->steps; ++step) {
    compute(state, settings->transfer, settings->gap);
    snprintf(checkpoint, path_limit, "%s/checkpoint.%04lld", settings->directory, step);
    write_shared(checkpoint, state, settings->checkpoint, settings->transfer);
    append_history(file, history, state, settings);
  }
  if (close(file) != 0) fail(history, strerror(errno));
}

int main(int count, char** words) {
  Settings settings = {".", 0, 0.25, 4, 2 << 20, 4 << 20, 256 << 10, 1 << 20, 16 << 10};
  MPI_Init(&count, &words);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (!parse_arguments(&settings, count, words)) {
    if (rank == 0) fputs(usage, stderr);
    MPI_Finalize();
    return 2;
  }
  char input[path_limit];
  snprintf(input, path_limit, "%s/input.dat", settings.directory);
  unsigned char* state = malloc((size_t)settings.transfer);
  if (!state) fail("--transfer", "out of memory");

  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  if (settings.prepare) {
    compute(state, settings.transfer, 0);
    write_shared(input, state, settings.input, settings.transfer);
  } else {
    read_input(input, state, settings.input, settings.transfer);
    simulate(&settings, state);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) printf("%.6f seconds\n", MPI_Wtime() - start);
  free(state);
  MPI_Finalize();
  return 0;
}
