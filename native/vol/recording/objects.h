// One record for each file, group, dataset, attribute and named type, shared by all its handles.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "recording/events.h"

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

  // Files. Their objects are filed under `inner_scope`, which changes when names change meaning.
  uint64_t inner_scope;
  size_t open_handles;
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
