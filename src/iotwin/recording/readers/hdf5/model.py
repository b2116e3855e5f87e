"""What a trace tells of: processes, objects, arrays and selections."""

from dataclasses import dataclass
from enum import IntEnum
from math import prod
from pathlib import Path
from typing import NamedTuple

from iotwin.workload.steps import Allocation, FillTime

OBJECT_KINDS = ("unknown", "file", "group", "dataset", "attribute", "datatype")
SELECTION_KINDS = ("unknown", "all", "none", "hyperslab", "irregular", "points")
TYPE_CLASSES = (
    *("integer", "float", "time", "string", "bitfield", "opaque", "compound", "reference"),
    *("enum", "vlen", "array", "complex"),
)
LAYOUTS = ("compact", "contiguous", "chunked", "virtual")
FILL_TIMES: tuple[FillTime, ...] = ("allocation", "never", "if_set")
# The first is HDF5's default, which it replaces before it creates a dataset.
ALLOCATIONS: tuple[Allocation, ...] = ("late", "early", "late", "incremental")


class Flag(IntEnum):
    FAILED = 1
    COLLECTIVE_ASKED = 2
    COLLECTIVE_USED = 4
    OUTCOME_UNKNOWN = 8
    PARALLEL = 16
    COLLECTIVE_METADATA = 32
    WRITABLE = 64
    BYTES_UNKNOWN = 128
    ASYNCHRONOUS = 256


@dataclass(frozen=True)
class Process:
    """`rank` is None outside a launcher. `epoch` is in nanoseconds since 1970."""

    path: Path
    level: str
    user: str
    host: str
    pid: int
    parent: int
    rank: int | None
    ranks: int | None
    epoch: int
    command: str
    is_complete: bool
    open_files: int

    @property
    def label(self) -> str:
        return f"pid {self.pid}" if self.rank is None else f"rank {self.rank}"


class Object(NamedTuple):
    """`name` is the path inside `file`; for an attribute, that of its owner."""

    file: str
    name: str
    attribute: str
    kind: str

    @property
    def full_name(self) -> str:
        return f"{self.name}@{self.attribute}" if self.kind == "attribute" else self.name


class Storage(NamedTuple):
    """How a dataset is stored. `limit` and the cache go with chunks; -1 is an unlimited axis."""

    fill_time: FillTime
    allocation: Allocation
    has_fill: bool
    cache: tuple[int, int]  # Bytes and slots.
    deflate_level: int
    limit: tuple[int, ...]
    filters: tuple[int, ...]  # HDF5's numbers.


class Array(NamedTuple):
    """A dataset or attribute, as one process created or first accessed it."""

    type_class: str = "unknown"
    element_size: int = 0
    is_signed: bool = False
    layout: str = "contiguous"
    filters: int = 0
    elements: int = 0
    shape: tuple[int, ...] = ()
    chunks: tuple[int, ...] = ()
    storage: Storage | None = None  # Version 1 does not have it.

    @property
    def type_name(self) -> str:
        letter = {"integer": "i" if self.is_signed else "u", "float": "f"}.get(self.type_class)
        size = self.element_size
        return f"{letter}{8 * size}" if letter else f"{self.type_class} of {size} B"


class Form(NamedTuple):
    """A selection without its start. One that is not regular is given as the box around it.
    `extent` is the dataset's at the time, with 0 for the first axis."""

    kind: str = "unknown"
    extent: tuple[int, ...] = ()
    counts: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    blocks: tuple[int, ...] = ()
    # A cell is a chunk, or else 64 KiB. Points pass into another `moves` times, and lie in so many
    # `cells`. Both are 0 where they are not known.
    moves: int = 0
    cells: int = 0

    @property
    def elements(self) -> int:
        return 0 if self.kind == "none" else prod(self.counts) * prod(self.blocks)

    @property
    def spans(self) -> tuple[int, ...]:
        """The size of the box around the selection."""
        axes = zip(self.counts, self.strides, self.blocks, strict=True)
        return tuple((n - 1) * stride + block if n else 0 for n, stride, block in axes)

    def start(self, origin: int) -> tuple[int, ...]:
        """The coordinates of an event's row-major `origin`."""
        inner = []
        for extent in reversed(self.extent[1:]):
            origin, coordinate = divmod(origin, max(extent, 1))
            inner.append(coordinate)
        return (origin, *reversed(inner)) if self.extent else ()
