"""A model of the two buffers between a dataset and its file: the chunk cache and the sieve buffer.

The connector sees what a program asks of HDF5, and not what HDF5 asks of storage. The model
works that out, and benchmarks/trace_traffic.py holds it to what the kernel counts.
"""

from collections import OrderedDict
from itertools import product
from math import ceil, prod
from typing import NamedTuple

from iotwin.recording.readers.hdf5.model import Array, Form
from iotwin.recording.readers.hdf5.scatter import regular
from iotwin.recording.readers.hdf5.storing import chunks_along

# HDF5's defaults, for traces that do not have the program's own settings.
SIEVE_BYTES = 2**16
_CACHE = (2**20, 521)


class Access(NamedTuple):
    """`calls` calls that move `size` bytes each, within the same chunks or one after another."""

    form: Form
    origin: int
    size: int
    calls: int


class Moved(NamedTuple):
    """What passed between HDF5 and the file, before compression."""

    bytes: float
    requests: float


def piece_elements(form: Form, extent: tuple[int, ...]) -> int:
    """How many of a selection's elements lie side by side in an array of this extent."""
    if form.kind not in ("all", "hyperslab"):
        return 1
    length = 1
    axes = zip(form.counts, form.strides, form.blocks, extent, strict=False)
    for count, stride, block, whole in reversed(list(axes)):
        adjacent = count * block if count == 1 or stride == block else block
        length *= min(adjacent, whole or adjacent)
        if adjacent < whole:
            break
    return max(length, 1)


class Unbuffered:
    """Each piece of a selection is a request of its own."""

    def __init__(self, array: Array) -> None:
        self.array = array

    def move(self, access: Access) -> Moved:
        form, asked = access.form, access.size * access.calls
        piece = piece_elements(form, self.array.chunks or form.extent) * self.array.element_size
        return Moved(asked, max(asked / piece, access.calls))


class Sieve(Unbuffered):
    """A piece outside the buffer makes HDF5 fill all of it, beginning with that piece."""

    def __init__(self, array: Array, size: int) -> None:
        super().__init__(array)
        self.whole = array.elements * array.element_size
        self.size = max(min(size, self.whole), 1)
        self.start = self.end = 0.0

    def move(self, access: Access) -> Moved:
        form, element = access.form, self.array.element_size
        piece = piece_elements(form, form.extent) * element
        if piece > self.size:
            return super().move(access)
        first, (span, fills) = access.origin * element, self._fills(access, piece)
        if self.start <= first < self.end:
            fills *= 1 - (self.end - first) / span
        if fills <= 0:
            return Moved(0, 0)
        if span <= self.size:
            self.start = first
        else:
            self.start = first + span - self.size * (1 + fills - ceil(fills))
        self.end = self.start + self.size
        return Moved(min(ceil(fills) * self.size, self.whole - first), ceil(fills))

    def _fills(self, access: Access, piece: int) -> tuple[int, float]:
        """The bytes from the first piece to the end of the last, and the buffers that they fill."""
        form, pitch = access.form, self.array.element_size
        steps = [(access.calls, piece)]
        axes = zip(form.counts, form.strides, form.blocks, form.extent, strict=True)
        for count, stride, block, extent in reversed(list(axes)):
            steps += [(block, pitch), (count, stride * pitch)]
            pitch *= extent
        span, fills = piece, piece / self.size
        for count, step in steps:
            if count < 2 or step < piece:
                continue
            at_once = max((self.size - span) // step + 1, 1)
            apart = count / at_once * ceil(fills)
            fills = apart if span == piece else min(apart, count * step / self.size)
            span += (count - 1) * step
        return span, form.moves if form.kind == "points" and span > self.size else fills


class ChunkCache(Unbuffered):
    """Holds the chunks that were used last, but only one in each slot of its hash table."""

    def __init__(self, array: Array, *, is_shared: bool) -> None:
        super().__init__(array)
        room, self.slots = array.storage.cache if array.storage else _CACHE
        self.chunk_bytes = prod(array.chunks) * array.element_size
        self.capacity = min(room // self.chunk_bytes, self.slots)
        # Only a filter forces HDF5 to move a whole chunk that it cannot keep.
        self.is_bypassed = not array.filters and (is_shared or self.chunk_bytes > room)
        self.held: OrderedDict[int, tuple[int, ...]] = OrderedDict()

    def move(self, access: Access) -> Moved:
        if self.is_bypassed:
            return super().move(access)
        misses = self._misses(access)
        if access.calls > 1:
            misses += (access.calls - 1) * self._misses(access)
        return Moved(misses * self.chunk_bytes, misses)

    def _misses(self, access: Access) -> int:
        form, chunks = access.form, self.array.chunks
        axes = zip(form.start(access.origin), *form[2:5], chunks, strict=True)
        touched = [chunks_along(*axis) for axis in axes]
        count = prod(map(len, touched))
        most = min(count, form.cells or count)
        if count > self.capacity:
            self.held.clear()
            return most
        bits = [((n - 1) // c).bit_length() for n, c in zip(form.extent, chunks, strict=True)]
        misses = 0
        for chunk in product(*touched):
            slot = 0
            for place, width in zip(chunk, bits, strict=True):
                slot = slot << width ^ place
            slot %= self.slots
            misses += self.held.pop(slot, None) != chunk
            self.held[slot] = chunk
            if len(self.held) > self.capacity:
                self.held.popitem(last=False)
        return min(misses, most)


def buffer_of(array: Array, sieve_bytes: int, *, is_shared: bool) -> Unbuffered:
    """`is_shared` says that the file is open for writing through MPI-IO."""
    if array.chunks:
        return ChunkCache(array, is_shared=is_shared)
    return Sieve(array, sieve_bytes) if sieve_bytes else Unbuffered(array)


def followed(array: Array, access: Access) -> Access | None:
    """The access in a form that the buffers can follow. Of an irregular selection the trace has
    only the box, which will do if it can be one of whole rows or columns."""
    form, elements = access.form, access.size // array.element_size
    if len(form.counts) != len(array.shape) or not elements:
        return None
    if form.kind == "irregular":
        form, origin, scatter = regular(form, access.origin, elements, array, array.shape)
        return access._replace(form=form, origin=origin) if scatter.points < 0 else None
    return access if form.kind != "points" or form.cells else None
