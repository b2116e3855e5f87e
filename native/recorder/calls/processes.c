// The beginnings and ends of processes, and waits for them.
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/wait.h>
#include <unistd.h>

#include "calls/calls.h"
#include "recording/descriptors.h"
#include "recording/wrapping.h"

// Where the child is not known, its id is 0.
static void add_child(Operation operation, uint64_t start, pid_t child) {
  if (!start || child < 0) return;
  Event row = recorder_enter_after(operation, start, 0);
  row.at[kOther] = (uint64_t)child;
  if (operation == op_spawn) recorder_define(kChildDefinition, &row.at[kOther], 1, "");
  recorder_add(&row);
  recorder_leave();
}

static uint64_t before_child(void) {
  if (!recorder_is_watching()) return 0;
  recorder_enter();
  descriptors_share();
  recorder_leave();
  return clock_now();
}

WRAPPER(pid_t, fork, (void)) {
  const uint64_t start = before_child();
  const pid_t child = NEXT(fork)();
  if (child > 0) add_child(op_spawn, start, child);
  return child;
}

#ifdef __x86_64__
__attribute__((used)) static void* before_vfork(void) {
  static void* next;
  if (!next) next = wrapping_find("vfork");
  add_child(op_spawn, before_child(), 0);
  this_thread.may_be_vforked = true;
  return next;
}

// vfork returns twice on one stack, so no frame of a wrapper may stay there.
__attribute__((naked)) WRAPPER(pid_t, vfork, (void)) {
  __asm__("push %rax; call before_vfork; pop %rcx; jmp *%rax");
}
#else
WRAPPER(pid_t, vfork, (void)) { return wrap_fork(); }
#endif

#define SPAWN(name)                                                                        \
  WRAPPER(int, name,                                                                       \
          (pid_t * child, void* path, void* actions, void* how, void* words, void* env)) { \
    const uint64_t start = before_child();                                                 \
    const int error = NEXT(name)(child, path, actions, how, words, env);                   \
    if (!error) add_child(op_spawn, start, child ? *child : 0);                            \
    return error;                                                                          \
  }
SPAWN(posix_spawn)
SPAWN(posix_spawnp)

WRAPPER(int, system, (const char* command)) {
  add_child(op_spawn, before_child(), 0);
  const uint64_t start = call_begin();
  const int status = NEXT(system)(command);
  add_child(op_join, start, 0);
  return status;
}

WRAPPER(FILE*, popen, (const char* command, const char* mode)) {
  const uint64_t start = before_child();
  FILE* stream = NEXT(popen)(command, mode);
  if (start && stream) {
    streams_observe(stream);
    add_child(op_spawn, start, 0);
  }
  return stream;
}

WRAPPER(int, pclose, (FILE * stream)) {
  const unsigned fd = (unsigned)fileno(stream);
  const uint64_t start = call_begin();
  const int status = NEXT(pclose)(stream);
  if (!start) return status;
  add_child(op_join, start, 0);
  recorder_enter();
  descriptors_forget(fd, fd);
  recorder_leave();
  return status;
}

#define JOIN(name, parameters, arguments, child)                                      \
  WRAP(int, name, parameters, arguments, op_join, row.at[kOther] = (uint64_t)(child); \
       if (result >= 0 && row.at[kOther]) recorder_add(&row))

// clang-format off
JOIN(wait, (int* status), (status), result)
JOIN(waitpid, (pid_t id, int* status, int how), (id, status, how), result)
JOIN(wait3, (int* status, int how, void* usage), (status, how, usage), result)
JOIN(wait4, (pid_t id, int* status, int how, void* usage), (id, status, how, usage), result)
JOIN(waitid, (int kind, id_t id, siginfo_t* found, int how), (kind, id, found, how),
     result == 0 && found ? found->si_pid : 0)
// clang-format on

// The new program starts a file of its own. If there is none, the reader knows what went unseen.
static void end(bool is_replaced) {
  if (!recorder_is_watching()) return;
  recorder_enter();
  recorder_end(is_replaced);
  recorder_leave();
}

static int resume(int result) {
  if (!recorder_is_watching()) return result;
  recorder_enter();
  recorder_resume();
  recorder_leave();
  return result;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define EXEC(name, parameters, arguments)    \
  WRAPPER(int, name, parameters) {           \
    end(true);                               \
    const int result = NEXT(name) arguments; \
    return resume(result);                   \
  }
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
EXEC(execve, (const char* path, char** words, char** env), (path, words, env))
EXEC(execvpe, (const char* path, char** words, char** env), (path, words, env))
EXEC(execv, (const char* path, char** words), (path, words))
EXEC(execvp, (const char* path, char** words), (path, words))
EXEC(fexecve, (int fd, char** words, char** env), (fd, words, env))
EXEC(execveat, (int at, const char* path, char** words, char** env, int flags),
     (at, path, words, env, flags))
// clang-format on

#define EXEC_LISTED(name, function, environment)                              \
  WRAPPER(int, name, (const char* path, char* first, ...)) {                  \
    va_list rest;                                                             \
    size_t count = 1;                                                         \
    va_start(rest, first);                                                    \
    for (const char* word = first; word; word = va_arg(rest, char*)) ++count; \
    va_end(rest);                                                             \
    char* words[count];                                                       \
    words[0] = first;                                                         \
    va_start(rest, first);                                                    \
    for (size_t n = 1; n < count; ++n) words[n] = va_arg(rest, char*);        \
    char** env = environment;                                                 \
    va_end(rest);                                                             \
    return function(path, words, env);                                        \
  }
EXEC_LISTED(execl, wrap_execve, environ)
EXEC_LISTED(execlp, wrap_execvpe, environ)
EXEC_LISTED(execle, wrap_execve, va_arg(rest, char**))

#define EXIT(name)                    \
  WRAPPER(void, name, (int status)) { \
    end(false);                       \
    NEXT(name)(status);               \
  }
EXIT(_exit)
EXIT(_Exit)
EXIT(quick_exit)

// Pools of workers and batch systems end processes with SIGTERM. While the program leaves that at
// its default, the recorder's handler takes the default's place, and is reported as the default.
static const struct sigaction kRescue = {.sa_handler = recorder_rescue, .sa_flags = SA_RESTART};

static bool is_rescued(int number, sighandler_t handler) {
  return number == SIGTERM && handler == SIG_DFL && recorder_is_watching();
}

WRAPPER(int, sigaction, (int number, const struct sigaction* action, struct sigaction* old)) {
  const bool rescues = action && is_rescued(number, action->sa_handler);
  const int result = NEXT(sigaction)(number, rescues ? &kRescue : action, old);
  if (result == 0 && old && old->sa_handler == recorder_rescue) *old = (struct sigaction){0};
  return result;
}

#define SIGNAL(name)                                                                 \
  WRAPPER(sighandler_t, name, (int number, sighandler_t handler)) {                  \
    sighandler_t old =                                                               \
        NEXT(name)(number, is_rescued(number, handler) ? recorder_rescue : handler); \
    return old == recorder_rescue ? SIG_DFL : old;                                   \
  }
SIGNAL(signal)
SIGNAL(__sysv_signal)

// The first process of a container ignores a signal that it has left at its default.
void processes_start(void) {
  struct sigaction old;
  if (getpid() != 1 && wrap_sigaction(SIGTERM, NULL, &old) == 0 && old.sa_handler == SIG_DFL) {
    wrap_sigaction(SIGTERM, &kRescue, NULL);
  }
}

void processes_die_of(int signal_number) {
  NEXT(sigaction)(signal_number, &(struct sigaction){0}, NULL);
  kill(getpid(), signal_number);
}
