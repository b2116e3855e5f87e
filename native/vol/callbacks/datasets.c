// Callbacks on datasets.
#include <stdlib.h>

#include "callbacks/callbacks.h"
#include "callbacks/stored_size.h"
#include "recording/describe.h"

// The arguments that reads and writes have in common. One call may serve several datasets.
typedef struct {
  size_t count;
  void** datasets;
  hid_t* types;
  hid_t* memory_spaces;
  hid_t* file_spaces;
  hid_t list;
  void** request;
} Transfer;

// A new id for the dataset's type, dataspace or property lists, or else a negative one.
static hid_t ask(const Handle* dataset, int question) {
  H5VL_dataset_get_args_t query = {.op_type = question};
  if (CALL(dataset, dataset_cls.get, dataset->under, &query, H5P_DEFAULT, NULL) < 0) {
    dataset->library->H5Eclear2(H5E_DEFAULT);
    return -1;
  }
  if (question == H5VL_DATASET_GET_DCPL) return query.args.get_dcpl.dcpl_id;
  if (question == H5VL_DATASET_GET_DAPL) return query.args.get_dapl.dapl_id;
  return question == H5VL_DATASET_GET_TYPE ? query.args.get_type.type_id
                                           : query.args.get_space.space_id;
}

static void describe(const Handle* dataset, hid_t type, hid_t space, hid_t creation) {
  describe_array(dataset->library, dataset->object, type, space, creation);
  if (creation <= 0) return;
  const bool has_cache = dataset->object->chunk && dataset->under;
  const hid_t access = has_cache ? ask(dataset, H5VL_DATASET_GET_DAPL) : 0;
  describe_storage(dataset->library, dataset->object, space, creation, access);
  if (access > 0) dataset->library->H5Idec_ref(access);
}

// An opened dataset is described at its first use, so that a mere open costs nothing more.
// `before` is the dataspace that it had until this use, if that has changed it.
static void describe_once(const Handle* dataset, hid_t in_file, hid_t before) {
  Object* object = dataset->object;
  if (object->is_described) return;
  const hid_t creation = ask(dataset, H5VL_DATASET_GET_DCPL);
  object->follows_sources = follows_sources(dataset->library, creation);
  const hid_t ids[] = {ask(dataset, H5VL_DATASET_GET_TYPE),
                       object->follows_sources ? -1 : ask(dataset, H5VL_DATASET_GET_SPACE),
                       creation};
  const hid_t own = before > 0 ? before : ids[1];
  const hid_t space = object->follows_sources && in_file > H5S_PLIST ? in_file : own;
  if (ids[0] > 0 && space > 0) describe(dataset, ids[0], space, creation);
  for (size_t n = 0; n < sizeof ids / sizeof *ids; ++n) {
    if (ids[n] > 0) dataset->library->H5Idec_ref(ids[n]);
  }
}

static uint64_t describe_whole(const Handle* dataset, Event* event) {
  const hid_t space = ask(dataset, H5VL_DATASET_GET_SPACE);
  if (space < 0) return 0;
  const uint64_t elements = describe_selection(dataset->library, dataset->object, space, event);
  dataset->object->elements = elements;
  dataset->library->H5Idec_ref(space);
  return elements;
}

static void describe_access(const Handle* dataset, hid_t in_memory, hid_t in_file, Event* event) {
  const Library* library = dataset->library;
  const Object* object = dataset->object;
  describe_once(dataset, in_file, -1);
  uint64_t elements = 0;
  if (in_file == H5S_ALL && object->whole_form) {
    event->at[kForm] = object->whole_form;
    elements = object->elements;
  } else if (in_file == H5S_ALL && !object->follows_sources) {
    elements = describe_whole(dataset, event);
  } else if (in_file > H5S_PLIST) {
    elements = describe_selection(library, object, in_file, event);
  } else if (in_memory > H5S_PLIST && object->is_described) {
    elements = (uint64_t)library->H5Sget_select_npoints(in_memory);
  } else {
    event->at[kFlags] |= kBytesUnknown;
  }
  event->at[kBytes] += elements * object->element_size;
  if (object->chunk) note_chunk_access(dataset, in_file, elements, event);
}

static bool asks_for_collective(const Handle* dataset, hid_t list) {
  H5FD_mpio_xfer_t mode = 0;
  return (dataset->object->file->flags & kParallel) && list > 0 &&
         dataset->library->H5Pget_dxpl_mpio(list, &mode) >= 0 && mode == H5FD_MPIO_COLLECTIVE;
}

static void record(Span* span, const Transfer* call, bool succeeded, Event* events) {
  const Handle* first = call->datasets[0];
  const bool is_collective = succeeded && asks_for_collective(first, call->list);
  span->event.at[kFlags] |=
      (first->object->file->flags & kParallel) | (is_collective ? kCollectiveAsked : 0U);
  for (size_t n = 0; n < call->count; ++n) {
    const Handle* dataset = call->datasets[n];
    events[n] = call->count == 1 ? span->event : span_share(span, call->count);
    events[n].at[kObject] = object_id(dataset->object);
    if (succeeded)
      describe_access(dataset, call->memory_spaces[n], call->file_spaces[n], events + n);
  }
  span_end_shared(span, events, call->count, is_collective ? call->list : 0);
}

static herr_t run_transfer(const Transfer* call, void** into, const void** from, void** unders,
                           Event* events) {
  const Handle* first = call->datasets[0];
  for (size_t n = 0; n < call->count; ++n) unders[n] = ((const Handle*)call->datasets[n])->under;
  Span span;
  span_begin(&span, first->library, into ? op_dataset_read : op_dataset_write, first->object);
  const herr_t result =
      into ? CALL(first, dataset_cls.read, call->count, unders, call->types, call->memory_spaces,
                  call->file_spaces, call->list, into, call->request)
           : CALL(first, dataset_cls.write, call->count, unders, call->types, call->memory_spaces,
                  call->file_spaces, call->list, from, call->request);
  span_stop(&span, result >= 0, call->request);
  wrap_request(first, call->request);
  record(&span, call, result >= 0, events);
  return result;
}

static herr_t transfer_data(const Transfer* call, void** into, const void** from) {
  if (call->count == 0) return 0;
  if (call->count == 1) {
    void* under = NULL;
    Event event;
    return run_transfer(call, into, from, &under, &event);
  }
  void** unders = (void**)malloc(call->count * sizeof *unders);
  Event* events = malloc(call->count * sizeof *events);
  const herr_t result = unders && events ? run_transfer(call, into, from, unders, events) : -1;
  free((void*)unders);
  free(events);
  return result;
}

static herr_t dataset_read(size_t count, void** datasets, hid_t* types, hid_t* memory_spaces,
                           hid_t* file_spaces, hid_t list, void** buffers, void** request) {
  const Transfer call = {count, datasets, types, memory_spaces, file_spaces, list, request};
  return transfer_data(&call, buffers, NULL);
}

static herr_t dataset_write(size_t count, void** datasets, hid_t* types, hid_t* memory_spaces,
                            hid_t* file_spaces, hid_t list, const void** buffers, void** request) {
  const Transfer call = {count, datasets, types, memory_spaces, file_spaces, list, request};
  return transfer_data(&call, NULL, buffers);
}

static void* dataset_create(void* object, Location location, const char* name, hid_t linking,
                            hid_t type, hid_t space, hid_t creation, hid_t access, hid_t transfer,
                            void** request) {
  const Handle* parent = object;
  // Datasets without a name must not share one record.
  if (!name) object_forget_names(&parent->library->objects, parent->object->file);
  Span span;
  begin_named(&span, parent, op_dataset_create, kDataset, location, name);
  void* under = CALL_FOR_OBJECT(parent, dataset_cls.create, parent->under, location, name, linking,
                                type, space, creation, access, transfer, request);
  span_stop(&span, under != NULL, request);
  span.object->is_unnamed = !name;
  if (under) {
    span.object->follows_sources = follows_sources(parent->library, creation);
    // A question would wait for a creation that is still under way.
    void* askable = request && *request ? NULL : under;
    describe(&(Handle){askable, parent->below, parent->library, span.object, 0, false}, type, space,
             creation);
    span.object->chunk_use.is_new = true;
  }
  return finish_open(&span, parent, under, access, request);
}

static void* dataset_open(void* object, Location location, const char* name, hid_t access,
                          hid_t transfer, void** request) {
  const Handle* parent = object;
  Span span;
  begin_named(&span, parent, op_dataset_open, kDataset, location, name);
  void* under = CALL_FOR_OBJECT(parent, dataset_cls.open, parent->under, location, name, access,
                                transfer, request);
  span_stop(&span, under != NULL, request);
  return finish_open(&span, parent, under, access, request);
}

static herr_t dataset_get(void* dataset, H5VL_dataset_get_args_t* args, hid_t transfer,
                          void** request) {
  RETURN_TRACED(dataset, op_dataset_get, request, dataset_cls.get, args, transfer, request);
}

static herr_t set_extent(const Handle* dataset, H5VL_dataset_specific_args_t* args, hid_t transfer,
                         void** request) {
  Span span;
  span_begin(&span, dataset->library, op_dataset_set_extent, dataset->object);
  const hid_t before = dataset->object->is_described ? -1 : ask(dataset, H5VL_DATASET_GET_SPACE);
  const herr_t result =
      CALL(dataset, dataset_cls.specific, dataset->under, args, transfer, request);
  span_stop(&span, result >= 0, request);
  if (result >= 0) {
    describe_once(dataset, H5S_ALL, before);
    describe_whole(dataset, &span.event);
  }
  if (before > 0) {
    const hid_t errors = dataset->library->H5Eget_current_stack();
    dataset->library->H5Idec_ref(before);
    dataset->library->H5Eset_current_stack(errors);
  }
  wrap_request(dataset, request);
  span_end(&span);
  return result;
}

static herr_t dataset_specific(void* dataset, H5VL_dataset_specific_args_t* args, hid_t transfer,
                               void** request) {
  if (args->op_type == H5VL_DATASET_SET_EXTENT) return set_extent(dataset, args, transfer, request);
  const Operation operation =
      args->op_type == H5VL_DATASET_FLUSH ? op_dataset_flush : op_dataset_refresh;
  RETURN_TRACED(dataset, operation, request, dataset_cls.specific, args, transfer, request);
}

static herr_t dataset_optional(void* dataset, H5VL_optional_args_t* args, hid_t transfer,
                               void** request) {
  const Handle* handle = dataset;
  Operation operation = op_dataset_optional;
  if (args->op_type == H5VL_NATIVE_DATASET_CHUNK_READ) operation = op_dataset_chunk_read;
  if (args->op_type == H5VL_NATIVE_DATASET_CHUNK_WRITE) operation = op_dataset_chunk_write;
  Span span;
  span_begin(&span, handle->library, operation, handle->object);
  const herr_t result = CALL(handle, dataset_cls.optional, handle->under, args, transfer, request);
  span_stop(&span, result >= 0, request);
  // The arguments of direct chunk calls differ between versions of HDF5, so they stay unread.
  if (operation != op_dataset_optional) span.event.at[kFlags] |= kBytesUnknown;
  wrap_request(handle, request);
  span_end(&span);
  return result;
}

static herr_t dataset_close(void* dataset, hid_t transfer, void** request) {
  Handle* handle = dataset;
  Span span;
  span_begin(&span, handle->library, op_dataset_close, handle->object);
  // Asking writes the chunks that the close would write, so it belongs to the close's time.
  if (handle->object->chunk && !request) note_stored_size(handle, &span.event);
  const herr_t result = CALL(handle, dataset_cls.close, handle->under, transfer, request);
  return finish_close(&span, handle, result, request);
}

void install_datasets(H5VL_class_t* connector) {
  connector->dataset_cls =
      (H5VL_dataset_class_t){dataset_create, dataset_open,     dataset_read,     dataset_write,
                             dataset_get,    dataset_specific, dataset_optional, dataset_close};
}
