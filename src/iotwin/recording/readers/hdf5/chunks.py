"""Which accesses cover only parts of the chunks that they touch."""

from collections.abc import Iterable, Iterator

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
        rows = self._accesses(events)
        if len(rows):
            found[rows] = ~self._is_dense[events["form"].to_numpy()[rows]]
        for chunk, start, end, edge in self._boxes(events, rows):
            found[rows] |= (start % chunk != 0) | ((end % chunk != 0) & (end != edge))
        return found

    def stay(self, events: pl.DataFrame) -> NDArray[np.bool_]:
        """Whether each event's box begins and ends in the same chunks as that of the one before."""
        found = np.zeros(events.height, bool)
        rows = self._accesses(events)
        found[rows[1:]] = np.diff(rows) == 1
        for chunk, start, end, _ in self._boxes(events, rows):
            found[rows[1:]] &= (np.diff(start // chunk) == 0) & (np.diff((end - 1) // chunk) == 0)
        return found

    def _accesses(self, events: pl.DataFrame) -> NDArray[np.intp]:
        arrays, forms, sizes = (events[name].to_numpy() for name in ("array", "form", "bytes"))
        return np.flatnonzero(self._is_chunked[arrays] & (forms > 0) & (sizes > 0))

    def _boxes(
        self, events: pl.DataFrame, rows: NDArray[np.intp]
    ) -> Iterator[tuple[NDArray[np.int64], ...]]:
        """For each axis: the chunk's length, the box's start and end, and the dataset's end."""
        arrays, forms, rest = (events[n].to_numpy()[rows] for n in ("array", "form", "origin"))
        for axis in reversed(range(self._axes if len(rows) else 0)):
            if axis:
                edge = self._extents[forms, axis]
                rest, start = np.divmod(rest, np.maximum(edge, 1))
            else:
                edge, start = self._shapes[arrays, 0], rest
            yield self._chunks[arrays, axis], start, start + self._spans[forms, axis], edge
