// For two ranks: collective calls that stay so and that fall back, and one call on two datasets.
#include <hdf5.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
  H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
  const hid_t file = H5Fcreate("parallel.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);

  const hsize_t count = 100;
  const hsize_t start = count * rank;
  const hsize_t total = count * ranks;
  const hid_t in_file = H5Screate_simple(1, &total, NULL);
  const hid_t in_memory = H5Screate_simple(1, &count, NULL);
  hid_t sets[2];
  for (int n = 0; n < 2; ++n) {
    sets[n] = H5Dcreate2(file, n ? "transformed" : "plain", H5T_NATIVE_INT, in_file, H5P_DEFAULT,
                         H5P_DEFAULT, H5P_DEFAULT);
  }
  H5Sselect_hyperslab(in_file, H5S_SELECT_SET, &start, NULL, &count, NULL);
  int values[2][100] = {{0}};
  for (int n = 0; n < 2; ++n) {
    const hid_t transfer = H5Pcreate(H5P_DATASET_XFER);
    H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);
    if (n) H5Pset_selection_io(transfer, H5D_SELECTION_IO_MODE_OFF);
    if (n) H5Pset_data_transform(transfer, "x+1");
    H5Dwrite(sets[n], H5T_NATIVE_INT, in_memory, in_file, transfer, values[n]);
    H5D_mpio_actual_io_mode_t mode = 0;
    H5Pget_mpio_actual_io_mode(transfer, &mode);
    if ((mode == H5D_MPIO_NO_COLLECTIVE) != n) return 1;
    H5Pclose(transfer);
  }
  H5Dread_multi(2, sets, (hid_t[]){H5T_NATIVE_INT, H5T_NATIVE_INT}, (hid_t[]){in_memory, in_memory},
                (hid_t[]){in_file, in_file}, H5P_DEFAULT, (void*[]){values[0], values[1]});
  // Rank 0 reads every other element while the others take part with nothing.
  const hsize_t stride = 2;
  H5Sselect_hyperslab(in_file, H5S_SELECT_SET, &(hsize_t){0}, &stride, &count, NULL);
  if (rank > 0) H5Sselect_none(in_file);
  if (rank > 0) H5Sselect_none(in_memory);
  const hid_t together = H5Pcreate(H5P_DATASET_XFER);
  H5Pset_dxpl_mpio(together, H5FD_MPIO_COLLECTIVE);
  H5Dread(sets[0], H5T_NATIVE_INT, in_memory, in_file, together, values[0]);
  H5Dclose(sets[0]);
  H5Dclose(sets[1]);
  H5Dclose(H5Dopen2(file, "plain", H5P_DEFAULT));
  H5Fclose(file);
  MPI_Finalize();
  return values[1][0] != 1;
}
