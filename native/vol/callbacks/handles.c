// The life of handles: made by opens and by HDF5's wrapping, and ended by closes.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "blocks/paths.h"
#include "callbacks/callbacks.h"
#include "recording/recorder.h"

static const char kUnnamed[] = "(unnamed)";

Handle* handle_new(const Handle* like, void* under, Object* object) {
  Handle* handle = under ? malloc(sizeof *handle) : NULL;
  if (handle)
    *handle = (Handle){under, like->below, like->library, object_hold(object), like->detour, false};
  return handle;
}

void handle_free(Handle* handle) {
  if (handle->keeps_file_open && handle->object->kind == kDataset) --handle->object->open_handles;
  if (handle->keeps_file_open && --handle->object->file->open_handles == 0) {
    recorder_count_open_files(-1);
    // A process that leaves by _exit, as multiprocessing's workers do, has then lost nothing.
    recorder_flush();
  }
  object_release(handle->object);
  free(handle);
}

void wrap_request(const Handle* like, void** request) {
  if (request && *request) *request = handle_new(like, *request, &like->library->objects.unknown);
}

static void locate(char path[kPathSize], const Handle* parent, Location location) {
  const char* base = object_base(parent->object);
  if (location->type == H5VL_OBJECT_BY_TOKEN) {
    // Finding the name would search the whole file, which is I/O that the program never asked for.
    uint64_t address = 0;
    memcpy(&address, location->loc_data.loc_by_token.token, sizeof address);
    (void)snprintf(path, kPathSize, "/(object %" PRIx64 ")", address);
  } else {
    const bool is_named = location->type == H5VL_OBJECT_BY_NAME;
    path_join(path, base, is_named ? location->loc_data.loc_by_name.name : "");
  }
}

// An object behind an external link has the root of another file than the one it is listed in.
static uint64_t detour_to_root(const Handle* handle) {
  return handle->object->kind == kFile ? handle->detour : handle->object->hash;
}

static bool starts_at_root(const Handle* parent, Location location, const char* name) {
  return parent->object->kind == kFile || location->type == H5VL_OBJECT_BY_TOKEN ||
         (location->type == H5VL_OBJECT_BY_NAME && *location->loc_data.loc_by_name.name == '/') ||
         (name && *name == '/');
}

Object* object_at(const Handle* parent, ObjectKind kind, Location location, const char* name) {
  char base[kPathSize];
  char path[kPathSize];
  locate(base, parent, location);
  if (kind != kAttribute) path_join(path, base, name ? name : kUnnamed);
  const uint64_t detour = starts_at_root(parent, location, name) ? detour_to_root(parent) : 0;
  return object_in(&parent->library->objects, parent->object, detour, kind,
                   kind == kAttribute ? base : path, kind == kAttribute ? name : NULL);
}

void begin_named(Span* span, const Handle* parent, Operation operation, ObjectKind kind,
                 Location location, const char* name) {
  Object* object = object_at(parent, kind, location, name);
  span_begin(span, parent->library, operation, object);
  object_release(object);
}

Object* identify(const Handle* like, void* under, H5I_type_t type) {
  Object* file = like->object->file;
  if (type == H5I_FILE) return object_hold(file);
  char name[kPathSize] = "";
  if (type == H5I_GROUP || type == H5I_DATASET) {
    size_t length = 0;
    const H5VL_loc_params_t self = {.obj_type = type, .type = H5VL_OBJECT_BY_SELF};
    H5VL_object_get_args_t query = {.op_type = H5VL_OBJECT_GET_NAME,
                                    .args.get_name = {sizeof name, name, &length}};
    (void)CALL(like, object_cls.get, under, &self, &query, H5P_DEFAULT, NULL);
  }
  char path[kPathSize];
  path_join(path, "/", *name ? name : kUnnamed);
  ObjectKind kind = type == H5I_DATASET ? kDataset : kGroup;
  if (type == H5I_DATATYPE) kind = kDatatype;
  if (type == H5I_ATTR) kind = kAttribute;
  return object_in(&like->library->objects, file, detour_to_root(like), kind, path, NULL);
}

herr_t finish_call(Span* span, const Handle* like, herr_t result, void** request) {
  span_stop(span, result >= 0, request);
  wrap_request(like, request);
  span_end(span);
  return result;
}

herr_t finish_close(Span* span, Handle* handle, herr_t result, void** request) {
  finish_call(span, handle, result, request);
  if (result >= 0) handle_free(handle);
  return result;
}

void* finish_open(Span* span, const Handle* like, void* under, hid_t access, void** request) {
  Handle* handle = handle_new(like, under, span->object);
  Object* file = span->object->file;
  if (handle) {
    handle->keeps_file_open = true;
    if (span->object->kind == kDataset) ++span->object->open_handles;
    if (file->open_handles++ == 0) recorder_count_open_files(1);
    bool is_collective = false;
    if (file->flags == kParallel && access > 0) {
      like->library->H5Pget_all_coll_metadata_ops(access, &is_collective);
    }
    span->event.at[kFlags] |= file->flags | (is_collective ? kCollectiveMetadata : 0U);
  }
  wrap_request(like, request);
  span_end(span);
  return handle;
}

static void* get_object(const void* object) {
  const Handle* handle = object;
  const H5VL_wrap_class_t* below = &handle->below->wrap_cls;
  return below->get_object ? below->get_object(handle->under) : handle->under;
}

static herr_t get_context(const void* object, void** context) {
  const Handle* handle = object;
  const H5VL_wrap_class_t* below = &handle->below->wrap_cls;
  Handle* made = handle_new(handle, handle->under, handle->object);
  if (!made) return -1;
  made->under = NULL;
  if (below->get_wrap_ctx && below->get_wrap_ctx(handle->under, &made->under) < 0) {
    handle_free(made);
    return -1;
  }
  *context = made;
  return 0;
}

static herr_t free_context(void* context) {
  Handle* handle = context;
  const herr_t result = handle->under ? CALL(handle, wrap_cls.free_wrap_ctx, handle->under) : 0;
  handle_free(handle);
  return result;
}

static void* wrap_object(void* object, H5I_type_t type, void* context) {
  const Handle* like = context;
  const H5VL_wrap_class_t* below = &like->below->wrap_cls;
  void* under = below->wrap_object ? below->wrap_object(object, type, like->under) : object;
  if (!under) return NULL;
  Object* record = identify(like, under, type);
  Handle* handle = handle_new(like, under, record);
  if (handle) handle->detour = detour_to_root(like);
  object_release(record);
  return handle;
}

static void* unwrap_object(void* object) {
  Handle* handle = object;
  const H5VL_wrap_class_t* below = &handle->below->wrap_cls;
  void* bare = below->unwrap_object ? below->unwrap_object(handle->under) : handle->under;
  if (bare) handle_free(handle);
  return bare;
}

void install_handles(H5VL_class_t* connector) {
  connector->wrap_cls =
      (H5VL_wrap_class_t){get_object, get_context, wrap_object, unwrap_object, free_context};
}
