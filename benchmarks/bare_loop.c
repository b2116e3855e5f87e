/* The yardstick: nothing but the system calls. Prints the seconds from open to close, first of
 * writing and then of reading.
 *
 * usage: bare_loop FILE TRANSFER COUNT */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

int main(int count, char** arguments) {
  if (count != 4) return 2;
  const long size = atol(arguments[2]);
  const long calls = atol(arguments[3]);
  char* buffer = aligned_alloc(4096, (size / 4096 + 1) * 4096);
  for (long at = 0; at < size; ++at) buffer[at] = (char)rand();

  const double began = now();
  int file = open(arguments[1], O_WRONLY | O_CREAT | O_EXCL, 0666);
  for (long call = 0; call < calls; ++call) {
    if (pwrite(file, buffer, size, call * size) != size) return 1;
  }
  close(file);
  const double written = now();
  file = open(arguments[1], O_RDONLY);
  for (long call = 0; call < calls; ++call) {
    if (pread(file, buffer, size, call * size) != size) return 1;
  }
  close(file);
  printf("%.9f %.9f\n", written - began, now() - written);
  return unlink(arguments[1]);
}
