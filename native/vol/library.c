#include "library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#include "blocks/block_file.h"

Library libraries[kMostLibraries];
static pthread_mutex_t binding = PTHREAD_MUTEX_INITIALIZER;

static Library* decline(const char* reason) {
  block_file_decline(reason);
  return NULL;
}

static Library* bind_functions(Library* library, void* handle) {
  static const char* const kStatic = "its HDF5 is linked statically, or hides its functions";
  herr_t (*get_version)(unsigned*, unsigned*, unsigned*) = dlsym(handle, "H5get_libversion");
  unsigned major = 0;
  unsigned minor = 0;
  unsigned release = 0;
  if (!get_version || get_version(&major, &minor, &release) < 0) return decline(kStatic);
  if (major == 1 && minor < 14) {
    char reason[100];
    (void)snprintf(reason, sizeof reason, "its HDF5 is 1.%u.%u, older than 1.14", minor, release);
    return decline(reason);
  }

  int missing = 0;
#define LOOK_UP(result, name, ...)      \
  library->name = dlsym(handle, #name); \
  missing += !library->name;
  HDF5_FUNCTIONS(LOOK_UP)
  if (missing) return decline(kStatic);
  HDF5_PARALLEL_FUNCTIONS(LOOK_UP)
#undef LOOK_UP
  library->is_parallel = !missing;
  library->handle = handle;
  object_table_start(&library->objects);
  return library;
}

static Library* find_or_bind(void* handle) {
  for (Library* library = libraries; library < libraries + kMostLibraries; ++library) {
    if (library->handle == handle) return library;
    if (!library->handle) return bind_functions(library, handle);
  }
  return decline("it holds more than 8 copies of HDF5");
}

Library* library_at(const void* address) {
  Dl_info place;
  void* handle = dladdr(address, &place) ? dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
  // Code that is in no shared library is in the program itself.
  if (!handle) handle = dlopen(NULL, RTLD_LAZY);
  pthread_mutex_lock(&binding);
  Library* library = find_or_bind(handle);
  pthread_mutex_unlock(&binding);
  return library;
}

const H5VL_class_t* library_native(Library* library) {
  if (!library->native) {
    const hid_t id = library->H5VLregister_connector_by_value(H5_VOL_NATIVE, H5P_DEFAULT);
    // The call insists on an object, at which the native connector never looks.
    library->H5VLintrospect_get_conn_cls(library, id, H5VL_GET_CONN_LVL_CURR, &library->native);
    library->H5Idec_ref(id);
  }
  return library->native;
}
