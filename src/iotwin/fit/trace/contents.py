"""The twin's files and what they hold: the traced tree, with numbers for names."""

from collections import Counter
from dataclasses import dataclass, field
from math import prod

from iotwin.recording.readers.hdf5.model import Array, Form

_PLAIN_TYPES = {f"{letter}{bits}" for letter in "iu" for bits in (8, 16, 32, 64)} | {"f32", "f64"}

Numbers = tuple[int, ...]


def element_of(array: Array) -> tuple[str, Numbers]:
    """A type of the same size, and the last axis that makes up that size if no type has it."""
    if array.type_name in _PLAIN_TYPES:
        return array.type_name, ()
    size = array.element_size
    return (f"u{8 * size}", ()) if size in (1, 2, 4, 8) else ("u8", (size,))


@dataclass(eq=False)
class Node:
    """A group or a dataset. Its name has the letter and the number of each step from the root."""

    letters: str = ""
    numbers: Numbers = ()
    parent: "Node | None" = None
    children: dict[str, "Node"] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    is_created: bool = False

    array: Array = field(default_factory=Array)
    shape: Numbers = ()
    is_read: bool = False
    has_gaps: bool = False
    # A dataset whose accesses no hyperslab can repeat becomes a row of at least this many bytes.
    is_flat: bool = False
    least_bytes: int = 0
    written_bytes: int = 0
    has_variable_elements: bool = False

    def take_number(self, letter: str) -> int:
        self.counts[letter] += 1
        return self.counts[letter] - 1

    def grow(self, shape: Numbers) -> None:
        if len(shape) == len(self.shape):
            self.shape = tuple(map(max, shape, self.shape))

    def note_access(self, form: Form, origin: int, size: int, *, is_write: bool) -> None:
        self.is_read |= not is_write
        self.least_bytes = max(self.least_bytes, size)
        self.written_bytes += size * is_write
        if form.kind not in ("all", "none", "hyperslab") or len(form.counts) != len(self.shape):
            self.is_flat = True
        elif form.kind == "none" and not self.shape:
            # A scalar has no axis along which to select nothing.
            self.is_flat = True
        elif form.elements * self.array.element_size != size:
            self.is_flat = self.has_variable_elements = True
        elif size:
            self.has_gaps |= prod(form.spans) != form.elements
            self.grow(tuple(map(sum, zip(form.start(origin), form.spans, strict=True))))

    @property
    def flat_bytes(self) -> int:
        whole = prod(self.shape) * self.array.element_size
        return max(whole, self.least_bytes, self.written_bytes * self.has_variable_elements)

    def definition(self) -> tuple[str, Numbers, Numbers]:
        """The twin's type, shape and chunks."""
        if self.is_flat:
            chunk = prod(self.array.chunks) * self.array.element_size
            return "u8", (self.flat_bytes,), (chunk,) if self.array.chunks else ()
        name, last = element_of(self.array)
        return name, self.shape + last, self.array.chunks and self.array.chunks + last

    def selection(self, form: Form, origin: int, size: int) -> tuple[Numbers, ...]:
        """The twin's start and count, and if the selection has gaps its stride and block."""
        if self.is_flat:
            first = origin * self.flat_bytes // max(prod(self.shape), 1)
            return (max(0, min(first, self.flat_bytes - size)),), (size,)
        last = element_of(self.array)[1]
        ones = (1,) * len(last)
        start = form.start(origin) + (0,) * len(last)
        if not size:
            return (0,) * len(start), (0,) * len(start)
        if prod(spans := form.spans) == form.elements:
            return start, spans + last
        return start, form.counts + last, form.strides + ones, form.blocks + ones


@dataclass(eq=False)
class File:
    """One life of a path: creating it again starts another."""

    number: int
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
