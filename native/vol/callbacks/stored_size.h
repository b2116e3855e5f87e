// Learns how much space a dataset with chunks takes. HDF5 answers from the chunk index, after it
// has written the changed chunks, so it is asked only when neither adds to the program's I/O.
#pragma once

#include "callbacks/callbacks.h"

// After a read or write. For a read, it may record the size of the first chunk.
void note_chunk_access(const Handle* dataset, hid_t in_file, uint64_t elements, const Event* event);

// Before a close. It may set the event's origin to one more than the size of all chunks.
void note_stored_size(const Handle* dataset, Event* event);
