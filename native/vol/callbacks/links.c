// Callbacks on links, and on objects of any kind.
#include "callbacks/callbacks.h"
#include "recording/recorder.h"

// Where a call has two locations, either may be left out to mean the other.
static void* under_of(const Handle* handle) { return handle ? handle->under : NULL; }

// h5py's `group[name] = array` writes a dataset without a name, and links it afterwards.
static void give_name(Handle* dataset, const Handle* parent, Location location) {
  Object* unnamed = dataset->object;
  if (parent->object->file != unnamed->file) return;
  dataset->object = object_at(parent, kDataset, location, "");
  const uint64_t unnamed_id = object_id(unnamed);
  recorder_naming(unnamed_id, object_id(dataset->object));
  object_release(unnamed);
}

static herr_t link_create(H5VL_link_create_args_t* args, void* object, Location location,
                          hid_t creation, hid_t access, hid_t transfer, void** request) {
  Handle* target = args->op_type == H5VL_LINK_CREATE_HARD ? args->args.hard.curr_obj : NULL;
  const Handle* handle = object ? object : target;
  if (!handle) return -1;
  if (target) args->args.hard.curr_obj = target->under;
  Span span;
  const bool is_naming = target && target->object->is_unnamed;
  span_begin(&span, handle->library, is_naming ? op_object_link : op_link_create,
             is_naming ? target->object : handle->object);
  const herr_t result = CALL(handle, link_cls.create, args, under_of(object), location, creation,
                             access, transfer, request);
  if (target) args->args.hard.curr_obj = target;
  span_stop(&span, result >= 0, request);
  if (is_naming && result >= 0) give_name(target, handle, location);
  wrap_request(handle, request);
  span_end(&span);
  return result;
}

static herr_t link_copy(void* source, Location from, void* destination, Location to, hid_t creation,
                        hid_t access, hid_t transfer, void** request) {
  const Handle* handle = destination ? destination : source;
  Span span;
  span_begin(&span, handle->library, op_link_copy, handle->object);
  const herr_t result = CALL(handle, link_cls.copy, under_of(source), from, under_of(destination),
                             to, creation, access, transfer, request);
  return finish_call(&span, handle, result, request);
}

static herr_t link_move(void* source, Location from, void* destination, Location to, hid_t creation,
                        hid_t access, hid_t transfer, void** request) {
  const Handle* handle = source ? source : destination;
  object_forget_names(&handle->library->objects, handle->object->file);
  Span span;
  span_begin(&span, handle->library, op_link_move, handle->object);
  const herr_t result = CALL(handle, link_cls.move, under_of(source), from, under_of(destination),
                             to, creation, access, transfer, request);
  return finish_call(&span, handle, result, request);
}

static herr_t link_get(void* object, Location location, H5VL_link_get_args_t* args, hid_t transfer,
                       void** request) {
  RETURN_TRACED(object, op_link_get, request, link_cls.get, location, args, transfer, request);
}

static herr_t link_specific(void* object, Location location, H5VL_link_specific_args_t* args,
                            hid_t transfer, void** request) {
  Operation operation = args->op_type == H5VL_LINK_EXISTS ? op_link_exists : op_link_iterate;
  if (args->op_type == H5VL_LINK_DELETE) {
    const Handle* handle = object;
    object_forget_names(&handle->library->objects, handle->object->file);
    operation = op_link_delete;
  }
  RETURN_TRACED(object, operation, request, link_cls.specific, location, args, transfer, request);
}

static herr_t link_optional(void* object, Location location, H5VL_optional_args_t* args,
                            hid_t transfer, void** request) {
  RETURN_TRACED(object, op_link_optional, request, link_cls.optional, location, args, transfer,
                request);
}

// h5py opens everything this way, so the event is named after what turns out to be opened.
static void name_by_type(Span* span, const Handle* parent, Location location, void* under,
                         H5I_type_t type) {
  ObjectKind kind = kGroup;
  span->event.at[kOperation] = op_group_open;
  if (type == H5I_DATASET || type == H5I_DATATYPE) {
    kind = type == H5I_DATASET ? kDataset : kDatatype;
    span->event.at[kOperation] = type == H5I_DATASET ? op_dataset_open : op_datatype_open;
  }
  span_retarget(span, location->type == H5VL_OBJECT_BY_IDX ? identify(parent, under, type)
                                                           : object_at(parent, kind, location, ""));
}

static void* object_open(void* object, Location location, H5I_type_t* type, hid_t transfer,
                         void** request) {
  const Handle* parent = object;
  Span span;
  span_begin(&span, parent->library, op_object_open, parent->object);
  void* under =
      CALL_FOR_OBJECT(parent, object_cls.open, parent->under, location, type, transfer, request);
  span_stop(&span, under != NULL, request);
  if (under) {
    name_by_type(&span, parent, location, under, *type);
  } else {
    span_retarget(&span, object_at(parent, kGroup, location, ""));
  }
  const bool is_named = location->type == H5VL_OBJECT_BY_NAME;
  return finish_open(&span, parent, under, is_named ? location->loc_data.loc_by_name.lapl_id : 0,
                     request);
}

static herr_t object_copy(void* source, Location from, const char* source_name, void* destination,
                          Location to, const char* destination_name, hid_t copying, hid_t linking,
                          hid_t transfer, void** request) {
  const Handle* handle = destination;
  Span span;
  span_begin(&span, handle->library, op_object_copy, handle->object);
  const herr_t result =
      CALL(handle, object_cls.copy, under_of(source), from, source_name, handle->under, to,
           destination_name, copying, linking, transfer, request);
  return finish_call(&span, handle, result, request);
}

static herr_t object_get(void* object, Location location, H5VL_object_get_args_t* args,
                         hid_t transfer, void** request) {
  RETURN_TRACED(object, op_object_get, request, object_cls.get, location, args, transfer, request);
}

static herr_t object_specific(void* object, Location location, H5VL_object_specific_args_t* args,
                              hid_t transfer, void** request) {
  RETURN_TRACED(object, op_object_specific, request, object_cls.specific, location, args, transfer,
                request);
}

static herr_t object_optional(void* object, Location location, H5VL_optional_args_t* args,
                              hid_t transfer, void** request) {
  RETURN_TRACED(object, op_object_optional, request, object_cls.optional, location, args, transfer,
                request);
}

void install_links(H5VL_class_t* connector) {
  connector->link_cls = (H5VL_link_class_t){link_create, link_copy,     link_move,
                                            link_get,    link_specific, link_optional};
  connector->object_cls =
      (H5VL_object_class_t){object_open, object_copy, object_get, object_specific, object_optional};
}
