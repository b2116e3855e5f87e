"""Which accesses cover only parts of the chunks that they touch."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from iotwin.recording.readers.hdf5.reader import Trace

_LARGEST = 2**62


class ChunkGrids:
    """Arrays and forms as matrices with one column to an axis; missing axes are 1 long."""

    def __init__(self, trace: Trace) -> None:
        self._is_chunked = np.array([bool(array.chunks) for array in trace.arrays])
        self._axes = max(len(array.chunks) for array in trace.arrays)
        forms = trace.forms if self._axes else []
        self._chunks = self._matrix(array.chunks for array in trace.arrays)
        self._shapes = self._matrix(array.shape for array in trace.arrays)
        self._extents = self._matrix(form.extent for form in forms)
        self._spans = self._matrix(form.spans for form in forms)
        self._is_dense = np.array(
            [form.elements == np.prod(form.spans, dtype=object) for form in forms]
        )

    def _matrix(self, rows: Iterable[tuple[int, ...]]) -> NDArray[np.int64]:
        padding = (1,) * self._axes
        padded = [[min(n, _LARGEST) for n in (*row, *padding)[: self._axes]] for row in rows]
        return np.array(padded, np.int64)

    def are_partial(self, events: pl.DataFrame) -> NDArray[np.bool_]:
        found = np.zeros(events.height, bool)
        arrays, forms = events["array"].to_numpy(), events["form"].to_numpy()
        rows = np.flatnonzero(
            self._is_chunked[arrays] & (forms > 0) & (events["bytes"].to_numpy() > 0)
        )
        if not len(rows):
            return found
        arrays, forms, rest = arrays[rows], forms[rows], events["origin"].to_numpy()[rows]
        is_partial = ~self._is_dense[forms]
        for axis in reversed(range(self._axes)):
            if axis:
                edge = self._extents[forms, axis]
                rest, start = np.divmod(rest, np.maximum(edge, 1))
            else:
                edge, start = self._shapes[arrays, 0], rest
            chunk, end = self._chunks[arrays, axis], start + self._spans[forms, axis]
            is_partial |= (start % chunk != 0) | ((end % chunk != 0) & (end != edge))
        found[rows] = is_partial
        return found
