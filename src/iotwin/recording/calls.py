"""A job's calls as columns. A row is a run of like calls that each of a range of ranks made."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from iotwin.workload.backends import APIS, Api
from iotwin.workload.lacks import Lack
from iotwin.workload.model import Fitted
from iotwin.workload.steps import Allocation, ElementType, FillTime, Filters

Ints = NDArray[np.int64]
Rows = NDArray[np.void]
Numbers = tuple[int, ...]
PerRank = int | Ints
"""One number for all of some ranks, or one for each."""

# `reopen` is an open and its close. In a `wait`, a rank neither computes nor does I/O.
# The fitter adds each `barrier` itself.
Verb = Literal[
    "open", "define", "extend", "stat", "read", "write", "sync", "close", "reopen", "barrier",
    "wait",
    # A `lookup` is any call on a name that failed. `change` sets times, modes or owners.
    "lookup", "list", "mkdir", "rmdir", "unlink", "rename", "link", "change",
    # `complete` ends a NONBLOCKING access of its handle.
    "truncate", "allocate", "lock", "view", "complete", "advise",
    # Between threads and ranks. docs/recording.md says what their columns hold.
    "spawn", "join", "collective", "send", "receive",
    # The fitter's own. A `compute` does nothing but end a gap.
    "put", "take", "compute", "repeat",
]  # fmt: skip
VERBS: tuple[Verb, ...] = get_args(Verb)
# In a Workload's words: the order of transfers, the mode of an open, the level of a sync.
MANNERS = (
    *("", "backward", "shuffled", "read", "write", "update", "library", "data", "storage"),
    # Of a stat or lookup by another call than stat, and of a link.
    *("open", "end", "access", "readlink", "resolve", "statfs", "symbolic"),
    # What a wait was for. `interpreter` is Python's global lock; `launch` is MPI's start or end.
    *("pipe_read", "pipe_write", "semaphore", "condition", "mutex", "futex"),
    *("interpreter", "launch"),
    # Which way a collective carries news, unless it goes from all to all.
    *("from_root", "to_root"),
    # What `posix_fadvise` announced or asked for.
    *("random", "sequential", "prefetch", "evict"),
)
NONE = -1


class Flag(IntEnum):
    COLLECTIVE = 1
    COLLECTIVE_METADATA = 2
    # The file's writers had it open one after another.
    IN_TURNS = 4
    # The row's times, and its place among its ranks' calls, were observed.
    IN_ORDER = 8
    # Made by MPI-IO for the row's `parent`, and not by the program.
    BENEATH = 2**4
    # A stdio stream filled or drained its buffer so. The `size` of its open is the buffer's.
    STREAM = 2**5
    NONBLOCKING = 2**6
    DIRECTORY = 2**7
    # A wait that ran out, or a transfer, sync or lock that failed.
    FAILED = 2**8
    # As the open asked. A TEMPORARY file goes when it is closed.
    CREATE = 2**9
    TRUNCATE = 2**10
    APPEND = 2**11
    EXCLUSIVE = 2**12
    SYNC = 2**13
    DATA_SYNC = 2**14
    DIRECT = 2**15
    TEMPORARY = 2**16
    # An open from before the job or a close at a process's end, which no call of the job made.
    IMPLIED = 2**17
    # An open found the file there. Its `start`, like a stat's, is the size that the file had.
    EXISTED = 2**20
    # The fitter's own: a read that may meet the end, and transfers that make one call.
    SHORT = 2**18
    GATHERED = 2**19
    # Writes that go on from each other, in a file that nothing reads.
    ONWARD = 2**21
    # The fitter's own too: an open whose reads were announced to be so.
    SEQUENTIAL = 2**22
    RANDOM = 2**23
    # Some thread made it, beside others. The source does not say which.
    BESIDE = 2**24
    # Each opening of the file wrote one unbroken stretch, as it seems to if it appends.
    UNBROKEN = 2**25
    # Some of those stretches may have begun beyond the start of the file.
    PLACED = 2**26
    # In a sample, it stands for the calls on `times` files, or in as many visits to its own.
    MANY_FILES = 2**29
    MANY_VISITS = 2**30


# Each column's type and default.
_COLUMNS: dict[str, tuple[str, float]] = {
    "first_rank": ("i4", 0),
    "ranks": ("i4", 1),
    "rank_step": ("i4", 1),
    # Rows of one batch are adjacent, and are one action of all their ranks. They differ only in
    # ranks, counts and places. A row with a `part` above 0 adds another size to the row before.
    "batch": ("i4", 0),
    "part": ("i1", 0),
    # Positions in APIS, VERBS and MANNERS.
    "layer": ("i1", 0),
    "verb": ("i1", 0),
    "manner": ("i1", 0),
    "flags": ("u4", 0),
    # A row of the Recording's files. Its `life` changes when the path is created anew.
    "file": ("i4", NONE),
    "life": ("i4", 0),
    # The new name in a rename or a link, with the life that begins.
    "to": ("i4", NONE),
    "to_life": ("i4", 0),
    # Shared by an open, its one close and the calls between, whichever threads made them.
    "handle": ("i4", NONE),
    # The row of the MPI-IO call that this one is beneath.
    "parent": ("i4", NONE),
    # Among the threads: the caller, and whom it spawned, joined, was woken by or exchanged with.
    "thread": ("i4", NONE),
    "peer": ("i4", NONE),
    # Positions in the lists of Calls.
    "team": ("i4", NONE),
    "object": ("i4", NONE),
    "selection": ("i4", NONE),
    "pattern": ("i4", NONE),
    "count": ("i8", 1),
    "size": ("i8", 0),
    # What each call asked for, if that is more than the `size` that it got.
    "asked": ("i8", NONE),
    # The first rank's offset, or in an array its row-major index; and what each next rank adds.
    "start": ("i8", 0),
    "start_step": ("i8", 0),
    # As in a Workload's access to bytes.
    "stride": ("i8", NONE),
    "block": ("i8", NONE),
    "wrap": ("i8", NONE),
    "gather": ("i4", NONE),
    "skip": ("i8", 0),
    "seeks": ("i8", 0),
    "syncs": ("i8", 0),
    # The span, and how much of it a rank spent in I/O calls.
    "begin": ("f8", 0),
    "end": ("f8", 0),
    "busy": ("f8", 0),
    # When the `peer` woke a wait.
    "woken": ("f8", NONE),
    # Orders the rows: `begin`, or that of the transfer which the row is taken to go with.
    "turn": ("f8", 0),
    # Bit n says that the table's `grounds[n]` holds for this row.
    "basis": ("u4", 0),
}
_ROW = np.dtype([(name, kind) for name, (kind, _) in _COLUMNS.items()])
_DEFAULTS = {name: default for name, (_, default) in _COLUMNS.items()}
_CHUNK_ROWS = 4096


class Storing(NamedTuple):
    """A dataset's settings, in a Workload's words."""

    filters: Filters | None = None
    fill: int | None = None
    fill_time: FillTime | None = None
    allocate: Allocation | None = None
    compressibility: float | None = None


class ArrayObject(NamedTuple):
    """A group (g), dataset (d) or attribute (a), named by a letter and a number for each step
    from its file's root."""

    letters: str
    numbers: Numbers
    type: ElementType
    shape: Numbers
    chunks: Numbers
    # The file that held it before the job, or NONE.
    found_in: int = NONE
    storing: Storing = Storing()
    # Of one that may grow, `shape` is the furthest that it reaches. NONE is an unlimited axis.
    limit: Numbers = ()
    first_shape: Numbers = ()
    # Of one that was found, how many chunks it had, if not all.
    filled: int = NONE

    @property
    def outline(self) -> Hashable:
        """What those that one step names have in common."""
        unlimited = tuple(most == NONE for most in self.limit)
        return self.letters, self.type, len(self.shape), bool(self.chunks), self.storing, unlimited


class Selection(NamedTuple):
    """A hyperslab without its start. One without gaps needs only `counts`. The new shape
    of an `extend` is one too."""

    counts: Numbers
    strides: Numbers = ()
    blocks: Numbers = ()
    # So many of its elements: at random, or each `step` elements after the one before.
    points: int = NONE
    is_shuffled: bool = False
    step: int = 0
    # The dataset is closed after the call.
    releases: bool = False

    @property
    def outline(self) -> Hashable:
        return bool(self.strides), self.points != NONE, self.is_shuffled, bool(self.step)


class Thread(NamedTuple):
    """A thread or a child process. The first of a job's threads are its ranks' own, in order."""

    rank: int
    parent: int  # NONE for a rank's own.
    begin: float
    end: float
    is_process: bool


@dataclass(frozen=True, eq=False)
class Calls:
    """It holds no names. All of its text is the reader's own, so a twin may repeat it."""

    rows: Rows
    ranks: int  # Processes that never overlap in time may share one.
    # The ranks of each communicator that opened a file.
    teams: Sequence[Ints] = ()
    objects: Sequence[ArrayObject] = ()
    selections: Sequence[Selection] = ()
    chunk_cache: Numbers = ()  # Its bytes and slots.
    # Empty unless the source tells threads apart.
    threads: Sequence[Thread] = ()
    # The pieces of a call through a view: rows of offset from its `start`, length, count, stride.
    patterns: Sequence[Ints] = ()
    # By handle, those of MPI-IO's hints that can hold no name.
    hints: Mapping[int, Mapping[str, str]] = field(default_factory=dict)
    # How many threads of a rank made the calls that are BESIDE.
    workers: int = 1
    # How many calls one of MANY_FILES or MANY_VISITS stands for.
    times: int = 1
    description: str = ""
    # How each quantity was obtained: observed, inferred or assumed.
    grounds: Sequence[Fitted] = ()
    # What the job did, or may have done, that the rows do not hold.
    lacks: Sequence[Lack] = ()


class Collector:
    """Makes the rows, and the list of teams."""

    def __init__(self) -> None:
        self.teams: list[Ints] = []
        self._team_numbers: dict[bytes, int] = {}
        self._batches = 0
        self._pending: list[tuple[float, ...]] = []
        self._packed: list[Rows] = []

    def team(self, ranks: Ints) -> int:
        number = self._team_numbers.setdefault(ranks.tobytes(), len(self.teams))
        self.teams += [ranks] * (number == len(self.teams))
        return number

    def add(
        self,
        layer: Api,
        verb: Verb,
        ranks: PerRank,
        sizes: Sequence[tuple[PerRank, PerRank]] = ((0, 1),),
        manner: str = "",
        /,
        **columns: float | Ints,
    ) -> None:
        """One batch. `sizes` are pairs of a size and a count; any whole number may be PerRank."""
        row: dict[Any, Any] = _DEFAULTS | columns
        row["layer"], row["verb"] = APIS.index(layer), VERBS.index(verb)
        row["manner"], row["batch"] = MANNERS.index(manner), self._batches
        self._batches += 1
        if isinstance(ranks, int):
            row["first_rank"] = ranks
            self._add_parts(row, sizes)
            return
        varying = {name: v for name, v in columns.items() if isinstance(v, np.ndarray)}
        starts = np.broadcast_to(varying.pop("start", row["start"]), ranks.shape)
        amounts = [one for pair in sizes for one in pair if isinstance(one, np.ndarray)]
        for first, second, count in _ranges([ranks, starts], [*varying.values(), *amounts]):
            row |= {name: values[first] for name, values in varying.items()}
            row["first_rank"], row["rank_step"] = ranks[first], ranks[second] - ranks[first]
            row["start"], row["start_step"] = starts[first], starts[second] - starts[first]
            row["ranks"] = count
            own = [[v[first] if isinstance(v, np.ndarray) else v for v in pair] for pair in sizes]
            self._add_parts(row, own)

    def _add_parts(self, row: dict[str, Any], sizes: Sequence[Sequence[PerRank]]) -> None:
        for row["part"], (row["size"], row["count"]) in enumerate(sizes):
            self._pending.append(tuple(row.values()))
        if len(self._pending) >= _CHUNK_ROWS:
            self._pack()

    def _pack(self) -> None:
        self._packed.append(np.array(self._pending, _ROW))
        self._pending = []

    def rows(self) -> Rows:
        """In the order of their turns, and else as they were added."""
        self._pack()
        self._packed = [rows := np.concatenate(self._packed, dtype=_ROW)]
        return rows[np.argsort(rows["turn"], kind="stable")]


def blank_rows(count: int) -> Rows:
    """For a reader that fills whole columns."""
    return np.full(count, np.array(tuple(_DEFAULTS.values()), _ROW))


def _ranges(rising: list[Ints], level: list[Ints]) -> list[list[int]]:
    """Parts positions into ranges along which some arrays rise evenly and others stay level.
    Each is its first position, its second (or the first again), and its length."""

    def firsts_in(order: Ints) -> Ints:
        breaks = np.zeros(len(order) - 1, bool)
        for values in level:
            breaks |= np.diff(values[order]) != 0
        bends = np.any([np.diff(values[order], 2) for values in rising], axis=0)
        breaks[1:] |= bends & ~breaks[:-1]
        return np.flatnonzero(np.append(True, breaks))

    firsts = firsts_in(order := np.arange(len(rising[0])))
    if len(firsts) > 8:
        # Where every n-th rank stands out, as aggregators do, each remainder makes a range.
        dealt = np.argsort(order % (firsts[3] - firsts[1]), kind="stable")
        if len(fewer := firsts_in(dealt)) < len(firsts):
            order, firsts = dealt, fewer
    lengths = np.diff(firsts, append=len(order))
    found: list[list[int]] = np.stack(
        [order[firsts], order[firsts + (lengths > 1)], lengths], axis=1
    ).tolist()
    return found


def listed(*columns: NDArray[Any]) -> Iterator[tuple[Any, ...]]:
    """Row by row as Python's numbers, of which only a few exist at a time."""
    for at in range(0, len(columns[0]), _CHUNK_ROWS):
        yield from zip(*(column[at : at + _CHUNK_ROWS].tolist() for column in columns), strict=True)


def each_rank(table: Rows, rows: Ints) -> tuple[Ints, Ints, Ints]:
    """For every rank of these rows: its row's place among them, its own in the row, and itself."""
    widths = table["ranks"][rows]
    places = np.repeat(np.arange(len(rows)), widths)
    positions = np.arange(len(places)) - (np.cumsum(widths) - widths)[places]
    own = rows[places]
    return places, positions, table["first_rank"][own] + positions * table["rank_step"][own]


def reach(volume: PerRank, calls: PerRank, size: PerRank, shape: Mapping[str, PerRank]) -> PerRank:
    """From a transfer's start to just past its last byte, or a little further. One with a stride
    has only one `size`."""
    stride, block, wrap = (shape.get(name, NONE) for name in ("stride", "block", "wrap"))
    block = (block > 0) * block + (block <= 0) * (size + (size == 0))
    last = volume - size
    strided = last // block * stride + last % block + size
    packed = volume + shape.get("skip", 0) * (calls - 1)
    length = ((stride != NONE) * strided + (stride == NONE) * packed) * (volume > 0)
    return length - (wrap != NONE) * (length > wrap) * (length - wrap)


def most(value: PerRank) -> int:
    return value if isinstance(value, int) else int(value.max())
