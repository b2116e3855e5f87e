#include "recording/objects.h"

#include <stdlib.h>
#include <string.h>

#include "blocks/paths.h"
#include "recording/recorder.h"

enum { kLeastBuckets = 2048 };

void object_table_start(ObjectTable* table) {
  table->unknown = (Object){.file = &table->unknown, .path = "?", .detail = "", .kind = kFile};
}

static uint64_t hash_text(uint64_t hash, const char* text) {
  for (; *text; ++text) hash = hash_step(hash, (unsigned char)*text);
  return hash;
}

static void insert(ObjectTable* table, Object* object) {
  Object** bucket = &table->buckets[object->hash & (table->bucket_count - 1)];
  object->next = *bucket;
  *bucket = object;
  ++table->count;
}

// Drops the records that nothing refers to, and leaves the table at most half full.
static bool make_room(ObjectTable* table) {
  size_t in_use = 0;
  for (size_t n = 0; n < table->bucket_count; ++n) {
    for (Object* object = table->buckets[n]; object; object = object->next) {
      in_use += object->references > 0;
    }
  }
  size_t bucket_count = kLeastBuckets;
  while (bucket_count < 2 * in_use) bucket_count *= 2;
  Object** buckets = (Object**)calloc(bucket_count, sizeof(Object*));
  if (!buckets) return false;

  Object** old_buckets = table->buckets;
  const size_t old_count = table->bucket_count;
  table->buckets = buckets;
  table->bucket_count = bucket_count;
  table->count = 0;
  for (size_t n = 0; n < old_count; ++n) {
    for (Object *object = old_buckets[n], *next = NULL; object; object = next) {
      next = object->next;
      if (object->references > 0) {
        insert(table, object);
        continue;
      }
      if (object->kind != kFile) object_release(object->file);
      free(object->chunk);
      free(object);
    }
  }
  free((void*)old_buckets);
  return true;
}

static Object* find_or_add(ObjectTable* table, Object* file, uint64_t scope, ObjectKind kind,
                           const char* path, const char* detail) {
  const uint64_t hash = hash_text(hash_text(hash_step(kind, scope), path), detail);
  Object* object = table->buckets ? table->buckets[hash & (table->bucket_count - 1)] : NULL;
  for (; object; object = object->next) {
    if (object->hash == hash && object->scope == scope && object->kind == kind &&
        strcmp(object->path, path) == 0 && strcmp(object->detail, detail) == 0) {
      return object_hold(object);
    }
  }

  const size_t path_size = strlen(path) + 1;
  const size_t detail_size = strlen(detail) + 1;
  if (table->count < table->bucket_count || make_room(table)) {
    object = malloc(sizeof *object + path_size + detail_size);
  }
  if (!object) return object_hold(&table->unknown);
  char* texts = (char*)(object + 1);
  *object = (Object){
      .file = file ? object_hold(file) : object,
      .path = memcpy(texts, path, path_size),
      .detail = memcpy(texts + path_size, detail, detail_size),
      .hash = hash,
      .scope = scope,
      .kind = kind,
  };
  insert(table, object);
  return object_hold(object);
}

Object* object_file(ObjectTable* table, const char* name) {
  char path[kPathSize];
  char file_system[kFileSystemSize];
  path_absolute(path, name ? name : "");
  path_file_system(file_system, path);
  Object* file = find_or_add(table, NULL, 0, kFile, path, file_system);
  // While it was closed, anything may have happened to it.
  if (file->open_handles == 0) object_forget_names(table, file);
  return file;
}

Object* object_in(ObjectTable* table, const Object* parent, uint64_t detour, ObjectKind kind,
                  const char* path, const char* attribute) {
  const uint64_t scope = parent->file->inner_scope;
  // A parent that was opened before names changed may no longer be where its path says.
  if (!detour && parent->kind != kFile && parent->scope != scope) detour = parent->hash;
  return find_or_add(table, parent->file, detour ? hash_step(detour, scope) : scope, kind, path,
                     attribute ? attribute : "");
}

static void define(Object* object, uint64_t file_id) {
  if (object->generation == recorder_generation) return;
  object->generation = recorder_generation;
  object->is_described = false;
  object->id = recorder_object(object->kind, file_id, object->path, object->detail);
}

uint64_t object_id(Object* object) {
  define(object->file, 0);
  define(object, object->file->id);
  return object->id;
}
