// record_overhead writes|scattered|collectives COUNT FILE: prints the CPU seconds of the loop, and
// of MPI's end, in which Darshan writes its log.
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char** argv) {
  static char data[256];
  if (argc != 4) return 2;
  MPI_Init(&argc, &argv);
  const int file = open(argv[3], O_WRONLY | O_CREAT | O_TRUNC, 0600);
  const long count = atol(argv[2]);
  const char kind = *argv[1];
  const clock_t start = clock();
  for (long n = 0; n < count; ++n) {
    if (kind == 'c') {
      MPI_Allreduce(data, data + 8, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    } else if (kind == 's') {
      if (pwrite(file, data, sizeof data, random() % 4096 * 256) < 0) return 1;
    } else {
      // Staying within 16 MiB keeps the kernel's part small, and so flatters nobody.
      if (n % 65536 == 0) lseek(file, 0, SEEK_SET);
      if (write(file, data, sizeof data) < 0) return 1;
    }
  }
  close(file);
  MPI_Finalize();
  printf("%f\n", (double)(clock() - start) / CLOCKS_PER_SEC);
  return 0;
}
