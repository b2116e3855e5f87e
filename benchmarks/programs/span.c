// Preloaded, this appends to the file $SPAN_NOTES when MPI_Init returned and when MPI_Finalize was
// called. Those are the ends of what a Darshan log covers. Without MPI's headers it serves any MPI.

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static void note(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  const int notes = open(getenv("SPAN_NOTES"), O_WRONLY | O_APPEND);
  if (dprintf(notes, "%ld.%09ld\n", now.tv_sec, now.tv_nsec) < 0) abort();
  close(notes);
}

// Python loads MPI privately, where only the library that calls MPI_Init can find it.
static void* next(const char* name, const void* caller) {
  static void* library;
  void* found = dlsym(RTLD_NEXT, name);
  Dl_info place;
  if (!found && !library && dladdr(caller, &place)) {
    library = dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  }
  if (!found && library) found = dlsym(library, name);
  if (!found) abort();
  return found;
}

#define NEXT(name) ((__typeof__(&name))next(#name, __builtin_return_address(0)))

static int noted(int status) {
  note();
  return status;
}

// Fortran's bindings call the names that begin with P.
#define WRAP(prefix)                                                        \
  int prefix##_Init(int* count, char*** words) {                            \
    return noted(NEXT(prefix##_Init)(count, words));                        \
  }                                                                         \
  int prefix##_Init_thread(int* count, char*** words, int want, int* got) { \
    return noted(NEXT(prefix##_Init_thread)(count, words, want, got));      \
  }                                                                         \
  int prefix##_Finalize(void) {                                             \
    note();                                                                 \
    return NEXT(prefix##_Finalize)();                                       \
  }

WRAP(MPI)
WRAP(PMPI)
