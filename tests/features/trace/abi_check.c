// Prints every size, offset and constant that the connector relies on. hdf5_suites.sh builds this
// with the connector's own header and with real ones, and the outputs must be equal.
#include <stdio.h>

#include "hdf5_abi.h"

#ifdef IOTWIN_REAL_HDF5
#define CHECK_SIGNATURE(result, name, ...) \
  _Static_assert(__builtin_types_compatible_p(__typeof__(&name), result (*)(__VA_ARGS__)), #name);
HDF5_FUNCTIONS(CHECK_SIGNATURE)
#ifdef H5_HAVE_PARALLEL
HDF5_PARALLEL_FUNCTIONS(CHECK_SIGNATURE)
#endif

// HDF5's macros for some constants call these two.
herr_t H5open(void) { return 0; }
herr_t H5check_version(unsigned major, unsigned minor, unsigned release) { return 0; }
#endif

#define VALUE(name) printf("%s %lld\n", #name, (long long)(name))
#define SIZE(type) VALUE(sizeof(type))
#define AT(type, member) VALUE(offsetof(type, member))

int main(void) {
// The script lists the header's own constants, types and callbacks here, so none is forgotten.
#include "listed.inc"
  SIZE(H5VL_class_t);
  SIZE(H5O_token_t);
  SIZE(H5VL_loc_params_t);
  SIZE(H5VL_attr_get_args_t);
  SIZE(H5VL_dataset_get_args_t);
  SIZE(H5VL_object_get_args_t);
  AT(H5VL_loc_params_t, obj_type);
  AT(H5VL_loc_params_t, type);
  AT(H5VL_loc_params_t, loc_data.loc_by_token.token);
  AT(H5VL_loc_params_t, loc_data.loc_by_name.name);
  AT(H5VL_loc_params_t, loc_data.loc_by_name.lapl_id);
  AT(H5VL_loc_params_t, loc_data.loc_by_idx.name);
  AT(H5VL_attr_get_args_t, args.get_name.loc_params);
  AT(H5VL_attr_get_args_t, args.get_name.buf_size);
  AT(H5VL_attr_get_args_t, args.get_name.buf);
  AT(H5VL_attr_get_args_t, args.get_name.attr_name_len);
  AT(H5VL_attr_get_args_t, args.get_space.space_id);
  AT(H5VL_attr_get_args_t, args.get_type.type_id);
  AT(H5VL_dataset_get_args_t, args.get_dcpl.dcpl_id);
  AT(H5VL_dataset_get_args_t, args.get_space.space_id);
  AT(H5VL_dataset_get_args_t, args.get_type.type_id);
  AT(H5VL_object_get_args_t, args.get_name.buf_size);
  AT(H5VL_object_get_args_t, args.get_name.buf);
  AT(H5VL_object_get_args_t, args.get_name.name_len);
  AT(H5VL_file_specific_args_t, args.reopen.file);
  AT(H5VL_file_specific_args_t, args.is_accessible.filename);
  AT(H5VL_file_specific_args_t, args.is_accessible.fapl_id);
  AT(H5VL_file_specific_args_t, args.del.filename);
  AT(H5VL_file_specific_args_t, args.del.fapl_id);
  AT(H5VL_group_specific_args_t, args.mount.child_file);
  AT(H5VL_link_create_args_t, args.hard.curr_obj);
  AT(H5VL_optional_args_t, op_type);
  AT(H5VL_optional_args_t, args);
  AT(H5VL_native_dataset_get_chunk_storage_size_t, offset);
  AT(H5VL_native_dataset_get_chunk_storage_size_t, size);
  AT(H5VL_dataset_get_args_t, args.get_dapl.dapl_id);
  AT(H5VL_dataset_get_args_t, args.get_storage_size.storage_size);
  AT(H5VL_dataset_specific_args_t, op_type);
  AT(H5VL_link_specific_args_t, op_type);
  return 0;
}
