// Callbacks on groups and on named types.
#include "callbacks/callbacks.h"

static void* group_create(void* object, Location location, const char* name, hid_t linking,
                          hid_t creation, hid_t access, hid_t transfer, void** request) {
  const Handle* parent = object;
  // Groups without a name must not share one record.
  if (!name) object_forget_names(&parent->library->objects, parent->object->file);
  Span span;
  begin_named(&span, parent, op_group_create, kGroup, location, name);
  void* under = CALL_FOR_OBJECT(parent, group_cls.create, parent->under, location, name, linking,
                                creation, access, transfer, request);
  span_stop(&span, under != NULL, request);
  return finish_open(&span, parent, under, access, request);
}

static void* group_open(void* object, Location location, const char* name, hid_t access,
                        hid_t transfer, void** request) {
  const Handle* parent = object;
  Span span;
  begin_named(&span, parent, op_group_open, kGroup, location, name);
  void* under = CALL_FOR_OBJECT(parent, group_cls.open, parent->under, location, name, access,
                                transfer, request);
  span_stop(&span, under != NULL, request);
  return finish_open(&span, parent, under, access, request);
}

static herr_t group_get(void* object, H5VL_group_get_args_t* args, hid_t transfer, void** request) {
  RETURN_TRACED(object, op_group_get, request, group_cls.get, args, transfer, request);
}

static herr_t pass_specific(void* object, H5VL_group_specific_args_t* args, hid_t transfer,
                            void** request) {
  RETURN_TRACED(object, op_group_specific, request, group_cls.specific, args, transfer, request);
}

static herr_t group_specific(void* object, H5VL_group_specific_args_t* args, hid_t transfer,
                             void** request) {
  if (args->op_type != H5VL_GROUP_MOUNT && args->op_type != H5VL_GROUP_UNMOUNT) {
    return pass_specific(object, args, transfer, request);
  }
  const Handle* handle = object;
  object_forget_names(&handle->library->objects, handle->object->file);
  Handle* child = args->op_type == H5VL_GROUP_MOUNT ? args->args.mount.child_file : NULL;
  if (child) args->args.mount.child_file = child->under;
  const herr_t result = pass_specific(object, args, transfer, request);
  if (child) args->args.mount.child_file = child;
  return result;
}

static herr_t group_optional(void* object, H5VL_optional_args_t* args, hid_t transfer,
                             void** request) {
  RETURN_TRACED(object, op_group_optional, request, group_cls.optional, args, transfer, request);
}

static herr_t group_close(void* group, hid_t transfer, void** request) {
  Handle* handle = group;
  Span span;
  span_begin(&span, handle->library, op_group_close, handle->object);
  const herr_t result = CALL(handle, group_cls.close, handle->under, transfer, request);
  return finish_close(&span, handle, result, request);
}

static void* datatype_commit(void* object, Location location, const char* name, hid_t type,
                             hid_t linking, hid_t creation, hid_t access, hid_t transfer,
                             void** request) {
  const Handle* parent = object;
  Span span;
  begin_named(&span, parent, op_datatype_commit, kDatatype, location, name);
  void* under = CALL_FOR_OBJECT(parent, datatype_cls.commit, parent->under, location, name, type,
                                linking, creation, access, transfer, request);
  span_stop(&span, under != NULL, request);
  return finish_open(&span, parent, under, 0, request);
}

static void* datatype_open(void* object, Location location, const char* name, hid_t access,
                           hid_t transfer, void** request) {
  const Handle* parent = object;
  Span span;
  begin_named(&span, parent, op_datatype_open, kDatatype, location, name);
  void* under = CALL_FOR_OBJECT(parent, datatype_cls.open, parent->under, location, name, access,
                                transfer, request);
  span_stop(&span, under != NULL, request);
  return finish_open(&span, parent, under, 0, request);
}

static herr_t datatype_get(void* type, H5VL_datatype_get_args_t* args, hid_t transfer,
                           void** request) {
  RETURN_TRACED(type, op_datatype_get, request, datatype_cls.get, args, transfer, request);
}

static herr_t datatype_specific(void* type, H5VL_datatype_specific_args_t* args, hid_t transfer,
                                void** request) {
  RETURN_TRACED(type, op_datatype_specific, request, datatype_cls.specific, args, transfer,
                request);
}

static herr_t datatype_optional(void* type, H5VL_optional_args_t* args, hid_t transfer,
                                void** request) {
  RETURN_TRACED(type, op_datatype_optional, request, datatype_cls.optional, args, transfer,
                request);
}

static herr_t datatype_close(void* type, hid_t transfer, void** request) {
  Handle* handle = type;
  Span span;
  span_begin(&span, handle->library, op_datatype_close, handle->object);
  const herr_t result = CALL(handle, datatype_cls.close, handle->under, transfer, request);
  return finish_close(&span, handle, result, request);
}

void install_groups(H5VL_class_t* connector) {
  connector->group_cls = (H5VL_group_class_t){group_create,   group_open,     group_get,
                                              group_specific, group_optional, group_close};
  connector->datatype_cls =
      (H5VL_datatype_class_t){datatype_commit,   datatype_open,     datatype_get,
                              datatype_specific, datatype_optional, datatype_close};
}
