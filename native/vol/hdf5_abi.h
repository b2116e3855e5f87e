// The part of HDF5's binary interface that the connector uses, which 1.14 and 2.x share.
// Arguments that are only passed on stay opaque, and unions list only the members that are read.
// tests/features/trace/abi_check.c compares all of it with real headers, by defining
// IOTWIN_REAL_HDF5.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef IOTWIN_REAL_HDF5
#include <H5PLextern.h>
#include <hdf5.h>
#else

typedef int64_t hid_t, hssize_t;
typedef uint64_t hsize_t;
typedef int herr_t, htri_t;
typedef int H5D_alloc_time_t, H5D_fill_time_t, H5D_fill_value_t, H5Z_filter_t, H5D_layout_t,
    H5D_mpio_actual_io_mode_t, H5FD_mpio_xfer_t, H5I_type_t, H5PL_type_t, H5S_sel_type, H5T_class_t,
    H5T_sign_t, H5VL_class_value_t, H5VL_get_conn_lvl_t, H5VL_request_status_t, H5VL_subclass_t;

enum { H5P_DEFAULT = 0, H5E_DEFAULT = 0, H5S_ALL = 0, H5S_PLIST = 2, H5S_MAX_RANK = 32 };
enum { H5VL_VERSION = 3, H5_VOL_NATIVE = 0, H5VL_GET_CONN_LVL_CURR = 0 };
enum { H5PL_TYPE_VOL = 1, H5PL_TYPE_NONE = 3 };
enum { H5I_FILE = 1, H5I_GROUP = 2, H5I_DATATYPE = 3, H5I_DATASET = 5, H5I_ATTR = 7 };
enum { H5S_SEL_NONE, H5S_SEL_POINTS, H5S_SEL_HYPERSLABS, H5S_SEL_ALL };
enum { H5T_INTEGER = 0, H5T_SGN_2 = 1, H5F_ACC_RDWR = 1 };
enum { H5D_CONTIGUOUS = 1, H5D_CHUNKED = 2, H5D_VIRTUAL = 3 };
enum { H5FD_MPIO_COLLECTIVE = 1, H5FD_FEAT_DATA_SIEVE = 0x8, H5FD_FEAT_HAS_MPI = 0x100 };
enum { H5D_MPIO_CHUNK_COLLECTIVE = 2, H5D_MPIO_CONTIGUOUS_COLLECTIVE = 4 };
enum { H5VL_OBJECT_BY_SELF, H5VL_OBJECT_BY_NAME, H5VL_OBJECT_BY_IDX, H5VL_OBJECT_BY_TOKEN };
enum { H5VL_ATTR_GET_NAME = 2, H5VL_ATTR_GET_SPACE = 3, H5VL_ATTR_GET_TYPE = 5 };
enum { H5VL_DATASET_GET_DCPL = 1, H5VL_DATASET_GET_SPACE = 2, H5VL_DATASET_GET_TYPE = 5 };
enum { H5VL_DATASET_GET_DAPL = 0, H5VL_DATASET_GET_STORAGE_SIZE = 4 };
enum { H5D_FILL_VALUE_USER_DEFINED = 2, H5Z_FILTER_DEFLATE = 1 };
enum { H5VL_NATIVE_DATASET_GET_CHUNK_STORAGE_SIZE = 2 };
enum { H5VL_DATASET_SET_EXTENT, H5VL_DATASET_FLUSH };
enum { H5VL_FILE_FLUSH, H5VL_FILE_REOPEN, H5VL_FILE_IS_ACCESSIBLE, H5VL_FILE_DELETE };
enum { H5VL_GROUP_MOUNT, H5VL_GROUP_UNMOUNT };
enum { H5VL_LINK_CREATE_HARD = 0, H5VL_OBJECT_GET_NAME = 1 };
enum { H5VL_LINK_DELETE, H5VL_LINK_EXISTS };
enum { H5VL_NATIVE_DATASET_CHUNK_READ = 6, H5VL_NATIVE_DATASET_CHUNK_WRITE = 7 };
enum { H5VL_NATIVE_FILE_POST_OPEN = 28 };

typedef struct {
  uint8_t bytes[16];
} H5O_token_t;

typedef struct {
  H5I_type_t obj_type;
  int type;
  union {
    struct {
      H5O_token_t* token;
    } loc_by_token;
    struct {
      const char* name;
      hid_t lapl_id;
    } loc_by_name;
    struct {
      const char* name;
    } loc_by_idx;
    uint64_t room[4];
  } loc_data;
} H5VL_loc_params_t;

// The connector makes these itself, so they have their full size.
typedef struct {
  int op_type;
  union {
    struct {
      H5VL_loc_params_t loc_params;
      size_t buf_size;
      char* buf;
      size_t* attr_name_len;
    } get_name;
    struct {
      hid_t space_id;
    } get_space;
    struct {
      hid_t type_id;
    } get_type;
  } args;
} H5VL_attr_get_args_t;

typedef struct {
  int op_type;
  union {
    struct {
      hid_t dcpl_id;
    } get_dcpl;
    struct {
      hid_t dapl_id;
    } get_dapl;
    struct {
      hsize_t* storage_size;
    } get_storage_size;
    struct {
      hid_t space_id;
    } get_space;
    struct {
      hid_t type_id;
    } get_type;
  } args;
} H5VL_dataset_get_args_t;

typedef struct {
  int op_type;
  union {
    struct {
      size_t buf_size;
      char* buf;
      size_t* name_len;
    } get_name;
  } args;
} H5VL_object_get_args_t;

typedef struct {
  int op_type;
  void* args;
} H5VL_optional_args_t;

typedef struct {
  const hsize_t* offset;
  hsize_t* size;
} H5VL_native_dataset_get_chunk_storage_size_t;

// Of these it sees only the beginning.
typedef struct {
  int op_type;
  union {
    struct {
      void** file;
    } reopen;
    struct {
      const char* filename;
      hid_t fapl_id;
    } is_accessible, del;
  } args;
} H5VL_file_specific_args_t;

typedef struct {
  int op_type;
  union {
    struct {
      const char* name;
      void* child_file;
    } mount;
  } args;
} H5VL_group_specific_args_t;

typedef struct {
  int op_type;
  union {
    struct {
      void* curr_obj;
    } hard;
  } args;
} H5VL_link_create_args_t;

typedef struct {
  int op_type;
} H5VL_dataset_specific_args_t, H5VL_link_specific_args_t;

typedef struct Opaque H5VL_attr_specific_args_t, H5VL_blob_specific_args_t,
    H5VL_datatype_get_args_t, H5VL_datatype_specific_args_t, H5VL_file_get_args_t,
    H5VL_group_get_args_t, H5VL_link_get_args_t, H5VL_object_specific_args_t,
    H5VL_request_specific_args_t;

typedef herr_t (*H5VL_request_notify_t)(void*, H5VL_request_status_t);
typedef struct H5VL_class_t H5VL_class_t;
#endif

typedef const H5VL_loc_params_t* Location;

#ifndef IOTWIN_REAL_HDF5
typedef struct {
  size_t size;
  void* (*copy)(const void*);
  herr_t (*cmp)(int*, const void*, const void*);
  herr_t (*free)(void*);
  herr_t (*to_str)(const void*, char**);
  herr_t (*from_str)(const char*, void**);
} H5VL_info_class_t;

typedef struct {
  void* (*get_object)(const void*);
  herr_t (*get_wrap_ctx)(const void*, void**);
  void* (*wrap_object)(void*, H5I_type_t, void*);
  void* (*unwrap_object)(void*);
  herr_t (*free_wrap_ctx)(void*);
} H5VL_wrap_class_t;

typedef herr_t (*OptionalCall)(void*, H5VL_optional_args_t*, hid_t, void**);
typedef herr_t (*LocatedOptionalCall)(void*, Location, H5VL_optional_args_t*, hid_t, void**);
typedef void* (*OpenCall)(void*, Location, const char*, hid_t, hid_t, void**);
typedef herr_t (*CloseCall)(void*, hid_t, void**);
typedef herr_t (*RelinkCall)(void*, Location, void*, Location, hid_t, hid_t, hid_t, void**);

typedef struct {
  void* (*create)(void*, Location, const char*, hid_t, hid_t, hid_t, hid_t, hid_t, void**);
  OpenCall open;
  herr_t (*read)(void*, hid_t, void*, hid_t, void**);
  herr_t (*write)(void*, hid_t, const void*, hid_t, void**);
  herr_t (*get)(void*, H5VL_attr_get_args_t*, hid_t, void**);
  herr_t (*specific)(void*, Location, H5VL_attr_specific_args_t*, hid_t, void**);
  OptionalCall optional;
  CloseCall close;
} H5VL_attr_class_t;

typedef struct {
  void* (*create)(void*, Location, const char*, hid_t, hid_t, hid_t, hid_t, hid_t, hid_t, void**);
  OpenCall open;
  herr_t (*read)(size_t, void**, hid_t*, hid_t*, hid_t*, hid_t, void**, void**);
  herr_t (*write)(size_t, void**, hid_t*, hid_t*, hid_t*, hid_t, const void**, void**);
  herr_t (*get)(void*, H5VL_dataset_get_args_t*, hid_t, void**);
  herr_t (*specific)(void*, H5VL_dataset_specific_args_t*, hid_t, void**);
  OptionalCall optional;
  CloseCall close;
} H5VL_dataset_class_t;

typedef struct {
  void* (*commit)(void*, Location, const char*, hid_t, hid_t, hid_t, hid_t, hid_t, void**);
  OpenCall open;
  herr_t (*get)(void*, H5VL_datatype_get_args_t*, hid_t, void**);
  herr_t (*specific)(void*, H5VL_datatype_specific_args_t*, hid_t, void**);
  OptionalCall optional;
  CloseCall close;
} H5VL_datatype_class_t;

typedef struct {
  void* (*create)(const char*, unsigned, hid_t, hid_t, hid_t, void**);
  void* (*open)(const char*, unsigned, hid_t, hid_t, void**);
  herr_t (*get)(void*, H5VL_file_get_args_t*, hid_t, void**);
  herr_t (*specific)(void*, H5VL_file_specific_args_t*, hid_t, void**);
  OptionalCall optional;
  CloseCall close;
} H5VL_file_class_t;

typedef struct {
  void* (*create)(void*, Location, const char*, hid_t, hid_t, hid_t, hid_t, void**);
  OpenCall open;
  herr_t (*get)(void*, H5VL_group_get_args_t*, hid_t, void**);
  herr_t (*specific)(void*, H5VL_group_specific_args_t*, hid_t, void**);
  OptionalCall optional;
  CloseCall close;
} H5VL_group_class_t;

typedef struct {
  herr_t (*create)(H5VL_link_create_args_t*, void*, Location, hid_t, hid_t, hid_t, void**);
  RelinkCall copy;
  RelinkCall move;
  herr_t (*get)(void*, Location, H5VL_link_get_args_t*, hid_t, void**);
  herr_t (*specific)(void*, Location, H5VL_link_specific_args_t*, hid_t, void**);
  LocatedOptionalCall optional;
} H5VL_link_class_t;

typedef struct {
  void* (*open)(void*, Location, H5I_type_t*, hid_t, void**);
  herr_t (*copy)(void*, Location, const char*, void*, Location, const char*, hid_t, hid_t, hid_t,
                 void**);
  herr_t (*get)(void*, Location, H5VL_object_get_args_t*, hid_t, void**);
  herr_t (*specific)(void*, Location, H5VL_object_specific_args_t*, hid_t, void**);
  LocatedOptionalCall optional;
} H5VL_object_class_t;

typedef struct {
  herr_t (*get_conn_cls)(void*, H5VL_get_conn_lvl_t, const H5VL_class_t**);
  herr_t (*get_cap_flags)(const void*, uint64_t*);
  herr_t (*opt_query)(void*, H5VL_subclass_t, int, uint64_t*);
} H5VL_introspect_class_t;

typedef struct {
  herr_t (*wait)(void*, uint64_t, H5VL_request_status_t*);
  herr_t (*notify)(void*, H5VL_request_notify_t, void*);
  herr_t (*cancel)(void*, H5VL_request_status_t*);
  herr_t (*specific)(void*, H5VL_request_specific_args_t*);
  herr_t (*optional)(void*, H5VL_optional_args_t*);
  herr_t (*free)(void*);
} H5VL_request_class_t;

typedef struct {
  herr_t (*put)(void*, const void*, size_t, void*, void*);
  herr_t (*get)(void*, const void*, void*, size_t, void*);
  herr_t (*specific)(void*, void*, H5VL_blob_specific_args_t*);
  herr_t (*optional)(void*, void*, H5VL_optional_args_t*);
} H5VL_blob_class_t;

typedef struct {
  herr_t (*cmp)(void*, const H5O_token_t*, const H5O_token_t*, int*);
  herr_t (*to_str)(void*, H5I_type_t, const H5O_token_t*, char**);
  herr_t (*from_str)(void*, H5I_type_t, const char*, H5O_token_t*);
} H5VL_token_class_t;

struct H5VL_class_t {
  unsigned version;
  H5VL_class_value_t value;
  const char* name;
  unsigned conn_version;
  uint64_t cap_flags;
  herr_t (*initialize)(hid_t);
  herr_t (*terminate)(void);
  H5VL_info_class_t info_cls;
  H5VL_wrap_class_t wrap_cls;
  H5VL_attr_class_t attr_cls;
  H5VL_dataset_class_t dataset_cls;
  H5VL_datatype_class_t datatype_cls;
  H5VL_file_class_t file_cls;
  H5VL_group_class_t group_cls;
  H5VL_link_class_t link_cls;
  H5VL_object_class_t object_cls;
  H5VL_introspect_class_t introspect_cls;
  H5VL_request_class_t request_cls;
  H5VL_blob_class_t blob_cls;
  H5VL_token_class_t token_cls;
  OptionalCall optional;
};
#endif

// The functions that are looked up in each copy of HDF5: result, name, parameters.
// clang-format off
#define HDF5_FUNCTIONS(X) \
  X(void*, H5allocate_memory, size_t, bool) \
  X(herr_t, H5is_library_terminating, bool*) \
  X(herr_t, H5Eclear2, hid_t) \
  X(hid_t, H5Eget_current_stack, void) \
  X(herr_t, H5Eset_current_stack, hid_t) \
  X(herr_t, H5FDdriver_query, hid_t, unsigned long*) \
  X(int, H5Idec_ref, hid_t) \
  X(int, H5Iinc_ref, hid_t) \
  X(hid_t, H5Pcopy, hid_t) \
  X(herr_t, H5Pfill_value_defined, hid_t, H5D_fill_value_t*) \
  X(herr_t, H5Pget_alloc_time, hid_t, H5D_alloc_time_t*) \
  X(herr_t, H5Pget_chunk_cache, hid_t, size_t*, size_t*, double*) \
  X(herr_t, H5Pget_fill_time, hid_t, H5D_fill_time_t*) \
  X(H5Z_filter_t, H5Pget_filter2, hid_t, unsigned, unsigned*, size_t*, unsigned*, size_t, char*, unsigned*) \
  X(int, H5Pget_chunk, hid_t, int, hsize_t*) \
  X(hid_t, H5Pget_driver, hid_t) \
  X(H5D_layout_t, H5Pget_layout, hid_t) \
  X(int, H5Pget_nfilters, hid_t) \
  X(herr_t, H5Pget_sieve_buf_size, hid_t, size_t*) \
  X(herr_t, H5Pget_virtual_count, hid_t, size_t*) \
  X(hid_t, H5Pget_virtual_vspace, hid_t, size_t) \
  X(herr_t, H5Pget_vol_info, hid_t, void**) \
  X(herr_t, H5Pset_vol, hid_t, hid_t, const void*) \
  X(herr_t, H5Sget_regular_hyperslab, hid_t, hsize_t*, hsize_t*, hsize_t*, hsize_t*) \
  X(herr_t, H5Sget_select_bounds, hid_t, hsize_t*, hsize_t*) \
  X(herr_t, H5Sget_select_elem_pointlist, hid_t, hsize_t, hsize_t, hsize_t*) \
  X(hssize_t, H5Sget_select_npoints, hid_t) \
  X(H5S_sel_type, H5Sget_select_type, hid_t) \
  X(int, H5Sget_simple_extent_dims, hid_t, hsize_t*, hsize_t*) \
  X(hssize_t, H5Sget_simple_extent_npoints, hid_t) \
  X(htri_t, H5Sis_regular_hyperslab, hid_t) \
  X(H5T_class_t, H5Tget_class, hid_t) \
  X(H5T_sign_t, H5Tget_sign, hid_t) \
  X(size_t, H5Tget_size, hid_t) \
  X(herr_t, H5VLconnector_str_to_info, const char*, hid_t, void**) \
  X(void*, H5VLfile_create, const char*, unsigned, hid_t, hid_t, hid_t, void**) \
  X(void*, H5VLfile_open, const char*, unsigned, hid_t, hid_t, void**) \
  X(herr_t, H5VLfile_specific, void*, hid_t, H5VL_file_specific_args_t*, hid_t, void**) \
  X(herr_t, H5VLfree_connector_info, hid_t, void*) \
  X(herr_t, H5VLintrospect_get_cap_flags, const void*, hid_t, uint64_t*) \
  X(herr_t, H5VLintrospect_get_conn_cls, void*, hid_t, H5VL_get_conn_lvl_t, const H5VL_class_t**) \
  X(hid_t, H5VLregister_connector_by_name, const char*, hid_t) \
  X(hid_t, H5VLregister_connector_by_value, H5VL_class_value_t, hid_t)

// Only a parallel HDF5 has these.
#define HDF5_PARALLEL_FUNCTIONS(X) \
  X(herr_t, H5Pget_all_coll_metadata_ops, hid_t, bool*) \
  X(herr_t, H5Pget_dxpl_mpio, hid_t, H5FD_mpio_xfer_t*) \
  X(herr_t, H5Pget_mpio_actual_io_mode, hid_t, H5D_mpio_actual_io_mode_t*) \
  X(herr_t, H5Pget_mpio_no_collective_cause, hid_t, uint32_t*, uint32_t*)
// clang-format on
