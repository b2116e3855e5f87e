// A forecast's history through PnetCDF, split by longitude: weather STEPS

#include <math.h>
#include <mpi.h>
#include <pnetcdf.h>
#include <stdio.h>
#include <stdlib.h>

enum { LEVELS = 6, ROWS = 96, COLUMNS = 96, CELLS = LEVELS * ROWS * COLUMNS, FIELDS = 3 };

static float fields[FIELDS][CELLS];

static void check(int status) {
  if (status == NC_NOERR) return;
  fprintf(stderr, "weather: %s\n", ncmpi_strerror(status));
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static void advance(float* field) {
  for (int sweep = 0; sweep < 40; sweep++) {
    for (int i = 1; i < CELLS; i++) field[i] = sinf(field[i] + field[i - 1] + 1);
  }
}

int main(int count, char** words) {
  int rank, ranks, file, axes[4], variables[FIELDS], requests[FIELDS];
  MPI_Init(&count, &words);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const long steps = strtol(words[1], NULL, 10);
  const char* names[FIELDS] = {"pressure", "humidity", "wind"};
  MPI_Offset start[] = {0, 0, 0, rank * COLUMNS};
  const MPI_Offset shape[] = {1, LEVELS, ROWS, COLUMNS};

  check(ncmpi_create(MPI_COMM_WORLD, "forecast.nc", NC_64BIT_DATA, MPI_INFO_NULL, &file));
  check(ncmpi_def_dim(file, "time", NC_UNLIMITED, &axes[0]));
  check(ncmpi_def_dim(file, "level", LEVELS, &axes[1]));
  check(ncmpi_def_dim(file, "latitude", ROWS, &axes[2]));
  check(ncmpi_def_dim(file, "longitude", ranks * COLUMNS, &axes[3]));
  for (int f = 0; f < FIELDS; f++) {
    check(ncmpi_def_var(file, names[f], NC_FLOAT, 4, axes, &variables[f]));
  }
  check(ncmpi_enddef(file));
  for (long step = 0; step < steps; step++) {
    advance(fields[step % FIELDS]);
    start[0] = step;
    // The first field goes out by itself, and the others as one merged request.
    check(ncmpi_put_vara_float_all(file, variables[0], start, shape, fields[0]));
    for (int f = 1; f < FIELDS; f++) {
      check(ncmpi_iput_vara_float(file, variables[f], start, shape, fields[f], &requests[f]));
    }
    check(ncmpi_wait_all(file, FIELDS - 1, requests + 1, NULL));
    if (step % 4 == 3) check(ncmpi_sync(file));
  }
  check(ncmpi_close(file));

  // Each rank reads its part of the last record by itself, which MPI-IO serves by sieving.
  check(ncmpi_open(MPI_COMM_WORLD, "forecast.nc", NC_NOWRITE, MPI_INFO_NULL, &file));
  check(ncmpi_begin_indep_data(file));
  for (int f = 0; f < FIELDS; f++) {
    check(ncmpi_get_vara_float(file, variables[f], start, shape, fields[f]));
  }
  check(ncmpi_close(file));
  return MPI_Finalize();
}
