// Callbacks on files.
#include "callbacks/callbacks.h"
#include "recording/recorder.h"
#include "settings.h"

// The way to the connector below, for calls that have only an access list to go by.
typedef struct {
  Handle like;
  Settings* settings;
  hid_t access;
  bool is_native;
} Descent;

static Descent descend(Library* library, hid_t access) {
  Descent descent = {.like.library = library, .access = access};
  library->H5Pget_vol_info(access, (void**)&descent.settings);
  descent.is_native = !descent.settings || descent.settings->is_native;
  if (descent.is_native) {
    // The native connector does not look at which connector the list names.
    descent.like.below = library_native(library);
  } else {
    descent.access = library->H5Pcopy(access);
    library->H5Pset_vol(descent.access, descent.settings->under_id, descent.settings->under_info);
  }
  return descent;
}

// `under` is a file or a request that the call gave, if any.
static void ascend(Descent* descent, void* under) {
  const Library* library = descent->like.library;
  if (!descent->is_native) {
    const hid_t errors = library->H5Eget_current_stack();
    if (under) {
      library->H5VLintrospect_get_conn_cls(under, descent->settings->under_id,
                                           H5VL_GET_CONN_LVL_CURR, &descent->like.below);
    }
    library->H5Idec_ref(descent->access);
    library->H5Eset_current_stack(errors);
  }
  settings_free(descent->settings);
}

static size_t sieve_bytes(const Library* library, hid_t access, unsigned long features) {
  size_t bytes = 0;
  if (features & H5FD_FEAT_DATA_SIEVE) library->H5Pget_sieve_buf_size(access, &bytes);
  return bytes;
}

static unsigned parallel_flags(const Library* library, hid_t access, unsigned long features) {
  if (!library->is_parallel || !(features & H5FD_FEAT_HAS_MPI)) return 0;
  bool is_collective = false;
  library->H5Pget_all_coll_metadata_ops(access, &is_collective);
  return kParallel | (is_collective ? kCollectiveMetadata : 0U);
}

static void begin_on_path(Span* span, Library* library, Operation operation, const char* name) {
  Object* file = object_file(&library->objects, name);
  span_begin(span, library, operation, file);
  object_release(file);
}

void* file_open(Library* library, const char* name, unsigned flags, const hid_t* creation,
                hid_t access, hid_t transfer, void** request) {
  Descent descent = descend(library, access);
  const H5VL_file_class_t* native = descent.is_native ? &descent.like.below->file_cls : NULL;
  Span span;
  begin_on_path(&span, library, creation ? op_file_create : op_file_open, name);
  void* under = creation ? (native ? native->create : library->H5VLfile_create)(
                               name, flags, *creation, descent.access, transfer, request)
                         : (native ? native->open : library->H5VLfile_open)(
                               name, flags, descent.access, transfer, request);
  span_stop(&span, under != NULL, request);
  ascend(&descent, under);
  if (under) {
    unsigned long features = 0;
    library->H5FDdriver_query(library->H5Pget_driver(access), &features);
    span.object->flags = parallel_flags(library, access, features);
    span.event.at[kOrigin] = sieve_bytes(library, access, features) + 1;
    span.event.at[kFlags] |= creation || (flags & H5F_ACC_RDWR) ? kWritable : 0U;
  }
  return finish_open(&span, &descent.like, under, 0, under ? request : NULL);
}

static herr_t check_or_delete(Library* library, H5VL_file_specific_args_t* args, hid_t transfer) {
  const bool is_check = args->op_type == H5VL_FILE_IS_ACCESSIBLE;
  hid_t* access = is_check ? &args->args.is_accessible.fapl_id : &args->args.del.fapl_id;
  const hid_t given = *access;
  Descent descent = descend(library, given);
  *access = descent.access;
  Span span;
  begin_on_path(&span, library, is_check ? op_file_check : op_file_delete,
                is_check ? args->args.is_accessible.filename : args->args.del.filename);
  const herr_t result =
      descent.is_native
          ? descent.like.below->file_cls.specific(NULL, args, transfer, NULL)
          : library->H5VLfile_specific(NULL, descent.settings->under_id, args, transfer, NULL);
  span_stop(&span, result >= 0, NULL);
  *access = given;
  ascend(&descent, NULL);
  span_end(&span);
  return result;
}

static herr_t reopen(const Handle* file, H5VL_file_specific_args_t* args, hid_t transfer,
                     void** request) {
  Span span;
  span_begin(&span, file->library, op_file_reopen, file->object);
  const herr_t result = CALL(file, file_cls.specific, file->under, args, transfer, request);
  span_stop(&span, result >= 0, request);
  void** reopened = args->args.reopen.file;
  *reopened = finish_open(&span, file, result >= 0 ? *reopened : NULL, 0, request);
  return result;
}

static herr_t pass_specific(const Handle* file, Operation operation,
                            H5VL_file_specific_args_t* args, hid_t transfer, void** request) {
  RETURN_TRACED(file, operation, request, file_cls.specific, args, transfer, request);
}

herr_t file_specific(Library* library, void* file, H5VL_file_specific_args_t* args, hid_t transfer,
                     void** request) {
  switch (args->op_type) {
    case H5VL_FILE_IS_ACCESSIBLE:
    case H5VL_FILE_DELETE: return check_or_delete(library, args, transfer);
    case H5VL_FILE_REOPEN: return reopen(file, args, transfer, request);
    case H5VL_FILE_FLUSH: {
      const herr_t result = pass_specific(file, op_file_flush, args, transfer, request);
      recorder_flush();
      return result;
    }
    default: return pass_specific(file, op_file_specific, args, transfer, request);
  }
}

static herr_t file_get(void* file, H5VL_file_get_args_t* args, hid_t transfer, void** request) {
  RETURN_TRACED(file, op_file_get, request, file_cls.get, args, transfer, request);
}

static herr_t file_optional(void* file, H5VL_optional_args_t* args, hid_t transfer,
                            void** request) {
  if (args->op_type == H5VL_NATIVE_FILE_POST_OPEN) {
    // HDF5 adds this to every open; the program did not call it.
    const Handle* handle = file;
    const herr_t result = CALL(handle, file_cls.optional, handle->under, args, transfer, request);
    wrap_request(handle, request);
    return result;
  }
  RETURN_TRACED(file, op_file_optional, request, file_cls.optional, args, transfer, request);
}

static herr_t file_close(void* file, hid_t transfer, void** request) {
  Handle* handle = file;
  Span span;
  // An id that H5Iget_file_id made closes no file that the program opened.
  span_begin(&span, handle->library, handle->keeps_file_open ? op_file_close : op_file_specific,
             handle->object);
  const herr_t result = CALL(handle, file_cls.close, handle->under, transfer, request);
  return finish_close(&span, handle, result, request);
}

void install_files(H5VL_class_t* connector) {
  connector->file_cls.get = file_get;
  connector->file_cls.optional = file_optional;
  connector->file_cls.close = file_close;
}
