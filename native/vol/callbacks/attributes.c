// Callbacks on attributes.
#include "blocks/paths.h"
#include "callbacks/callbacks.h"
#include "recording/describe.h"

static void describe_once(const Handle* attribute) {
  const Library* library = attribute->library;
  object_id(attribute->object);
  if (attribute->object->is_described) return;
  H5VL_attr_get_args_t type = {.op_type = H5VL_ATTR_GET_TYPE};
  H5VL_attr_get_args_t space = {.op_type = H5VL_ATTR_GET_SPACE};
  if (CALL(attribute, attr_cls.get, attribute->under, &type, H5P_DEFAULT, NULL) < 0) return;
  if (CALL(attribute, attr_cls.get, attribute->under, &space, H5P_DEFAULT, NULL) >= 0) {
    describe_array(library, attribute->object, type.args.get_type.type_id,
                   space.args.get_space.space_id, 0);
    library->H5Idec_ref(space.args.get_space.space_id);
  }
  library->H5Idec_ref(type.args.get_type.type_id);
}

static herr_t finish_transfer(Span* span, const Handle* attribute, herr_t result, void** request) {
  span_stop(span, result >= 0, request);
  if (result >= 0) {
    describe_once(attribute);
    span->event.at[kBytes] += attribute->object->elements * attribute->object->element_size;
  }
  wrap_request(attribute, request);
  span_end(span);
  return result;
}

static void* attribute_create(void* object, Location location, const char* name, hid_t type,
                              hid_t space, hid_t creation, hid_t access, hid_t transfer,
                              void** request) {
  const Handle* parent = object;
  Span span;
  begin_named(&span, parent, op_attribute_create, kAttribute, location, name);
  void* under = CALL_FOR_OBJECT(parent, attr_cls.create, parent->under, location, name, type, space,
                                creation, access, transfer, request);
  span_stop(&span, under != NULL, request);
  if (under) describe_array(parent->library, span.object, type, space, 0);
  return finish_open(&span, parent, under, 0, request);
}

// An attribute that is opened by its position has to be asked for its name.
static void learn_name(Span* span, const Handle* parent, void* under, Location location) {
  char name[kPathSize] = "";
  size_t length = 0;
  H5VL_attr_get_args_t query = {
      .op_type = H5VL_ATTR_GET_NAME,
      .args.get_name = {
          {.obj_type = H5I_ATTR, .type = H5VL_OBJECT_BY_SELF}, sizeof name, name, &length}};
  (void)CALL(parent, attr_cls.get, under, &query, H5P_DEFAULT, NULL);
  char owner[kPathSize];
  path_join(owner, object_base(parent->object), location->loc_data.loc_by_idx.name);
  span_retarget(span, object_in(&parent->library->objects, parent->object, parent->detour,
                                kAttribute, owner, name));
}

static void* attribute_open(void* object, Location location, const char* name, hid_t access,
                            hid_t transfer, void** request) {
  const Handle* parent = object;
  Span span;
  begin_named(&span, parent, op_attribute_open, kAttribute, location, name);
  void* under = CALL_FOR_OBJECT(parent, attr_cls.open, parent->under, location, name, access,
                                transfer, request);
  span_stop(&span, under != NULL, request);
  if (under && location->type == H5VL_OBJECT_BY_IDX) learn_name(&span, parent, under, location);
  return finish_open(&span, parent, under, 0, request);
}

static herr_t attribute_read(void* attribute, hid_t type, void* buffer, hid_t transfer,
                             void** request) {
  const Handle* handle = attribute;
  Span span;
  span_begin(&span, handle->library, op_attribute_read, handle->object);
  const herr_t result = CALL(handle, attr_cls.read, handle->under, type, buffer, transfer, request);
  return finish_transfer(&span, handle, result, request);
}

static herr_t attribute_write(void* attribute, hid_t type, const void* buffer, hid_t transfer,
                              void** request) {
  const Handle* handle = attribute;
  Span span;
  span_begin(&span, handle->library, op_attribute_write, handle->object);
  const herr_t result =
      CALL(handle, attr_cls.write, handle->under, type, buffer, transfer, request);
  return finish_transfer(&span, handle, result, request);
}

static herr_t attribute_get(void* object, H5VL_attr_get_args_t* args, hid_t transfer,
                            void** request) {
  RETURN_TRACED(object, op_attribute_get, request, attr_cls.get, args, transfer, request);
}

static herr_t attribute_specific(void* object, Location location, H5VL_attr_specific_args_t* args,
                                 hid_t transfer, void** request) {
  RETURN_TRACED(object, op_attribute_specific, request, attr_cls.specific, location, args, transfer,
                request);
}

static herr_t attribute_optional(void* object, H5VL_optional_args_t* args, hid_t transfer,
                                 void** request) {
  RETURN_TRACED(object, op_attribute_optional, request, attr_cls.optional, args, transfer, request);
}

static herr_t attribute_close(void* attribute, hid_t transfer, void** request) {
  Handle* handle = attribute;
  Span span;
  span_begin(&span, handle->library, op_attribute_close, handle->object);
  const herr_t result = CALL(handle, attr_cls.close, handle->under, transfer, request);
  // A rename may give the name to another attribute, so the next open describes it anew.
  handle->object->is_described = false;
  return finish_close(&span, handle, result, request);
}

void install_attributes(H5VL_class_t* connector) {
  connector->attr_cls = (H5VL_attr_class_t){attribute_create,   attribute_open, attribute_read,
                                            attribute_write,    attribute_get,  attribute_specific,
                                            attribute_optional, attribute_close};
}
