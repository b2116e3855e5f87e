// What the callbacks share. They call the connector below directly, not through HDF5's H5VL
// functions: that is faster, and leaves error stacks just as they are without a tracer.
#pragma once

#include "library.h"
#include "recording/span.h"

// What HDF5 holds in place of an object, a request or a wrapping context of the connector below.
typedef struct {
  void* under;
  const H5VL_class_t* below;
  Library* library;
  Object* object;
  uint64_t detour;  // Of a file that was found from one of its objects; see object_in.
  bool keeps_file_open;
} Handle;

// Calls a callback of the connector below, or fails if it has none.
#define CALL(handle, callback, ...) \
  ((handle)->below->callback ? (handle)->below->callback(__VA_ARGS__) : -1)
#define CALL_FOR_OBJECT(handle, callback, ...) \
  ((handle)->below->callback ? (handle)->below->callback(__VA_ARGS__) : NULL)

// The body of a callback that only passes its arguments on, and records that.
#define RETURN_TRACED(handle, operation, request, callback, ...)      \
  const Handle own = *(const Handle*)(handle);                        \
  Span span;                                                          \
  span_begin(&span, own.library, operation, own.object);              \
  const herr_t result = CALL(&own, callback, own.under, __VA_ARGS__); \
  return finish_call(&span, &own, result, request)

// Null if `under` is, or if memory runs out.
Handle* handle_new(const Handle* like, void* under, Object* object);
void handle_free(Handle* handle);

// The record of the object called `name` at a location, which may not exist yet, as a reference.
Object* object_at(const Handle* parent, ObjectKind kind, Location location, const char* name);
void begin_named(Span* span, const Handle* parent, Operation operation, ObjectKind kind,
                 Location location, const char* name);

// The record of an object that was opened without a name, as a reference.
Object* identify(const Handle* like, void* under, H5I_type_t type);

// These end a span. The first two expect it to be still running, the last to be stopped.
herr_t finish_call(Span* span, const Handle* like, herr_t result, void** request);
herr_t finish_close(Span* span, Handle* handle, herr_t result, void** request);
void* finish_open(Span* span, const Handle* like, void* under, hid_t access, void** request);

void wrap_request(const Handle* like, void** request);

// `creation` is null for a file that exists.
void* file_open(Library* library, const char* name, unsigned flags, const hid_t* creation,
                hid_t access, hid_t transfer, void** request);
herr_t file_specific(Library* library, void* file, H5VL_file_specific_args_t* args, hid_t transfer,
                     void** request);
herr_t connector_capabilities(Library* library, const void* settings, uint64_t* flags);

void install_attributes(H5VL_class_t* connector);
void install_datasets(H5VL_class_t* connector);
void install_files(H5VL_class_t* connector);
void install_groups(H5VL_class_t* connector);
void install_handles(H5VL_class_t* connector);
void install_links(H5VL_class_t* connector);
void install_plumbing(H5VL_class_t* connector);
