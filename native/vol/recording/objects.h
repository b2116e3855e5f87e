// One record for each file, group, dataset, attribute and named type, shared by all its handles.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "recording/events.h"

// What the connector keeps of a dataset with chunks, to learn its stored size at no cost in I/O.
typedef struct {
  uint64_t measured_bytes;  // Written before the size was last asked for.
  uint64_t written_bytes;
  uint64_t last_sampled;  // The hash of a chunk's place.
  unsigned samples;
  bool is_new;  // Created since its file was opened.
  bool is_measured;
  bool is_dirty;  // Its chunk cache may hold changes.
  // Since the dataset was opened: whether a call has used any of it, and one all of it.
  bool was_used;
  bool was_covered;
} ChunkUse;

typedef struct Object {
  struct Object* next;
  struct Object* file;  // Itself, for a file.
  const char* path;
  const char* detail;  // An attribute's name, or a file's file system.
  uint64_t hash;
  uint64_t scope;
  size_t references;
  ObjectKind kind;

  // Its number in the trace of this generation; a forked child starts another.
  uint64_t id;
  unsigned generation;

  // Datasets and attributes.
  bool is_unnamed;
  bool is_described;
  bool follows_sources;  // Must not be asked for its dataspace; see describe.h.
  uint64_t element_size;
  uint64_t elements;
  uint64_t whole_form;  // The selection of all of a dataset that cannot change its shape, or 0.
  uint64_t* chunk;      // A dataset's chunk shape, if it has one.
  uint64_t chunk_elements;
  ChunkUse chunk_use;
  bool has_filters;

  // Files. Their objects are filed under `inner_scope`, which changes when names change meaning.
  uint64_t inner_scope;
  size_t open_handles;  // Of a dataset too.
  unsigned flags;
} Object;

typedef struct {
  Object** buckets;
  size_t bucket_count;
  size_t count;
  uint64_t last_scope;
  Object unknown;  // Stands in when memory runs out.
} ObjectTable;

void object_table_start(ObjectTable* table);

// These two return a reference, for object_release.
Object* object_file(ObjectTable* table, const char* name);
// One path may lead to several objects. Those found by different detours share no record.
Object* object_in(ObjectTable* table, const Object* parent, uint64_t detour, ObjectKind kind,
                  const char* path, const char* attribute);

static inline Object* object_hold(Object* object) {
  ++object->references;
  return object;
}

// The record stays for the next open, until the table needs its room.
static inline void object_release(Object* object) { --object->references; }

// From now on a path in this file may lead to another object.
static inline void object_forget_names(ObjectTable* table, Object* file) {
  file->inner_scope = ++table->last_scope;
}

// The path inside the file, from which relative names start.
static inline const char* object_base(const Object* object) {
  return object->kind == kFile ? "/" : object->path;
}

// The object's number, which the first use writes into the trace.
uint64_t object_id(Object* object);
