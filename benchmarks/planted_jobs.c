// Ordinary MPI programs, each with one fault. Usage: planted_jobs JOB DIRECTORY [fixed]
// With `fixed`, the job does what the remedy of `iotwin diagnose` says. remedies.py runs them.

#include <hdf5.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { KIB = 1024, MIB = 1024 * 1024 };

static int rank, ranks;
static char path[4096];
static char data[16 * MIB];

static MPI_File open_shared(void) {
  MPI_File file;
  MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
  MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
  return file;
}

// From `start` on, this rank sees one piece in every `stride` bytes.
static void see_pieces(MPI_File file, MPI_Offset start, int piece, MPI_Aint stride) {
  MPI_Datatype one, spaced;
  MPI_Type_contiguous(piece, MPI_BYTE, &one);
  MPI_Type_create_resized(one, 0, stride, &spaced);
  MPI_Type_commit(&spaced);
  MPI_File_set_view(file, start, MPI_BYTE, spaced, "native", MPI_INFO_NULL);
  MPI_Type_free(&one);
  MPI_Type_free(&spaced);
}

// Each rank writes its columns of a matrix, and then reads them.
static void columns(bool collectively, bool writes) {
  MPI_File file = open_shared();
  see_pieces(file, rank * KIB, KIB, ranks * KIB);
  if (writes) {
    (collectively ? MPI_File_write_all : MPI_File_write)(file, data, MIB, MPI_BYTE,
                                                         MPI_STATUS_IGNORE);
  } else {
    (collectively ? MPI_File_read_all : MPI_File_read)(file, data, MIB, MPI_BYTE,
                                                       MPI_STATUS_IGNORE);
  }
  MPI_File_close(&file);
}

// Records of eight variables, written a variable at a time or all at once.
static void records(bool at_once) {
  const int variables = 8, calls = at_once ? 1 : variables, piece = variables * KIB / calls;
  MPI_File file = open_shared();
  for (int call = 0; call < calls; call++) {
    see_pieces(file, rank * variables * KIB + call * piece, piece, ranks * variables * KIB);
    MPI_File_write_all(file, data, 64 * piece, MPI_BYTE, MPI_STATUS_IGNORE);
  }
  MPI_File_close(&file);
}

// Steps of work that falls to the last rank or is shared, each ended by a collective write.
static void steps(bool balanced) {
  const int work = 400000;
  MPI_File file = open_shared();
  for (int step = 0; step < 5; step++) {
    usleep(balanced ? work / ranks : work * (rank == ranks - 1));
    MPI_File_write_at_all(file, (MPI_Offset)(step * ranks + rank) * MIB, data, MIB, MPI_BYTE,
                          MPI_STATUS_IGNORE);
  }
  MPI_File_close(&file);
}

enum { FRAMES = 16, SIDE = 512 };

// Frames of a film, in chunks of one frame or of one row through all frames.
static void make_film(bool by_row) {
  const hsize_t shape[] = {FRAMES, SIDE, SIDE}, frame[] = {1, SIDE, SIDE};
  const hsize_t row[] = {FRAMES, 1, SIDE};
  const hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
  const hid_t layout = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_chunk(layout, 3, by_row ? row : frame);
  H5Pset_fletcher32(layout);
  const hid_t film = H5Dcreate2(file, "film", H5T_NATIVE_FLOAT, H5Screate_simple(3, shape, NULL),
                                H5P_DEFAULT, layout, H5P_DEFAULT);
  if (H5Dwrite(film, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, data) < 0) exit(1);
  H5Dclose(film);
  H5Fclose(file);
}

// Follows one row of pixels through the film.
static void read_film(void) {
  const hsize_t start[] = {0, 100, 0}, count[] = {FRAMES, 1, SIDE};
  const hid_t file = H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT);
  const hid_t film = H5Dopen2(file, "film", H5P_DEFAULT), chosen = H5Dget_space(film);
  H5Sselect_hyperslab(chosen, H5S_SELECT_SET, start, NULL, count, NULL);
  const hid_t memory = H5Screate_simple(3, count, NULL);
  if (H5Dread(film, H5T_NATIVE_FLOAT, memory, chosen, H5P_DEFAULT, data) < 0) exit(1);
  H5Dclose(film);
  H5Fclose(file);
}

// HDF5 fills a dataset, and the program then writes all of it.
static void write_filled(bool unfilled) {
  const hsize_t size = 8 * MIB;
  const char nothing = -1;
  const hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
  const hid_t layout = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_fill_value(layout, H5T_NATIVE_CHAR, &nothing);
  H5Pset_alloc_time(layout, H5D_ALLOC_TIME_EARLY);
  if (unfilled) H5Pset_fill_time(layout, H5D_FILL_TIME_NEVER);
  const hid_t field = H5Dcreate2(file, "field", H5T_NATIVE_CHAR, H5Screate_simple(1, &size, NULL),
                                 H5P_DEFAULT, layout, H5P_DEFAULT);
  if (H5Dwrite(field, H5T_NATIVE_CHAR, H5S_ALL, H5S_ALL, H5P_DEFAULT, data) < 0) exit(1);
  H5Dclose(field);
  H5Fclose(file);
}

// Each rank writes its column of a table.
static void write_table(bool collectively) {
  const hsize_t shape[] = {1200, ranks}, start[] = {0, rank}, count[] = {shape[0], 1};
  const hid_t access = H5Pcreate(H5P_FILE_ACCESS), transfer = H5Pcreate(H5P_DATASET_XFER);
  H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
  H5Pset_dxpl_mpio(transfer, collectively ? H5FD_MPIO_COLLECTIVE : H5FD_MPIO_INDEPENDENT);
  const hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access);
  const hid_t chosen = H5Screate_simple(2, shape, NULL), memory = H5Screate_simple(2, count, NULL);
  const hid_t table =
      H5Dcreate2(file, "table", H5T_NATIVE_DOUBLE, chosen, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
  H5Sselect_hyperslab(chosen, H5S_SELECT_SET, start, NULL, count, NULL);
  if (H5Dwrite(table, H5T_NATIVE_DOUBLE, memory, chosen, transfer, data) < 0) exit(1);
  H5Dclose(table);
  H5Fclose(file);
}

int main(int count, char** words) {
  if (count < 3) return 2;
  MPI_Init(&count, &words);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const char* job = words[1];
  const bool fixed = count > 3;
  snprintf(path, sizeof path, "%s/data", words[2]);
  if (strcmp(job, "write-columns") == 0) {
    columns(fixed, true);
  } else if (strcmp(job, "read-columns") == 0) {
    columns(fixed, false);
  } else if (strcmp(job, "records") == 0) {
    records(fixed);
  } else if (strcmp(job, "steps") == 0) {
    steps(fixed);
  } else if (strcmp(job, "make-film") == 0) {
    make_film(fixed);
  } else if (strcmp(job, "read-film") == 0) {
    read_film();
  } else if (strcmp(job, "write-filled") == 0) {
    write_filled(fixed);
  } else if (strcmp(job, "write-table") == 0) {
    write_table(fixed);
  } else {
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  return MPI_Finalize();
}
