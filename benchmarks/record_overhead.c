// record_overhead KIND COUNT FILE: makes about COUNT calls, and prints the CPU seconds of the loop
// and of MPI's end, in which Darshan writes its log.
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { BLOCK = 256, BLOCKS = 65536, READERS = 4, SAMPLES = 5000, BATCH = 32 };
enum { LONGEST = 9000 };

static char data[LONGEST];
static const char* path;
static sem_t wanted, loaded;

static long must(long result) {
  if (result < 0) perror(path), exit(1);
  return result;
}

static int open_numbered(long number, int flags) {
  char name[4096];
  snprintf(name, sizeof name, "%s.%ld", path, number);
  return must(open(name, flags, 0600));
}

static void* reader(void* batches) {
  for (long n = 0; n < (long)batches; ++n) {
    sem_wait(&wanted);
    for (int sample = 0; sample < BATCH; ++sample) {
      char own[LONGEST];
      const int file = open_numbered(random() % SAMPLES, O_RDONLY);
      must(read(file, own, LONGEST));
      close(file);
    }
    sem_post(&loaded);
  }
  return NULL;
}

static void load(long count) {
  const long batches = count / (3 * BATCH + 4) / READERS;
  pthread_t readers[READERS];
  sem_init(&wanted, 0, 2 * READERS);
  sem_init(&loaded, 0, 0);
  for (int n = 0; n < READERS; ++n) pthread_create(&readers[n], NULL, reader, (void*)batches);
  for (long n = 0; n < batches * READERS; ++n) sem_wait(&loaded), usleep(100), sem_post(&wanted);
  for (int n = 0; n < READERS; ++n) pthread_join(readers[n], NULL);
}

// Only the latest files are kept, or millions would fill the disk.
static void create(long files, int noise) {
  char old[4096];
  for (long n = 0; n < files; ++n) {
    const int file = open_numbered(n, O_WRONLY | O_CREAT | O_TRUNC);
    must(write(file, data, BLOCK + random() % (noise + 1)));
    close(file);
    snprintf(old, sizeof old, "%s.%ld", path, n - SAMPLES);
    if (n >= SAMPLES) must(unlink(old));
  }
}

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  MPI_Init(&argc, &argv);
  const char* kind = argv[1];
  const long count = atol(argv[2]);
  const int file = open(path = argv[3], O_RDWR | O_CREAT | O_TRUNC, 0600);
  const clock_t start = clock();
  if (!strcmp(kind, "collectives")) {
    for (long n = 0; n < count; ++n) {
      MPI_Allreduce(data, data + 8, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
  } else if (!strcmp(kind, "scattered")) {
    must(ftruncate(file, BLOCKS * BLOCK));
    for (long n = 0; n < count; ++n) must(pread(file, data, BLOCK, random() % BLOCKS * BLOCK));
  } else if (!strcmp(kind, "alternating")) {
    const int files[] = {file, open_numbered(0, O_WRONLY | O_CREAT | O_TRUNC)};
    for (long n = 0; n < count; ++n) must(write(files[n % 2], data, 16 + n % 2 * 8));
  } else if (!strcmp(kind, "reopening")) {
    for (long n = 0; n < count; n += 4) {
      struct stat status;
      const int again = open_numbered(0, O_WRONLY | O_CREAT | O_APPEND);
      must(fstat(again, &status));
      must(write(again, data, 16));
      close(again);
    }
  } else if (!strcmp(kind, "creating")) {
    create(count / 4, 0);
  } else if (!strcmp(kind, "loading")) {
    create(SAMPLES, LONGEST - BLOCK);
    load(count);
  } else {
    for (long n = 0; n < count; ++n) {
      // Staying within 16 MiB keeps the kernel's part small, and so flatters nobody.
      if (n % BLOCKS == 0) lseek(file, 0, SEEK_SET);
      must(write(file, data, BLOCK));
    }
  }
  close(file);
  MPI_Finalize();
  printf("%f\n", (double)(clock() - start) / CLOCKS_PER_SEC);
  return 0;
}
