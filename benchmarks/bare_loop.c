/* The yardstick: nothing but the system calls. Prints the seconds from open to close, first of
 * writing and then of reading. With `threaded`, an idle thread stands in for those of an MPI.
 *
 * usage: bare_loop FILE TRANSFER COUNT [threaded] */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void* idle(void* nothing) {
  pause();
  return nothing;
}

int main(int count, char** arguments) {
  pthread_t thread;
  if (count < 4 || (count > 4 && pthread_create(&thread, NULL, idle, NULL) != 0)) return 2;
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
