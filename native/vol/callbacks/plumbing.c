// Callbacks that HDF5 makes for its own needs: introspection, requests, blobs and tokens.
#include <string.h>

#include "callbacks/callbacks.h"
#include "settings.h"

static herr_t get_class(void* object, H5VL_get_conn_lvl_t level, const H5VL_class_t** found) {
  const Handle* handle = object;
  if (level != H5VL_GET_CONN_LVL_CURR) {
    return CALL(handle, introspect_cls.get_conn_cls, handle->under, level, found);
  }
  *found = &handle->library->connector;
  return 0;
}

herr_t connector_capabilities(Library* library, const void* settings, uint64_t* flags) {
  const Settings* given = settings;
  if (given && !given->is_native) {
    return library->H5VLintrospect_get_cap_flags(given->under_info, given->under_id, flags);
  }
  return library_native(library)->introspect_cls.get_cap_flags(NULL, flags);
}

static herr_t query_optional(void* object, H5VL_subclass_t subclass, int type, uint64_t* flags) {
  const Handle* handle = object;
  return CALL(handle, introspect_cls.opt_query, handle->under, subclass, type, flags);
}

static herr_t request_wait(void* request, uint64_t timeout, H5VL_request_status_t* status) {
  RETURN_TRACED(request, op_request_wait, NULL, request_cls.wait, timeout, status);
}

static herr_t request_notify(void* request, H5VL_request_notify_t notify, void* context) {
  const Handle* handle = request;
  return CALL(handle, request_cls.notify, handle->under, notify, context);
}

static herr_t request_cancel(void* request, H5VL_request_status_t* status) {
  const Handle* handle = request;
  return CALL(handle, request_cls.cancel, handle->under, status);
}

static herr_t request_specific(void* request, H5VL_request_specific_args_t* args) {
  const Handle* handle = request;
  return CALL(handle, request_cls.specific, handle->under, args);
}

static herr_t request_optional(void* request, H5VL_optional_args_t* args) {
  const Handle* handle = request;
  return CALL(handle, request_cls.optional, handle->under, args);
}

static herr_t request_free(void* request) {
  Handle* handle = request;
  const herr_t result = CALL(handle, request_cls.free, handle->under);
  if (result >= 0) handle_free(handle);
  return result;
}

static herr_t blob_put(void* file, const void* buffer, size_t size, void* id, void* context) {
  const Handle* handle = file;
  span_count_heap_bytes(size);
  return CALL(handle, blob_cls.put, handle->under, buffer, size, id, context);
}

static herr_t blob_get(void* file, const void* id, void* buffer, size_t size, void* context) {
  const Handle* handle = file;
  span_count_heap_bytes(size);
  return CALL(handle, blob_cls.get, handle->under, id, buffer, size, context);
}

static herr_t blob_specific(void* file, void* id, H5VL_blob_specific_args_t* args) {
  const Handle* handle = file;
  return CALL(handle, blob_cls.specific, handle->under, id, args);
}

static herr_t blob_optional(void* file, void* id, H5VL_optional_args_t* args) {
  const Handle* handle = file;
  return CALL(handle, blob_cls.optional, handle->under, id, args);
}

// A connector may leave out the three token callbacks; HDF5 then answers as these do.
static herr_t token_compare(void* object, const H5O_token_t* first, const H5O_token_t* second,
                            int* order) {
  const Handle* handle = object;
  const H5VL_token_class_t* below = &handle->below->token_cls;
  if (below->cmp) return below->cmp(handle->under, first, second, order);
  *order = memcmp(first, second, sizeof *first);
  return 0;
}

static herr_t token_format(void* object, H5I_type_t type, const H5O_token_t* token, char** text) {
  const Handle* handle = object;
  const H5VL_token_class_t* below = &handle->below->token_cls;
  if (below->to_str) return below->to_str(handle->under, type, token, text);
  *text = NULL;
  return 0;
}

static herr_t token_parse(void* object, H5I_type_t type, const char* text, H5O_token_t* token) {
  const Handle* handle = object;
  const H5VL_token_class_t* below = &handle->below->token_cls;
  if (below->from_str) return below->from_str(handle->under, type, text, token);
  memset(token, UINT8_MAX, sizeof *token);
  return 0;
}

static herr_t connector_optional(void* object, H5VL_optional_args_t* args, hid_t transfer,
                                 void** request) {
  RETURN_TRACED(object, op_connector_optional, request, optional, args, transfer, request);
}

void install_plumbing(H5VL_class_t* connector) {
  connector->introspect_cls.get_conn_cls = get_class;
  connector->introspect_cls.opt_query = query_optional;
  connector->request_cls =
      (H5VL_request_class_t){request_wait,     request_notify,   request_cancel,
                             request_specific, request_optional, request_free};
  connector->blob_cls = (H5VL_blob_class_t){blob_put, blob_get, blob_specific, blob_optional};
  connector->token_cls = (H5VL_token_class_t){token_compare, token_format, token_parse};
  connector->optional = connector_optional;
}
