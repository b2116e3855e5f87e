"""The nodes of a Plan: steps with names resolved and shorthand expanded.

Fields that begin with an underscore serve the static checks and do not reach the engine.
"""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np

from iotwin.plan.scope import Template
from iotwin.plan.terms import Ints, Table, Term
from iotwin.workload.backends import APIS, BACKENDS, Ability, Api, can
from iotwin.workload.steps import Flag

# A file's index in its path, and a point's number in `at`.
INDEX_SLOT = 1
ALL_NOISE = 10**6
NO_LIMIT = -1
_RECENT_TEAMS = 16
ELEMENT_BYTES = {f"{kind}{8 * size}": size for kind in "iuf" for size in (1, 2, 4, 8)}


@dataclass(eq=False)
class Team:
    """`group` gives each rank its communicator's number, or -1 to leave it out."""

    name: str
    group: Term
    _groups: Table
    communicates: bool = False

    @property
    def groups(self) -> Ints:
        return self._by_rank.groups

    @property
    def seating(self) -> tuple[Ints, Ints, Ints]:
        return self._by_rank.seating

    @cached_property
    def selected(self) -> Ints:
        return np.flatnonzero(self._groups.entries() >= 0).astype(np.int64)

    @cached_property
    def is_solitary(self) -> bool:
        return bool((self.seating[1][self.selected] == 1).all())

    @property
    def _by_rank(self) -> "Partition":
        """A job may have a small team for each rank, whose columns would take quadratic memory."""
        is_small = len(self.selected) * _RECENT_TEAMS < len(self._groups)
        return _recent_groups(self._groups) if is_small else self._kept

    @cached_property
    def _kept(self) -> "Partition":
        return Partition(self._groups.entries())


@dataclass(frozen=True)
class Partition:
    groups: Ints

    @cached_property
    def seating(self) -> tuple[Ints, Ints, Ints]:
        """For each rank: its position in its group, the group's size and its first rank."""
        order = np.argsort(self.groups, kind="stable")
        _, starts, sizes = np.unique(self.groups[order], return_index=True, return_counts=True)
        member, members, leader = np.empty((3, len(order)), dtype=np.int64)
        member[order] = np.arange(len(order)) - np.repeat(starts, sizes)
        members[order] = np.repeat(sizes, sizes)
        leader[order] = np.repeat(order[starts], sizes)
        return member, members, leader


@lru_cache(maxsize=_RECENT_TEAMS)
def _recent_groups(groups: Table) -> Partition:
    return Partition(groups.entries())


@dataclass(eq=False)
class Family:
    """`space` is shared by the families that name the same files."""

    name: str
    api: Api
    origin: str
    path: Template
    root: Template
    space: int
    marker: str
    direct: bool
    depth: int
    hints: dict[str, str]
    alignment: int
    collective_metadata: bool
    chunk_cache: int | None
    chunk_slots: int | None
    # The part of the data that does not compress, out of ALL_NOISE.
    noise: int | None
    _place: str
    _size: Term | None
    _count: int
    _placement: dict[str, Term]
    # The null back end has no files to ask, so it takes these from the Plan.
    known_indices: Table | None = None
    known_sizes: Table | None = None
    latest: int = -1
    has_holes: bool = False
    is_unlinked: bool = False
    has_independent_slabs: bool = False
    # At most what the names, shapes and attributes of one file take, for formats with a header.
    definition_bytes: int = 0
    # Data sieving writes the gaps between the extents of a call too.
    _may_fill_gaps: bool = False
    _needs_alignment: bool = False
    # The engine learns from these what the back end can do.
    layer: int = field(init=False)
    abilities: tuple[Ability, ...] = field(init=False)
    call_limit: int = field(init=False)

    def __post_init__(self) -> None:
        self.layer = APIS.index(self.api)
        self.abilities = BACKENDS[self.api].abilities
        self.call_limit = BACKENDS[self.api].call_limit

    @property
    def place(self) -> str:
        return self._place

    @property
    def size(self) -> Term | None:
        return self._size

    @property
    def count(self) -> int:
        """So many files exist beforehand, whether or not a step names them."""
        return self._count

    @property
    def placement(self) -> dict[str, Term]:
        return self._placement

    @property
    def needs_alignment(self) -> bool:
        return self._needs_alignment

    @property
    def may_fill_gaps(self) -> bool:
        return self._may_fill_gaps

    def note_gathered_write(self) -> None:
        self._may_fill_gaps = True

    @property
    def opens_collectively(self) -> bool:
        return can(self.api, "collective")


@dataclass(eq=False)
class Node:
    """`site` numbers the nodes in program order and indexes the Plan's places."""

    site: int


@dataclass(eq=False, kw_only=True)
class Block(Node):
    body: list[Node] = field(default_factory=list)


@dataclass(eq=False)
class By(Block):
    """Binds `member`, `members` and `team` to three slots from `slot` on."""

    team: Team
    slot: int


@dataclass(eq=False)
class Let(Node):
    slot: int
    value: Term


@dataclass(eq=False)
class If(Block):
    condition: Term


@dataclass(eq=False)
class Phase(Block):
    phase: int
    instance: Term | None


@dataclass(eq=False)
class Turns(Block):
    team: Team


@dataclass(eq=False)
class For(Block):
    """With `together`, the team's first member decides for all when the deadline has passed."""

    slot: int
    count: Term
    team: Team
    deadline: Term | None = None
    catch_up: bool = False
    reached: int | None = None
    together: bool = False
    _alike: bool = False

    @property
    def is_alike(self) -> bool:
        return self._alike


@dataclass(eq=False)
class Await(Block):
    """Binds `slot` to a published index, the latest if none is given. No deadline: optional."""

    family: Family
    index: Term | None
    slot: int
    deadline: Term | None
    team: Team
    together: bool = True


@dataclass(eq=False)
class FileNode(Node):
    family: Family
    index: Term
    team: Team

    @property
    def has_handle(self) -> bool:
        return not isinstance(self, Meta | Publish)


@dataclass(eq=False)
class Open(FileNode):
    mode: str
    flags: list[Flag] | None
    buffer: Term | None

    @property
    def appends(self) -> bool:
        return "append" in (self.flags or ())


@dataclass(eq=False)
class Close(FileNode):
    pass


@dataclass(eq=False)
class Publish(FileNode):
    together: bool = True


@dataclass(eq=False)
class Sync(FileNode):
    level: str


@dataclass(eq=False)
class Seek(FileNode):
    offset: Term


@dataclass(eq=False)
class Complete(FileNode):
    pass


@dataclass(eq=False)
class Truncate(FileNode):
    size: Term


@dataclass(eq=False)
class Meta(FileNode):
    call: str
    to_family: Family | None = None
    to_index: Term | None = None


@dataclass(eq=False)
class Transfer(FileNode):
    """Byte reads or writes. With `rest_in`, the rest of the file in transfers of that size."""

    writing: bool
    sizes: list[tuple[Term, Term]]
    rest_in: Term | None
    start: Term | None
    stride: Term | None
    block: Term | None
    skip: Term | None
    wrap: Term | None
    order: str
    collective: bool
    seeks: Term | None
    syncs: Term | None
    pause: Term | None
    gather: Term | None
    may_be_short: bool
    nonblocking: bool
    # Slot and count of the loops whose transfers all go into one call.
    loops: list[tuple[int, Term]] | None = None
    padded: bool = False

    @property
    def needs_view(self) -> bool:
        return self.gather is not None or self.loops is not None

    @property
    def meets_the_end(self) -> bool:
        """Whether what it moves depends on the size of the file."""
        return self.rest_in is not None or self.may_be_short


@dataclass(eq=False)
class Define(FileNode):
    name: Template
    attribute: Template | None
    type: str
    shape: list[Term] | None
    chunks: list[Term] | None
    limit: list[Term] | None
    deflate: int | None
    shuffle: bool
    fletcher32: bool
    fill: int | None
    fill_time: str
    allocate: str

    @property
    def has_filters(self) -> bool:
        return self.shuffle or self.fletcher32 or self.deflate is not None


@dataclass(eq=False)
class Extend(FileNode):
    name: Template
    shape: list[Term]


@dataclass(eq=False)
class Slab(FileNode):
    """One read or write of a hyperslab, or of some `points` in it."""

    writing: bool
    name: Template
    type: str
    start: list[Term]
    count: list[Term]
    stride: list[Term]
    block: list[Term]
    collective: bool
    points: Term | None
    at: Term | None
    is_shuffled: bool
    release: Term | None
    noise: int | None

    @property
    def factors(self) -> list[Term]:
        """Their product is the number of elements moved."""
        return [*self.count, *self.block] if self.points is None else [self.points]


@dataclass(eq=False)
class Compute(Node):
    duration: Term


@dataclass(eq=False)
class Barrier(Node):
    team: Team


@dataclass(eq=False)
class Spawn(Block):
    """The thread shares its spawner's open files of the `borrowed` families."""

    name: int
    workers: Term
    borrowed: list[Family] = field(default_factory=list)
    largest_read: int = 0
    largest_write: int = 0

    def note_transfer(self, size: int, *, writing: bool) -> None:
        if writing:
            self.largest_write = max(self.largest_write, size)
        else:
            self.largest_read = max(self.largest_read, size)


@dataclass(eq=False)
class Join(Node):
    name: int


@dataclass(eq=False)
class Put(Node):
    queue: int


@dataclass(eq=False)
class Take(Node):
    queue: int


@dataclass(frozen=True)
class HeldMemory:
    """At most one of the two amounts is above 0."""

    bytes: int = 0
    percent: int = 0
    per_rank: bool = False


@dataclass(eq=False)
class Program:
    ranks: int
    seed: int
    slots: int
    phases: list[str]
    places: list[str]
    teams: list[Team]
    families: list[Family]
    threads: list[str]
    # Names and capacities.
    queues: list[tuple[str, int]]
    # The node of each rank that the program was lowered for, if it depends on that.
    node_of: Table | None
    body: list[Node]
    # By rank, so that each allocates only what it needs.
    largest_read: Table | None = None
    largest_write: Table | None = None
    verify: bool = False
    hold_memory: HeldMemory = HeldMemory()
    startup: int = 0
