// Each rank writes bytes of 1 through each kind of view, to a file of its own.
#include <mpi.h>
#include <stdio.h>
#include <string.h>

static char data[4096];
static int rank;

static void write_through(const char* kind, MPI_Datatype type) {
  char name[64];
  MPI_File file;
  MPI_Request request;
  snprintf(name, sizeof name, "%s.%d", kind, rank);
  MPI_Type_commit(&type);
  MPI_File_open(MPI_COMM_SELF, name, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
  MPI_File_set_view(file, 24, MPI_INT, type, "native", MPI_INFO_NULL);
  MPI_File_write(file, data, 5, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_write_all(file, data, 31, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_iwrite_at(file, 41, data, 9, MPI_INT, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_File_write_at_all_begin(file, 53, data, 60, MPI_INT);
  MPI_File_write_at_all_end(file, data, MPI_STATUS_IGNORE);
  MPI_File_close(&file);
  MPI_Type_free(&type);
}

static void views(void) {
  MPI_Datatype type, inner;
  MPI_Type_contiguous(4, MPI_INT, &type);
  write_through("contiguous", type);
  MPI_Type_vector(5, 2, 7, MPI_INT, &type);
  write_through("vector", type);
  MPI_Type_indexed(3, (int[]){1, 4, 2}, (int[]){2, 5, 20}, MPI_INT, &type);
  write_through("indexed", type);
  MPI_Type_create_hindexed_block(3, 2, (MPI_Aint[]){0, 16, 64}, MPI_INT, &type);
  write_through("blocks", type);
  MPI_Type_create_subarray(3, (int[]){4, 5, 6}, (int[]){2, 3, 2}, (int[]){1, rank, 3},
                           rank ? MPI_ORDER_FORTRAN : MPI_ORDER_C, MPI_INT, &type);
  write_through("subarray", type);
  MPI_Type_create_darray(
      4, rank + 1, 2, (int[]){7, 9}, (int[]){MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC},
      (int[]){MPI_DISTRIBUTE_DFLT_DARG, 2}, (int[]){2, 2}, MPI_ORDER_C, MPI_INT, &type);
  write_through("darray", type);
  MPI_Type_create_hvector(2, 1, 12, MPI_INT, &inner);
  MPI_Type_create_struct(2, (int[]){2, 3}, (MPI_Aint[]){0, 48}, (MPI_Datatype[]){inner, MPI_INT},
                         &inner);
  MPI_Type_create_resized(inner, 0, 100, &type);
  write_through("nested", type);
#if MPI_VERSION >= 4
  MPI_Type_create_subarray_c(2, (MPI_Count[]){5, 6}, (MPI_Count[]){3, 2}, (MPI_Count[]){1, 3},
                             MPI_ORDER_C, MPI_INT, &type);
  write_through("large", type);
#endif
}

static void together(void) {
  MPI_File file;
  MPI_Info info;
  MPI_Info_create(&info);
  MPI_Info_set(info, "cb_buffer_size", "65536");
  MPI_Info_set(info, "cb_config_list", "nowhere:1,*:1");
  for (int n = 0; n < 500; ++n) MPI_Barrier(MPI_COMM_WORLD);
  MPI_File_open(MPI_COMM_WORLD, "shared", MPI_MODE_CREATE | MPI_MODE_WRONLY, info, &file);
  if (rank == 1) MPI_Recv(data, 1, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_File_write_at(file, 100 * rank, data, 100, MPI_BYTE, MPI_STATUS_IGNORE);
  if (rank == 0) MPI_Send(data, 1, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
  MPI_Bcast(data, 1, MPI_BYTE, 1, MPI_COMM_WORLD);
  MPI_File_close(&file);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  memset(data, 1, sizeof data);
  views();
  together();
  return MPI_Finalize();
}
