"""How a traced dataset grew and was stored, as far as the trace tells."""

from dataclasses import dataclass, field
from itertools import product
from math import prod

from iotwin.recording.calls import Numbers
from iotwin.recording.readers.hdf5.compression import Measure
from iotwin.recording.readers.hdf5.model import Array, Form

_MOST_FOLLOWED_CHUNKS = 2**20


@dataclass
class ChunkUse:
    """Of a dataset with chunks, in the order of time."""

    written: set[Numbers] = field(default_factory=set)
    # Of the chunks that `written` no longer lists.
    further: int = 0
    measure: Measure | None = None

    def note_write(self, chunks: Numbers, form: Form, origin: int) -> None:
        axes = zip(form.start(origin), form.counts, form.strides, form.blocks, chunks, strict=True)
        touched = [chunks_along(*axis) for axis in axes]
        if len(self.written) + (count := prod(map(len, touched))) > _MOST_FOLLOWED_CHUNKS:
            self.further, self.written = self.further + len(self.written) + count, set()
        else:
            self.written.update(product(*touched))

    def note_size(self, stored: int, array: Array, shape: Numbers, written: int | None) -> None:
        """`written` is the bytes written so far, unless the dataset was there before."""
        chunks, data = chunks_in(shape, array.chunks), prod(shape) * array.element_size
        if written is not None and array.storage and array.storage.allocation == "incremental":
            chunks = min(chunks, len(self.written) + self.further)
        whole = chunks * prod(array.chunks) * array.element_size
        if data := min(data, whole, data if written is None else written):
            self.measure = Measure(stored, data, whole)


def chunks_in(shape: Numbers, chunks: Numbers) -> int:
    return prod(-(-extent // chunk) for extent, chunk in zip(shape, chunks, strict=True))


def chunks_along(start: int, count: int, stride: int, block: int, chunk: int) -> range:
    """The chunks that a hyperslab reaches along one axis; about so, if it steps over some."""
    last = (start + (count - 1) * stride + block - 1) // chunk
    return range(start // chunk, last + 1, max(stride // max(chunk, block), 1))
