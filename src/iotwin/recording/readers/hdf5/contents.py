"""The traced files and what they hold: a tree, with numbers for names."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from math import prod
from operator import add, gt
from typing import cast

from iotwin.recording.calls import NONE, ArrayObject, Numbers, Selection, Storing
from iotwin.recording.readers.hdf5.compression import (
    Measure,
    Packing,
    compressibilities,
    filters_of,
)
from iotwin.recording.readers.hdf5.model import Array, Form
from iotwin.recording.readers.hdf5.scatter import Scatter, regular
from iotwin.recording.readers.hdf5.storing import ChunkUse, chunks_in
from iotwin.workload.steps import ElementType

_PLAIN_TYPES = {f"{letter}{bits}" for letter in "iu" for bits in (8, 16, 32, 64)} | {"f32", "f64"}
# HDF5's default format keeps an attribute in a header message of at most 64 KiB.
_LARGEST_ATTRIBUTE = 60_000
# Their bytes tell the number of elements, which a trace does not keep for points.
_FIXED_CLASSES = ("integer", "float", "enum", "bitfield")
_MOST_POINTS = 2**24


@lru_cache(maxsize=4096)
def element_of(array: Array) -> tuple[str, Numbers]:
    """A type of the same size, and the last axis that makes up that size if no type has it."""
    if array.type_name in _PLAIN_TYPES:
        return array.type_name, ()
    size = array.element_size
    return (f"u{8 * size}", ()) if size in (1, 2, 4, 8) else ("u8", (size,))


@dataclass(eq=False)
class Node:
    """A group, dataset or attribute, named as an ArrayObject is."""

    letters: str = ""
    numbers: Numbers = ()
    parent: "Node | None" = None
    children: dict[str, "Node"] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    is_created: bool = False

    array: Array = field(default_factory=Array)
    # The furthest that it reaches, and what it is at the event that is being followed.
    shape: Numbers = ()
    present: Numbers = ()
    # Its growth cannot be repeated, so it has its whole shape from the start.
    is_fixed: bool = False
    was_extended: bool = False
    has_gaps: bool = False
    has_guessed_selections: bool = False
    # Whether it matters to the storage when it is closed.
    needs_release: bool = False
    chunk_use: ChunkUse | None = None
    compressibility: float | None = None
    # A dataset whose accesses no hyperslab can repeat becomes a row of at least this many bytes.
    is_flat: bool = False
    least_bytes: int = 0
    moved_bytes: int = 0
    written_bytes: int = 0
    has_variable_elements: bool = False

    def take_number(self, letter: str) -> int:
        self.counts[letter] += 1
        return self.counts[letter] - 1

    def attribute(self, array: Array) -> "Node":
        node = Node(self.letters + "a", (*self.numbers, self.take_number("a")), is_created=True)
        node.array, node.shape = array._replace(chunks=()), array.shape
        if node.flat_bytes > _LARGEST_ATTRIBUTE:
            node.array, node.shape = Array(element_size=1), (_LARGEST_ATTRIBUTE,)
        return node

    def grow(self, shape: Numbers) -> None:
        if len(shape) == len(self.shape):
            self.shape = tuple(map(max, shape, self.shape))

    def describe(self, array: Array) -> None:
        self.array, self.shape, self.present = array, array.shape, array.shape
        self.chunk_use = ChunkUse() if array.chunks and array.storage else None

    def extend(self, shape: Numbers) -> None:
        self.was_extended = True
        self.grow(shape)
        if len(shape) == len(self.shape):
            self.present = shape
        else:
            self.is_fixed = True

    def note_access(
        self, form: Form, origin: int, size: int, *, is_write: bool
    ) -> tuple[Form, int, Scatter]:
        """Gives the selection as a twin makes it."""
        self.least_bytes = max(self.least_bytes, size)
        self.moved_bytes += size
        self.written_bytes += size * is_write
        scatter, array = Scatter(), self.array
        is_fitting = len(form.counts) == len(self.shape)
        if form.kind in ("points", "irregular") and is_fitting and self._may_scatter(form, size):
            self.has_guessed_selections |= not form.cells
            elements = size // array.element_size
            form, origin, scatter = regular(form, origin, elements, array, self.present)
            self.is_flat |= scatter.points > _MOST_POINTS
        elements, spans = _box(form)
        if form.kind not in ("all", "none", "hyperslab") or not is_fitting:
            self.is_flat = True
        elif form.kind == "none" and not self.shape:
            # A scalar has no axis along which to select nothing.
            self.is_flat = True
        elif scatter.points == NONE and elements * array.element_size != size:
            self.is_flat = self.has_variable_elements = True
        elif size:
            self.has_gaps |= prod(spans) != elements
            ends = tuple(map(add, form.start(origin), spans))
            if any(map(gt, ends, self.present)):
                self.extend(tuple(map(max, ends, self.present)))
                self.is_fixed = True
            if is_write and self.chunk_use and array.filters:
                self.chunk_use.note_write(array.chunks, form, origin)
        return form, origin, scatter

    def _may_scatter(self, form: Form, size: int) -> bool:
        is_plain = self.array.type_class in _FIXED_CLASSES and not element_of(self.array)[1]
        is_box = bool(form.counts) and min(form.counts) > 0
        return is_plain and is_box and size >= self.array.element_size > 0

    def note_size(self, stored: int) -> None:
        if self.chunk_use:
            written = self.written_bytes if self.is_created else None
            self.chunk_use.note_size(stored, self.array, self.present, written)

    def note_chunk_sizes(self, sizes: list[int]) -> None:
        """Where the whole was not measured."""
        if self.chunk_use and not self.measure:
            stored = sum(sizes) * chunks_in(self.present, self.array.chunks) // len(sizes)
            self.chunk_use.note_size(stored, self.array, self.present, None)

    @property
    def measure(self) -> Measure | None:
        return self.chunk_use.measure if self.chunk_use else None

    @property
    def may_grow(self) -> bool:
        """In the twin."""
        limit = self.array.storage.limit if self.array.storage else ()
        fits = all(most == NONE or n <= most for n, most in zip(self.shape, limit, strict=False))
        return bool(limit) and fits and not (self.is_fixed or self.is_flat)

    @property
    def storing(self) -> Storing:
        if (storage := self.array.storage) is None:
            return Storing()
        # Filters see only the references to variable-length data.
        filters = None if self.has_variable_elements else filters_of(storage, self.measure)
        # A fill value is the program's data, and any other is written just the same.
        fill = 0 if storage.has_fill else None
        return Storing(filters, fill, storage.fill_time, storage.allocation, self.compressibility)

    @property
    def flat_bytes(self) -> int:
        whole = prod(self.shape) * self.array.element_size
        return max(whole, self.least_bytes, self.written_bytes * self.has_variable_elements)

    def definition(self, file: int) -> ArrayObject:
        (name, last), chunks = element_of(self.array), self.array.chunks
        shape, chunks = self.shape + last, chunks and chunks + last
        chunk = prod(self.array.chunks) * self.array.element_size
        if self.is_flat:
            name, shape, chunks = "u8", (self.flat_bytes,), chunks and (chunk,)
        found_in = NONE if self.is_created else file
        element = cast(ElementType, name)
        one = ArrayObject(
            self.letters, self.numbers, element, shape, chunks, found_in, self.storing
        )
        if self.may_grow and self.array.storage:
            first, limit = self.array.shape + last, self.array.storage.limit + last
            one = (
                one
                if first == limit == shape and not self.was_extended
                else one._replace(first_shape=first, limit=limit)
            )
        measure, is_as_found = self.measure, not (self.written_bytes or self.is_flat)
        if measure and is_as_found and not self.array.filters and measure.stored < measure.whole:
            one = one._replace(filled=int(measure.stored) // chunk)
        return one

    def selection(
        self, form: Form, origin: int, size: int, scatter: Scatter, *, is_collective: bool
    ) -> tuple[int, Selection]:
        """In the array of `definition`: the row-major index of its start, and the rest."""
        if self.is_flat:
            first = origin * self.flat_bytes // max(prod(self.shape), 1)
            return max(0, min(first, self.flat_bytes - size)), Selection((size,))
        last, start = element_of(self.array)[1], 0
        for coordinate, extent in zip(form.start(origin), self.shape, strict=True) if size else ():
            start = start * extent + coordinate
        # Ranks share a collective call, so if some have gaps, all need a stride and a block.
        slab = _selection(form, last, size > 0, is_collective and self.has_gaps)
        if scatter.points != NONE:
            slab = slab._replace(**scatter._asdict())
        return start * prod(last), slab


@lru_cache(maxsize=4096)
def _box(form: Form) -> tuple[int, Numbers]:
    return form.elements, form.spans


@lru_cache(maxsize=4096)
def _selection(form: Form, last: Numbers, selects: bool, is_strided: bool) -> Selection:
    if selects and prod(form.spans) != form.elements:
        ones = (1,) * len(last)
        return Selection(form.counts + last, form.strides + ones, form.blocks + ones)
    counts = form.spans + last if selects else (0,) * (len(form.counts) + len(last))
    ones = (1,) * len(counts) * is_strided
    return Selection(counts, ones, ones)


def settle_compression(nodes: list[Node]) -> None:
    packed: dict[Packing, dict[Node, Measure]] = defaultdict(dict)
    for node in nodes:
        if node.measure and (filters := node.storing.filters) and filters.deflate:
            array = node.array
            size = 1 if node.is_flat or element_of(array)[1] else array.element_size
            packing = Packing(filters, size, prod(array.chunks) * array.element_size)
            packed[packing][node] = node.measure
    for packing, measures in packed.items():
        own = list(measures)
        for at, compressibility in compressibilities(packing, list(measures.values())):
            own[at].compressibility = compressibility


@dataclass(eq=False)
class File:
    """One life of a path: creating it again starts another."""

    path: str
    life: int
    is_created: bool
    root: Node = field(default_factory=lambda: Node(is_created=True))
    nodes: list[Node] = field(default_factory=list)

    def node(self, path: str, letter: str, *, is_creation: bool = False) -> Node:
        """The group ("g") or dataset ("d") at a path; with "" whichever is there."""
        node = self.root
        parts = [part for part in path.split("/") if part]
        for depth, part in enumerate(parts, start=1):
            wanted = letter if depth == len(parts) else "g"
            child = node.children.get(part)
            # After a deletion or a move, a path leads to another object.
            is_replaced = is_creation and depth == len(parts)
            if child is None or is_replaced or wanted not in ("", child.letters[-1]):
                wanted = wanted or "g"
                child = Node(node.letters + wanted, (*node.numbers, node.take_number(wanted)), node)
                # Creating an object creates the groups that lead to it.
                child.is_created = is_creation
                node.children[part] = child
                self.nodes.append(child)
            node = child
        return node

    def settle_found_nodes(self) -> list[Node]:
        """Those that the trace uses without creating them, parents first. They must exist from
        the start, so the groups above them no longer count as created."""
        for node in reversed(self.nodes):
            if not node.is_created and node.parent and node.parent is not self.root:
                node.parent.is_created = False
        return [node for node in self.nodes if not node.is_created]
