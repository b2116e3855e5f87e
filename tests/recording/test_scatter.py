"""Points and irregular selections as a twin makes them."""

from math import prod
from operator import add, le

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from iotwin.recording.readers.hdf5.model import Array, Form
from iotwin.recording.readers.hdf5.scatter import regular


@settings(max_examples=200)
@given(st.data(), st.lists(st.integers(1, 3000), min_size=1, max_size=3), st.booleans())
def test_any_selection_keeps_its_size_inside_its_dataset(data, shape, has_chunks):
    places = st.tuples(*(st.integers(0, extent - 1) for extent in shape))
    points = np.array(data.draw(st.lists(places, min_size=1, max_size=40, unique=True)))
    chunks = tuple(data.draw(st.integers(1, extent)) for extent in shape) if has_chunks else ()
    cells = data.draw(st.integers(0, len(points)))
    low, ones = points.min(axis=0), (1,) * len(shape)
    box = tuple((points.max(axis=0) - low + 1).tolist())
    kind = data.draw(st.sampled_from(["points", "irregular"]))
    moves = data.draw(st.integers(cells, len(points)))
    given_form = Form(kind, (0, *shape[1:]), box, ones, ones, moves, cells)
    origin, array = int(np.ravel_multi_index(low, shape)), Array("float", 8, chunks=chunks)

    form, origin, scatter = regular(given_form, origin, len(points), array, tuple(shape))
    assert all(map(le, map(add, form.start(origin), form.spans), shape)) and prod(form.counts)
    assert (form.elements if scatter.points < 0 else scatter.points) == len(points)
