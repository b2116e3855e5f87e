// The HDF5 loops that trace_overhead.py times. Prints the loop's CPU seconds.
//   trace_overhead writes|cycles COUNT OPEN_DATASETS FILE
#include <hdf5.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double cpu_seconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return (double)time.tv_sec + ((double)time.tv_nsec / 1e9);
}

static hid_t check(hid_t result) {
  if (result < 0) exit(1);
  return result;
}

static hid_t create(hid_t file, const char* prefix, hsize_t number, hid_t space) {
  char name[40];
  snprintf(name, sizeof name, "%s%llu", prefix, (unsigned long long)number);
  return check(
      H5Dcreate2(file, name, H5T_NATIVE_INT, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
}

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const hsize_t count = strtoull(argv[2], NULL, 10);
  const hsize_t open_datasets = strtoull(argv[3], NULL, 10);
  const hsize_t length = 4;
  const int values[4] = {1, 2, 3, 4};
  const hid_t file = check(H5Fcreate(argv[4], H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
  const hid_t small = H5Screate_simple(1, &length, NULL);
  hid_t* held = calloc(open_datasets + 1, sizeof *held);
  for (hsize_t n = 0; n < open_datasets; ++n) held[n] = create(file, "open", n, small);

  const double began = cpu_seconds();
  if (strcmp(argv[1], "writes") == 0) {
    const hsize_t total = count * length;
    const hid_t space = H5Screate_simple(1, &total, NULL);
    const hid_t dataset = create(file, "d", 0, space);
    for (hsize_t start = 0; start < total; start += length) {
      check(H5Sselect_hyperslab(space, H5S_SELECT_SET, &start, NULL, &length, NULL));
      check(H5Dwrite(dataset, H5T_NATIVE_INT, small, space, H5P_DEFAULT, values));
    }
    check(H5Dclose(dataset));
  } else {
    for (hsize_t n = 0; n < count; ++n) {
      const hid_t dataset = create(file, "d", n, small);
      check(H5Dwrite(dataset, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
      check(H5Dclose(dataset));
    }
  }
  for (hsize_t n = 0; n < open_datasets; ++n) check(H5Dclose(held[n]));
  check(H5Fclose(file));
  printf("%.6f\n", cpu_seconds() - began);
  free(held);
  return 0;
}
