"""The traced files and what they hold: a tree, with numbers for names."""

from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from math import prod
from operator import add
from typing import cast

from iotwin.recording.calls import NONE, ArrayObject, Numbers, Selection
from iotwin.recording.readers.hdf5.model import Array, Form
from iotwin.workload.steps import ElementType

_PLAIN_TYPES = {f"{letter}{bits}" for letter in "iu" for bits in (8, 16, 32, 64)} | {"f32", "f64"}
# HDF5's default format keeps an attribute in a header message of at most 64 KiB.
_LARGEST_ATTRIBUTE = 60_000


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
    shape: Numbers = ()
    has_gaps: bool = False
    # A dataset whose accesses no hyperslab can repeat becomes a row of at least this many bytes.
    is_flat: bool = False
    least_bytes: int = 0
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

    def note_access(self, form: Form, origin: int, size: int, *, is_write: bool) -> None:
        elements, spans = _box(form)
        self.least_bytes = max(self.least_bytes, size)
        self.written_bytes += size * is_write
        if form.kind not in ("all", "none", "hyperslab") or len(form.counts) != len(self.shape):
            self.is_flat = True
        elif form.kind == "none" and not self.shape:
            # A scalar has no axis along which to select nothing.
            self.is_flat = True
        elif elements * self.array.element_size != size:
            self.is_flat = self.has_variable_elements = True
        elif size:
            self.has_gaps |= prod(spans) != elements
            self.grow(tuple(map(add, form.start(origin), spans)))

    @property
    def flat_bytes(self) -> int:
        whole = prod(self.shape) * self.array.element_size
        return max(whole, self.least_bytes, self.written_bytes * self.has_variable_elements)

    def definition(self, file: int) -> ArrayObject:
        (name, last), chunks = element_of(self.array), self.array.chunks
        shape, chunks = self.shape + last, chunks and chunks + last
        if self.is_flat:
            chunk = prod(self.array.chunks) * self.array.element_size
            name, shape, chunks = "u8", (self.flat_bytes,), chunks and (chunk,)
        found_in = NONE if self.is_created else file
        element = cast(ElementType, name)
        return ArrayObject(self.letters, self.numbers, element, shape, chunks, found_in)

    def selection(
        self, form: Form, origin: int, size: int, *, is_collective: bool
    ) -> tuple[int, Selection]:
        """In the array of `definition`: the row-major index of its start, and the rest."""
        if self.is_flat:
            first = origin * self.flat_bytes // max(prod(self.shape), 1)
            return max(0, min(first, self.flat_bytes - size)), Selection((size,))
        last, start = element_of(self.array)[1], 0
        for coordinate, extent in zip(form.start(origin), self.shape, strict=True) if size else ():
            start = start * extent + coordinate
        # Ranks share a collective call, so if some have gaps, all need a stride and a block.
        return start * prod(last), _selection(form, last, size > 0, is_collective and self.has_gaps)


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
