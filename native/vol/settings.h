// What follows the connector's name in HDF5_VOL_CONNECTOR. HDF5 calls this the connector's info.
#pragma once

#include "library.h"

// Never changed, so its copies are counted references. Null stands for the native connector.
typedef struct {
  Library* library;
  size_t references;
  bool is_native;
  hid_t under_id;
  void* under_info;
  char text[];
} Settings;

// Applies IOTWIN_TRACE_DIR and IOTWIN_TRACE_LEVEL.
void settings_read_environment(void);
herr_t settings_parse(Library* library, const char* text, void** settings);
void* settings_copy(const void* settings);
herr_t settings_compare(int* order, const void* first, const void* second);
herr_t settings_free(void* settings);
herr_t settings_format(const void* settings, char** text);
