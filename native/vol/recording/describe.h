// Types, shapes and selections, put into the numbers of a trace.
#pragma once

#include "library.h"

// Records the type and shape of a dataset or an attribute. `creation` is a dataset's creation
// property list, and 0 for an attribute.
void describe_array(const Library* library, Object* object, hid_t type, hid_t space,
                    hid_t creation);

// Records how a dataset is stored. `access` is its access property list, or not above 0.
void describe_storage(const Library* library, Object* object, hid_t space, hid_t creation,
                      hid_t access);

// Whether this creates a virtual dataset that grows with its sources. HDF5 updates its extent
// whenever it is asked for it, after which a read of all of it would overrun the program's buffer.
bool follows_sources(const Library* library, hid_t creation);

// Sets the event's form and origin from the selection in `space`, and returns its elements.
uint64_t describe_selection(const Library* library, const Object* object, hid_t space,
                            Event* event);
