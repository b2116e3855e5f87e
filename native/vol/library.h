// One copy of HDF5 in this process. There may be several, as with the h5py and netCDF4 wheels.
// HDF5 runs one call at a time, so what belongs to one copy needs no lock.
#pragma once

#include "hdf5_abi.h"
#include "recording/events.h"
#include "recording/objects.h"

enum { kMostLibraries = 8 };

// Collective transfers whose outcome HDF5 has yet to publish; see span_settle.
typedef struct {
  Event* events;
  size_t count;
  hid_t transfer_list;
  unsigned generation;
} Unsettled;

typedef struct Library {
#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
  HDF5_FUNCTIONS(DECLARE)
  HDF5_PARALLEL_FUNCTIONS(DECLARE)
#undef DECLARE
  void* handle;
  bool is_parallel;
  H5VL_class_t connector;
  const H5VL_class_t* native;
  ObjectTable objects;
  Unsettled unsettled;
} Library;

extern Library libraries[kMostLibraries];

// The copy that holds the code at `address`. If it cannot be served, this says why and is null.
Library* library_at(const void* address);

// The callbacks of the copy's own connector, which reads and writes HDF5 files.
const H5VL_class_t* library_native(Library* library);
