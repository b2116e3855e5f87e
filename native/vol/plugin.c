// What HDF5 looks for in a plugin, and a connector class for each copy of HDF5.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "callbacks/callbacks.h"
#include "recording/recorder.h"
#include "settings.h"

#define EXPORTED __attribute__((visibility("default")))

enum { kConnectorValue = 509, kConnectorVersion = 1 };

static pthread_once_t started = PTHREAD_ONCE_INIT;
static _Atomic int running_libraries;

static herr_t initialize(hid_t settings) {
  (void)settings;
  ++running_libraries;
  return 0;
}

// This follows HDF5's last closes, which an atexit handler might precede.
static herr_t terminate(Library* library) {
  span_settle(library);
  library->native = NULL;
  if (--running_libraries > 0) {
    recorder_flush();
  } else {
    recorder_end();
  }
  return 0;
}

// For programs that keep HDF5 from shutting down, with H5dont_atexit.
__attribute__((destructor)) static void end_with_process(void) { recorder_end(); }

// Callbacks that get no object cannot tell which copy calls, so each copy has its own.
// clang-format off
#define DEFINE_CALLBACKS(n) \
  static herr_t terminate_##n(void) { return terminate(&libraries[n]); } \
  static herr_t parse_##n(const char* text, void** settings) { \
    return settings_parse(&libraries[n], text, settings); \
  } \
  static herr_t capabilities_##n(const void* settings, uint64_t* flags) { \
    return connector_capabilities(&libraries[n], settings, flags); \
  } \
  static void* create_##n(const char* name, unsigned flags, hid_t creation, hid_t access, \
                          hid_t transfer, void** request) { \
    return file_open(&libraries[n], name, flags, &creation, access, transfer, request); \
  } \
  static void* open_##n(const char* name, unsigned flags, hid_t access, hid_t transfer, \
                        void** request) { \
    return file_open(&libraries[n], name, flags, NULL, access, transfer, request); \
  } \
  static herr_t specific_##n(void* file, H5VL_file_specific_args_t* args, hid_t transfer, \
                             void** request) { \
    return file_specific(&libraries[n], file, args, transfer, request); \
  } \
  static void install_##n(H5VL_class_t* connector) { \
    connector->terminate = terminate_##n; \
    connector->info_cls.from_str = parse_##n; \
    connector->introspect_cls.get_cap_flags = capabilities_##n; \
    connector->file_cls.create = create_##n; \
    connector->file_cls.open = open_##n; \
    connector->file_cls.specific = specific_##n; \
  }
#define EACH_LIBRARY(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)
#define INSTALLER(n) install_##n,
EACH_LIBRARY(DEFINE_CALLBACKS)
static void (*const kInstallers[kMostLibraries])(H5VL_class_t*) = {EACH_LIBRARY(INSTALLER)};
// clang-format on

// The name by which the environment selects this connector, or null if it does not.
static const char* selected_name(void) {
  static const char* const kNames[] = {"iotwin", "provenance"};
  const char* setting = getenv("HDF5_VOL_CONNECTOR");
  if (!setting) return NULL;
  setting += strspn(setting, " \t\r\n");
  const size_t length = strcspn(setting, " \t\r\n");
  for (size_t n = 0; n < sizeof kNames / sizeof *kNames; ++n) {
    if (length == strlen(kNames[n]) && strncmp(setting, kNames[n], length) == 0) return kNames[n];
  }
  return strstr(setting, "under_vol=509") ? kNames[0] : NULL;
}

// After a failed open HDF5 tries every connector on its path, which would change the error.
EXPORTED H5PL_type_t H5PLget_plugin_type(void) {
  return selected_name() ? H5PL_TYPE_VOL : H5PL_TYPE_NONE;
}

static void start(void) {
  recorder_start();
  settings_read_environment();
}

EXPORTED const void* H5PLget_plugin_info(void) {
  const char* name = selected_name();
  if (!name) return NULL;
  pthread_once(&started, start);
  Library* library = library_at(__builtin_return_address(0));
  if (!library) return NULL;

  H5VL_class_t* connector = &library->connector;
  *connector = (H5VL_class_t){
      .version = H5VL_VERSION,
      .value = kConnectorValue,
      .name = name,
      .conn_version = kConnectorVersion,
      .initialize = initialize,
      .info_cls = {sizeof(Settings), settings_copy, settings_compare, settings_free,
                   settings_format, NULL},
  };
  install_handles(connector);
  install_attributes(connector);
  install_datasets(connector);
  install_files(connector);
  install_groups(connector);
  install_links(connector);
  install_plumbing(connector);
  kInstallers[library - libraries](connector);
  return connector;
}
