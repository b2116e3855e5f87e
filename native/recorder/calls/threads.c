// The beginnings and ends of threads, where they sleep, and who wakes them.
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "calls/calls.h"
#include "recording/wrapping.h"

enum { kBeds = 1024, kNamedSemaphores = 256 };

// Shared by all objects whose addresses hash alike. A waker signs only if somebody sleeps.
typedef struct {
  atomic_int sleepers;
  const void* _Atomic object;
  atomic_uint_fast64_t waker;
  atomic_uint_fast64_t time;
} Bed;

typedef struct {
  void* (*body)(void*);
  void* argument;
  uint64_t number;
  unsigned inside;
} Birth;

static Bed beds[kBeds];
// Other processes know these by name, and not by address.
static struct {
  const void* address;
  uint64_t name;
} named[kNamedSemaphores];
static size_t named_count;

static void add_end(void* unused) {
  (void)unused;
  if (!recorder_is_watching()) return;
  Event row = recorder_enter_after(op_thread_end, clock_now(), 0);
  row.at[kOther] = pthread_self();
  recorder_add(&row);
  recorder_leave();
}

static void* live(void* given) {
  const Birth birth = *(Birth*)given;
  void* result;
  free(given);
  this_thread.number = birth.number;
  // What MPI starts works for MPI.
  this_thread.inside = birth.inside;
  pthread_cleanup_push(add_end, NULL);
  result = birth.body(birth.argument);
  pthread_cleanup_pop(1);
  return result;
}

WRAPPER(int, pthread_create, (pthread_t * id, void* how, void* (*body)(void*), void* argument)) {
  __typeof__(&wrap_pthread_create) function = NEXT(pthread_create);
  const uint64_t start = call_begin();
  Birth* birth = start ? malloc(sizeof *birth) : NULL;
  if (!birth) return function(id, how, body, argument);
  const uint64_t number = recorder_new_thread();
  *birth = (Birth){body, argument, number, this_thread.inside};
  Event row = recorder_enter_after(op_thread_spawn, start, 0);
  row.at[kDetail] = number;
  recorder_add(&row);
  recorder_leave();
  const int error = function(id, how, live, birth);
  if (error) free(birth);
  return error;
}

// clang-format off
WRAP_AS(int, pthread_join, (pthread_t id, void** value), (id, value), -result, op_thread_join,
        row.at[kOther] = id; if (result == 0) recorder_add(&row))
// clang-format on

static Bed* bed_of(const void* object) { return &beds[hash_step(0, (uintptr_t)object) % kBeds]; }

static void wake(const void* object) {
  Bed* bed = bed_of(object);
  if (atomic_load_explicit(&bed->sleepers, memory_order_relaxed) == 0 || !recorder_is_watching()) {
    return;
  }
  bed->waker = recorder_thread();
  bed->time = clock_now();
  bed->object = object;
}

static uint64_t name_of(const void* semaphore) {
  for (size_t n = 0; n < named_count && n < kNamedSemaphores; ++n) {
    if (named[n].address == semaphore) return named[n].name;
  }
  return 0;
}

static uint64_t lie_down(const void* object) {
  const uint64_t start = this_thread.inside ? 0 : call_begin();
  if (start) ++bed_of(object)->sleepers;
  return start;
}

// CPython's global lock is built from a condition variable, which lies in its runtime's state.
static const char* interpreter;
static size_t interpreter_size;

__attribute__((constructor)) static void find_interpreter(void) {
  Dl_info place;
  const ElfW(Sym)* symbol = NULL;
  interpreter = dlsym(RTLD_DEFAULT, "_PyRuntime");
  if (!interpreter) {
    dlerror();
  } else if (dladdr1(interpreter, &place, (void**)&symbol, RTLD_DL_SYMENT) && symbol) {
    interpreter_size = symbol->st_size;
  }
}

static void get_up(Operation operation, const void* object, uint64_t start, bool has_failed) {
  if (!start) return;
  Bed* bed = bed_of(object);
  --bed->sleepers;
  if (clock_now() - start < kShortestWait) return;
  if ((uintptr_t)object - (uintptr_t)interpreter < interpreter_size) operation = op_interpreter;
  Event row = recorder_enter_after(operation, start, has_failed ? -1 : 0);
  const uint64_t name = operation == op_semaphore ? name_of(object) : 0;
  row.at[kResult] = 0;
  row.at[kOther] = name ? name : (uintptr_t)object;
  if (name) row.at[kFlags] |= kBetweenProcesses;
  if (!has_failed && bed->object == object && bed->time >= start) {
    row.at[kDetail] = bed->waker;
    row.at[kOffset] = bed->time - start;
  }
  recorder_add(&row);
  recorder_leave();
}

#define SLEEP(name, operation)                                 \
  WRAPPER(int, name, (void* object, long a, long b, long c)) { \
    __typeof__(&wrap_##name) function = NEXT(name);            \
    const uint64_t start = lie_down(object);                   \
    const int result = function(object, a, b, c);              \
    get_up(operation, object, start, result != 0);             \
    return result;                                             \
  }
#define WAKE(name)                     \
  WRAPPER(int, name, (void* object)) { \
    wake(object);                      \
    return NEXT(name)(object);         \
  }

// clang-format off
SLEEP(sem_wait, op_semaphore)
SLEEP(sem_timedwait, op_semaphore)
SLEEP(sem_clockwait, op_semaphore)
SLEEP(pthread_cond_wait, op_condition)
SLEEP(pthread_cond_timedwait, op_condition)
SLEEP(pthread_cond_clockwait, op_condition)
WAKE(pthread_cond_signal)
WAKE(pthread_cond_broadcast)
WAKE(pthread_mutex_unlock)
// clang-format on

WRAPPER(int, pthread_mutex_lock, (pthread_mutex_t * mutex)) {
  const int tried = pthread_mutex_trylock(mutex);
  if (tried != EBUSY) return tried;
  const uint64_t start = lie_down(mutex);
  const int result = NEXT(pthread_mutex_lock)(mutex);
  get_up(op_mutex, mutex, start, result != 0);
  return result;
}

// The last to arrive wakes the others.
WRAPPER(int, pthread_barrier_wait, (void* barrier)) {
  wake(barrier);
  const uint64_t start = lie_down(barrier);
  const int result = NEXT(pthread_barrier_wait)(barrier);
  get_up(op_condition, barrier, start, false);
  return result;
}

WRAPPER(int, sem_post, (void* semaphore)) {
  const uint64_t name = name_of(semaphore);
  if (name && recorder_is_watching()) {
    Event row = recorder_enter_after(op_post, clock_now(), 0);
    row.at[kOther] = name;
    recorder_add(&row);
    recorder_leave();
  }
  wake(semaphore);
  return NEXT(sem_post)(semaphore);
}

WRAPPER(sem_t*, sem_open, (const char* name, int flags, unsigned mode, unsigned value)) {
  sem_t* semaphore = NEXT(sem_open)(name, flags, mode, value);
  if (semaphore == SEM_FAILED || !recorder_is_watching()) return semaphore;
  uint64_t hash = 0;
  for (; *name; ++name) hash = hash_step(hash, (uint8_t)*name);
  recorder_enter();
  size_t slot = 0;
  while (slot < kNamedSemaphores && named[slot].address != semaphore) ++slot;
  if (slot == kNamedSemaphores) slot = named_count++ % kNamedSemaphores;
  named[slot].address = semaphore;
  named[slot].name = (hash >> 16U) | 1U;
  recorder_leave();
  return semaphore;
}

static const char* unseen_in(long number) {
  switch (number) {
#ifdef SYS_io_uring_setup
    case SYS_io_uring_setup: return "io_uring";
#endif
    case SYS_io_setup: return "Linux's asynchronous I/O";
    case SYS_openat:
    case SYS_pread64:
    case SYS_pwrite64: return "raw system calls";
    default: return NULL;
  }
}

// The locks of Rust and of C++20 sleep through this.
WRAPPER(long, syscall, (long number, void* a, long b, long c, long d, long e, long f)) {
  const long command = number == SYS_futex ? b & FUTEX_CMD_MASK : -1;
  if (command == FUTEX_WAKE || command == FUTEX_WAKE_BITSET) wake(a);
  if (unseen_in(number) && !this_thread.inside && recorder_is_watching()) {
    recorder_enter();
    recorder_unseen(unseen_in(number));
    recorder_leave();
  }
  const uint64_t start = command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET ? lie_down(a) : 0;
  const long result = NEXT(syscall)(number, a, b, c, d, e, f);
  get_up(op_futex, a, start, result < 0);
  return result;
}
