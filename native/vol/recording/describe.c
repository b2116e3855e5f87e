#include "recording/describe.h"

#include <stdlib.h>
#include <string.h>

#include "recording/recorder.h"

enum { kFixedNumbers = 8, kMostFilters = 32, kSpreadNumbers = 3 };
// HDF5 reads a contiguous dataset's small selections through a buffer of this size.
enum { kSieveBytes = 65536 };

typedef struct {
  int rank;
  hsize_t extent[H5S_MAX_RANK];
  hsize_t start[H5S_MAX_RANK];
  hsize_t count[H5S_MAX_RANK];
  hsize_t stride[H5S_MAX_RANK];
  hsize_t block[H5S_MAX_RANK];
  uint64_t spread[kSpreadNumbers];  // Of points.
} Selection;

static uint64_t at_least_zero(int64_t value) { return value < 0 ? 0 : (uint64_t)value; }

static uint64_t* append(uint64_t* out, const hsize_t* values, int rank) {
  for (int axis = 0; axis < rank; ++axis) *out++ = values[axis];
  return out;
}

static void select_box(Selection* selection, bool is_whole) {
  for (int axis = 0; axis < selection->rank; ++axis) {
    selection->start[axis] = 0;
    selection->count[axis] = is_whole ? selection->extent[axis] : 0;
    selection->stride[axis] = selection->block[axis] = 1;
  }
}

static uint64_t form_of(SelectionKind kind, const Selection* selection) {
  const int rank = selection->rank;
  uint64_t form[2 + (4 * H5S_MAX_RANK) + kSpreadNumbers];
  form[0] = kind;
  form[1] = (uint64_t)rank;
  uint64_t* end = append(append(form + 2, selection->extent, rank), selection->count, rank);
  end = append(append(end, selection->stride, rank), selection->block, rank);
  if (kind == kPoints) end = append(end, selection->spread, kSpreadNumbers);
  // A row-major index does not need the first extent, which is the one that usually grows.
  form[2] = 0;
  return recorder_form(form, (size_t)(end - form));
}

bool follows_sources(const Library* library, hid_t creation) {
  size_t count = 0;
  if (creation <= 0 || library->H5Pget_layout(creation) != H5D_VIRTUAL) return false;
  library->H5Pget_virtual_count(creation, &count);
  bool is_unlimited = false;
  for (size_t n = 0; n < count && !is_unlimited; ++n) {
    const hid_t mapped = library->H5Pget_virtual_vspace(creation, n);
    is_unlimited = library->H5Sget_select_npoints(mapped) < 0;
    library->H5Idec_ref(mapped);
  }
  return is_unlimited;
}

void describe_array(const Library* library, Object* object, hid_t type, hid_t space,
                    hid_t creation) {
  Selection whole;
  hsize_t* shape = whole.extent;
  hsize_t largest[H5S_MAX_RANK];
  hsize_t chunks[H5S_MAX_RANK];
  const int rank = (int)at_least_zero(library->H5Sget_simple_extent_dims(space, shape, largest));
  const H5T_class_t type_class = library->H5Tget_class(type);
  const int layout = creation > 0 ? (int)library->H5Pget_layout(creation) : 0;
  const bool is_chunked =
      layout == H5D_CHUNKED && library->H5Pget_chunk(creation, H5S_MAX_RANK, chunks) == rank;

  const uint64_t id = object_id(object);
  object->is_described = true;
  object->element_size = library->H5Tget_size(type);
  object->elements = at_least_zero(library->H5Sget_simple_extent_npoints(space));
  object->whole_form = 0;
  if (layout == H5D_CONTIGUOUS && object->elements > 0 &&
      memcmp(shape, largest, (size_t)rank * sizeof *shape) == 0) {
    whole.rank = rank;
    select_box(&whole, true);
    object->whole_form = form_of(kAll, &whole);
  }
  uint64_t numbers[kFixedNumbers + (2 * H5S_MAX_RANK)] = {
      id,
      at_least_zero(type_class),
      object->element_size,
      type_class == H5T_INTEGER && library->H5Tget_sign(type) == H5T_SGN_2,
      at_least_zero(layout),
      is_chunked ? at_least_zero(library->H5Pget_nfilters(creation)) : 0,
      object->elements,
      (uint64_t)rank,
  };
  const uint64_t* end =
      append(append(numbers + kFixedNumbers, shape, rank), chunks, is_chunked ? rank : 0);
  recorder_define(kArrayDefinition, numbers, (size_t)(end - numbers));

  free(object->chunk);
  object->chunk = is_chunked ? calloc((size_t)rank + 1, sizeof *chunks) : NULL;
  object->chunk_elements = 1;
  for (int axis = 0; object->chunk && axis < rank; ++axis) {
    object->chunk_elements *= object->chunk[axis] = chunks[axis];
  }
}

void describe_storage(const Library* library, Object* object, hid_t space, hid_t creation,
                      hid_t access) {
  H5D_fill_time_t fill_time = 0;
  H5D_alloc_time_t allocation = 0;
  H5D_fill_value_t fill = 0;
  library->H5Pget_fill_time(creation, &fill_time);
  library->H5Pget_alloc_time(creation, &allocation);
  library->H5Pfill_value_defined(creation, &fill);
  size_t cache_slots = 0;
  size_t cache_bytes = 0;
  if (access > 0) library->H5Pget_chunk_cache(access, &cache_slots, &cache_bytes, NULL);

  uint64_t numbers[kFixedNumbers + H5S_MAX_RANK + kMostFilters] = {
      object_id(object),
      at_least_zero(fill_time),
      at_least_zero(allocation),
      fill == H5D_FILL_VALUE_USER_DEFINED,
      cache_bytes,
      cache_slots,
  };
  uint64_t* deflate_level = numbers + kFixedNumbers - 2;
  uint64_t* axes = numbers + kFixedNumbers - 1;
  uint64_t* end = numbers + kFixedNumbers;
  hsize_t limit[H5S_MAX_RANK];
  // Only a dataset with chunks can grow or have filters.
  if (object->chunk) *axes = at_least_zero(library->H5Sget_simple_extent_dims(space, NULL, limit));
  // An unlimited axis has all bits set, and so becomes 0.
  for (uint64_t axis = 0; axis < *axes; ++axis) *end++ = limit[axis] + 1;
  const int filters = object->chunk ? library->H5Pget_nfilters(creation) : 0;
  for (int n = 0; n < filters && n < kMostFilters; ++n) {
    unsigned first = 0;
    size_t count = 1;
    const H5Z_filter_t filter =
        library->H5Pget_filter2(creation, (unsigned)n, NULL, &count, &first, 0, NULL, NULL);
    if (filter == H5Z_FILTER_DEFLATE) *deflate_level = first;
    *end++ = at_least_zero(filter);
  }
  recorder_define(kStorageDefinition, numbers, (size_t)(end - numbers));
  object->has_filters = filters > 0;
  object->chunk_use = (ChunkUse){0};
}

// The piece of a dataset that HDF5 reads at once: a chunk, or what fits its sieve buffer.
static void find_cell(const Object* object, const Selection* selection, hsize_t* cell) {
  uint64_t room = kSieveBytes / (object->element_size + !object->element_size);
  for (int axis = selection->rank - 1; axis >= 0; --axis) {
    const hsize_t fitting = selection->extent[axis] < room ? selection->extent[axis] : room;
    cell[axis] = object->chunk ? object->chunk[axis] : fitting + !fitting;
    room /= cell[axis];
  }
}

// How often the points pass from one cell to another, and how many bits their cells' hashes set
// among how many. The number of distinct cells follows from those two.
static void find_spread(const Library* library, const Object* object, hid_t space, uint64_t points,
                        Selection* selection) {
  enum { kBatch = 2048, kWordBits = 64, kMostWords = 1024 };
  const uint64_t axes = (uint64_t)selection->rank;
  hsize_t cell[H5S_MAX_RANK];
  hsize_t batch[kBatch];
  uint64_t seen[kMostWords];
  const uint64_t words = points < kMostWords ? points : kMostWords;
  uint64_t moves = 0;
  uint64_t marks = 0;
  uint64_t previous = 0;
  find_cell(object, selection, cell);
  memset(seen, 0, words * sizeof *seen);
  for (uint64_t first = 0; axes > 0 && first < points; first += kBatch / axes) {
    const uint64_t count = points - first < kBatch / axes ? points - first : kBatch / axes;
    if (library->H5Sget_select_elem_pointlist(space, first, count, batch) < 0) break;
    for (uint64_t point = 0; point < count; ++point) {
      uint64_t hash = 1;
      for (uint64_t axis = 0; axis < axes; ++axis) {
        hash = hash_step(hash_step(hash, batch[(point * axes) + axis] / cell[axis]), axis);
      }
      uint64_t* word = &seen[hash / kWordBits % words];
      const uint64_t bit = (uint64_t)1 << (hash % kWordBits);
      moves += hash != previous;
      marks += !(*word & bit);
      *word |= bit;
      previous = hash;
    }
  }
  memcpy(selection->spread, (uint64_t[]){moves, marks, words * kWordBits},
         sizeof selection->spread);
}

static SelectionKind read_selection(const Library* library, hid_t space, Selection* selection,
                                    uint64_t* elements) {
  const H5S_sel_type type = library->H5Sget_select_type(space);
  if (type == H5S_SEL_HYPERSLABS && library->H5Sis_regular_hyperslab(space) > 0 &&
      library->H5Sget_regular_hyperslab(space, selection->start, selection->stride,
                                        selection->count, selection->block) >= 0) {
    *elements = 1;
    for (int axis = 0; axis < selection->rank; ++axis) {
      *elements *= selection->count[axis] * selection->block[axis];
    }
    return kHyperslab;
  }

  // Any other selection is recorded as the box around it.
  *elements = at_least_zero(library->H5Sget_select_npoints(space));
  select_box(selection, type == H5S_SEL_ALL);
  if (type == H5S_SEL_ALL && (*elements > 0 || selection->rank > 0)) return kAll;
  if (*elements == 0) return kNone;
  library->H5Sget_select_bounds(space, selection->start, selection->count);
  for (int axis = 0; axis < selection->rank; ++axis) {
    selection->count[axis] += 1 - selection->start[axis];
  }
  return type == H5S_SEL_POINTS ? kPoints : kIrregular;
}

// A loop moves one form through a dataset, so its start is kept apart, as a row-major index.
uint64_t describe_selection(const Library* library, const Object* object, hid_t space,
                            Event* event) {
  Selection selection;
  const int rank = library->H5Sget_simple_extent_dims(space, selection.extent, NULL);
  if (rank < 0) return 0;
  selection.rank = rank;
  uint64_t elements = 0;
  const SelectionKind kind = read_selection(library, space, &selection, &elements);
  if (kind == kPoints) find_spread(library, object, space, elements, &selection);
  uint64_t origin = 0;
  for (int axis = 0; axis < rank; ++axis) {
    origin = (origin * selection.extent[axis]) + selection.start[axis];
  }
  event->at[kForm] = form_of(kind, &selection);
  event->at[kOrigin] = origin;
  return elements;
}
