#include "callbacks/stored_size.h"

#include "recording/recorder.h"

// The index of so few chunks is one node, which any access has read.
enum { kFewChunks = 64, kMostSamples = 256, kGrowthBetweenMeasures = 8 };

// With collective metadata, a question from only some ranks would hang.
static bool may_ask(const Object* object) { return !(object->file->flags & kCollectiveMetadata); }

static void sample_chunk(const Handle* dataset, hid_t in_file, const Event* event) {
  const Library* library = dataset->library;
  Object* object = dataset->object;
  hsize_t offset[H5S_MAX_RANK];
  hsize_t last[H5S_MAX_RANK];
  const int rank = library->H5Sget_simple_extent_dims(in_file, NULL, NULL);
  // The corner of the box around any other selection may lie in a chunk that was not read.
  const H5S_sel_type type = library->H5Sget_select_type(in_file);
  if (type == H5S_SEL_POINTS) {
    if (library->H5Sget_select_elem_pointlist(in_file, 0, 1, offset) < 0) return;
  } else if (type != H5S_SEL_HYPERSLABS || library->H5Sis_regular_hyperslab(in_file) <= 0 ||
             library->H5Sget_select_bounds(in_file, offset, last) < 0) {
    return;
  }
  uint64_t place = 1;
  for (int axis = 0; axis < rank; ++axis) {
    offset[axis] -= offset[axis] % object->chunk[axis];
    place = hash_step(place, offset[axis]);
  }
  if (place == object->chunk_use.last_sampled) return;
  object->chunk_use.last_sampled = place;
  ++object->chunk_use.samples;

  hsize_t size = 0;
  H5VL_native_dataset_get_chunk_storage_size_t question = {offset, &size};
  H5VL_optional_args_t query = {H5VL_NATIVE_DATASET_GET_CHUNK_STORAGE_SIZE, &question};
  if (CALL(dataset, dataset_cls.optional, dataset->under, &query, H5P_DEFAULT, NULL) < 0) {
    // The chunk was never written.
    library->H5Eclear2(H5E_DEFAULT);
  } else if (size > 0) {
    recorder_define(kChunkSample, (uint64_t[]){event->at[kObject], size}, 2);
  }
}

void note_chunk_access(const Handle* dataset, hid_t in_file, uint64_t elements,
                       const Event* event) {
  ChunkUse* state = &dataset->object->chunk_use;
  state->was_used |= elements > 0;
  state->was_covered |= elements > 0 && elements >= dataset->object->elements;
  if (event->at[kOperation] == op_dataset_write) {
    state->is_dirty = true;
    state->written_bytes += event->at[kBytes];
  } else if (!state->is_dirty && !state->is_new && dataset->object->has_filters &&
             state->samples < kMostSamples && elements > 0 && in_file > H5S_PLIST &&
             may_ask(dataset->object) && !(event->at[kFlags] & kAsynchronous)) {
    sample_chunk(dataset, in_file, event);
  }
}

void note_stored_size(const Handle* dataset, Event* event) {
  Object* object = dataset->object;
  ChunkUse* state = &object->chunk_use;
  // Only the last close writes the chunk cache.
  if (!dataset->keeps_file_open || object->open_handles > 1 || !may_ask(object)) return;
  // Without filters, the size tells only how sparse a dataset is, as the writes to a new one do.
  if (state->is_new && !object->has_filters) return;
  const bool is_small = object->elements <= kFewChunks * object->chunk_elements;
  const bool has_index = state->was_covered || state->is_new || (is_small && state->was_used);
  // Each question walks the whole index, so they grow rare as the dataset grows.
  const uint64_t news = state->written_bytes - state->measured_bytes;
  const bool is_due = !state->is_measured || news > state->measured_bytes / kGrowthBetweenMeasures;
  state->is_dirty = state->was_covered = state->was_used = false;
  if (!has_index || !is_due) return;

  hsize_t size = 0;
  H5VL_dataset_get_args_t query = {.op_type = H5VL_DATASET_GET_STORAGE_SIZE,
                                   .args.get_storage_size.storage_size = &size};
  if (CALL(dataset, dataset_cls.get, dataset->under, &query, H5P_DEFAULT, NULL) < 0) {
    // A chunk that could not be written is still changed, so the close will fail by itself.
    dataset->library->H5Eclear2(H5E_DEFAULT);
    return;
  }
  event->at[kOrigin] = size + 1;
  state->is_measured = true;
  state->measured_bytes = state->written_bytes;
}
