// What is recorded. docs/tracing.md describes the format; changing a number here changes it.
#pragma once

#include "blocks/numbers.h"

// The name of the format, and its version as four bytes.
#define FORMAT_MAGIC "IOTWINH5\2\0\0"
#define FORMAT_ENDING "h5trace"
#define FORMAT_FAILURE "cannot write the trace in %s: %s. The program carries on untraced."

// Each trace lists these names, so their order is free.
// clang-format off
#define OPERATIONS(X) \
  X(file_create) X(file_open) X(file_reopen) X(file_flush) X(file_check) X(file_delete) \
  X(file_get) X(file_specific) X(file_optional) X(file_close) \
  X(group_create) X(group_open) X(group_get) X(group_specific) X(group_optional) X(group_close) \
  X(dataset_create) X(dataset_open) X(dataset_read) X(dataset_write) X(dataset_chunk_read) \
  X(dataset_chunk_write) X(dataset_set_extent) X(dataset_flush) X(dataset_refresh) \
  X(dataset_get) X(dataset_optional) X(dataset_close) \
  X(attribute_create) X(attribute_open) X(attribute_read) X(attribute_write) X(attribute_get) \
  X(attribute_specific) X(attribute_optional) X(attribute_close) \
  X(datatype_commit) X(datatype_open) X(datatype_get) X(datatype_specific) X(datatype_optional) \
  X(datatype_close) \
  X(link_create) X(link_copy) X(link_move) X(link_delete) X(link_exists) X(link_iterate) \
  X(link_get) X(link_optional) \
  X(object_open) X(object_link) X(object_copy) X(object_get) X(object_specific) \
  X(object_optional) X(request_wait) X(connector_optional)
#define ENUMERATE(name) op_##name,
typedef enum { OPERATIONS(ENUMERATE) } Operation;
#undef ENUMERATE
// clang-format on

enum Flag {
  kFailed = 1,
  kCollectiveAsked = 2,
  kCollectiveUsed = 4,
  kOutcomeUnknown = 8,
  kParallel = 16,
  kCollectiveMetadata = 32,
  kWritable = 64,
  kBytesUnknown = 128,
  kAsynchronous = 256,
};

enum Column {
  kOperation,
  kFlags,
  kObject,
  kThread,
  kStart,
  kDuration,
  kNested,
  kOverhead,
  kBytes,
  kForm,
  kOrigin,
  kCause,
  kCalls,
  kColumns
};

typedef struct {
  uint64_t at[kColumns];
} Event;

typedef enum {
  kObjectDefinition = 1,
  kArrayDefinition,
  kFormDefinition,
  kNaming,
  kStorageDefinition,
  kChunkSample
} Definition;
typedef enum { kFile = 1, kGroup, kDataset, kAttribute, kDatatype } ObjectKind;
typedef enum { kAll = 1, kNone, kHyperslab, kIrregular, kPoints } SelectionKind;
