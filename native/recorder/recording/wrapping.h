// Stands in for a function of another library. A wrapper has its own name in C and the function's
// only for the linker, so that headers which redirect or inline the function do not get in the way.
#pragma once

#include "recording/recorder.h"

// The function that the program would have called, or NULL.
void* wrapping_find(const char* name);

// Begins a wrapper's definition. In its body, NEXT(name) is the function that it stands in for.
#define WRAPPER(type, name, parameters)                                              \
  __attribute__((visibility("default"))) type wrap_##name parameters __asm__(#name); \
  type wrap_##name parameters

#define NEXT(name)                                               \
  ({                                                             \
    static void* _Atomic next;                                   \
    if (__builtin_expect(!next, 0)) next = wrapping_find(#name); \
    (__typeof__(&wrap_##name))next;                              \
  })

// A whole wrapper. `outcome` is negative if the call failed. The last arguments run with the
// recorder entered, and see the `result` and the call's `row`.
#define WRAP_AS(...) WRAP_EXPANDED(__VA_ARGS__)
#define WRAP_EXPANDED(type, name, parameters, arguments, outcome, operation, ...) \
  WRAPPER(type, name, parameters) {                                               \
    __typeof__(&wrap_##name) function = NEXT(name);                               \
    const uint64_t start = call_begin();                                          \
    type result = function arguments;                                             \
    if (start) {                                                                  \
      Event row = recorder_enter_after(operation, start, outcome);                \
      __VA_ARGS__;                                                                \
      recorder_leave();                                                           \
    }                                                                             \
    return result;                                                                \
  }
#define WRAP(type, name, parameters, arguments, ...) \
  WRAP_AS(type, name, parameters, arguments, result, __VA_ARGS__)

// The same for a function and its twin with 64-bit offsets.
#define WRAP_64(type, name, ...) WRAP(type, name, __VA_ARGS__) WRAP(type, name##64, __VA_ARGS__)
#define WRAP_64_AS(type, name, ...) \
  WRAP_AS(type, name, __VA_ARGS__) WRAP_AS(type, name##64, __VA_ARGS__)
