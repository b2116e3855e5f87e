"""What the passes order and group: a batch of rows each. Its numbers stay in the table."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iotwin.fit.tree import Name
from iotwin.recording.calls import (
    MANNERS,
    NONE,
    VERBS,
    Calls,
    Flag,
    Ints,
    PerRank,
    Rows,
    Verb,
    blank_rows,
    each_rank,
    listed,
    most,
    reach,
)
from iotwin.workload.backends import APIS, Api
from iotwin.workload.lacks import Lack
from iotwin.workload.model import Fitted
from iotwin.workload.totals import BIN_LIMITS

# These have no neutral value, so calls with one share no step with calls without it.
SHAPING = ("stride", "block", "wrap", "gather")
OPEN_FLAGS = Flag.CREATE | Flag.TRUNCATE | Flag.APPEND | Flag.EXCLUSIVE | Flag.SYNC | Flag.DATA_SYNC
OPEN_FLAGS |= Flag.SEQUENTIAL | Flag.RANDOM
_OF_FORM = OPEN_FLAGS | Flag.COLLECTIVE | Flag.SHORT | Flag.GATHERED | Flag.NONBLOCKING


class Variant(NamedTuple):
    """What tells apart the families through which a twin opens one name."""

    # How many other opens of the name its thread holds.
    slot: int = 0
    # If spawned threads use the handle: one more than the depth of its opener among the threads.
    lender: int = 0
    is_direct: bool = False
    hints: tuple[tuple[str, str], ...] = ()


PLAIN = Variant()


@dataclass(eq=False, slots=True)
class File:
    layer: Api
    first_user: int = NONE
    shared: bool = False  # Several ranks use it.
    prepared: bool = False
    appended: bool = False  # As far as a log can tell, several processes append to it.
    index: int = NONE  # Within its family.
    # In the twin of a log: the number of each directory on its path.
    folder: tuple[int, ...] = ()
    is_directory: bool = False
    # Where the twin keeps the shape of the tree, its name says all of the above.
    name: Name | None = None
    variant: Variant = PLAIN

    @property
    def number(self) -> int:
        return self.name.index if self.name else self.index


NO_FILE = File("posix")

Files = Callable[[Api, int, int], File]
"""The twin's file for a layer, a row of the Recording's files and a life."""


class Form(NamedTuple):
    """What operations must have in common to share a step."""

    verb: Verb
    manner: str = ""
    flags: int = 0
    shaping: tuple[str, ...] = ()
    outline: Hashable = None  # Of an array and a selection in it.


@dataclass(eq=False, slots=True)
class Operation:
    """One action of one rank, or of several at once. Times are the original's, in seconds."""

    form: Form
    file: File
    ranks: PerRank  # Of the twin, ascending.
    team: Ints | None = None
    rows: int | Ints = NONE  # Those of the first part.
    flags: int = 0
    begin: float = 0.0
    end: float = 0.0
    busy: float = 0.0
    turn: float = 0.0
    calls: int = 0  # Of the rank that makes most.
    volume: float = 0.0  # Of all ranks; negative if it is read.
    extent: int = 0  # At least the end of a read, and at most that of a write.
    is_large: bool = False
    # Only in the schedule of a recording.
    thread: int = NONE
    handle: int = NONE
    to: File | None = None
    body: "list[Operation] | None" = None  # Of a spawn.
    # Until the schedule is sealed: the compute before it, by rank, and after each of its calls.
    gap: float | NDArray[np.float64] | None = None
    pause: float = 0.0

    @property
    def needs_file(self) -> bool:
        """Whether it fails unless the file has been made."""
        return self.form.verb in ("read", "stat", "rename") or self.form.manner == "read"


def all_within(operations: list[Operation]) -> Iterator[Operation]:
    for operation in operations:
        yield operation
        if operation.body:
            yield from all_within(operation.body)


@dataclass
class Stage:
    """With a name it is a phase, which a barrier ends."""

    operations: list[Operation]
    name: str = ""
    gap: float = 0.0
    # The opens and closes of files that stay open across stages.
    before: list[Operation] = field(default_factory=list)
    after: list[Operation] = field(default_factory=list)

    def all_operations(self) -> list[Operation]:
        return [*self.before, *self.operations, *self.after]


class Schedule:
    """All that the ranks of one Recording do, in one order, with the compute time between."""

    def __init__(self, calls: Calls, first_rank: int) -> None:
        self.calls, self.first_rank, self.ranks = calls, first_rank, calls.ranks
        self.stages: list[Stage] = []
        self.final_gap = 0.0
        self.startup = 0.0  # How much of the first compute the engine's own start may stand for.
        # For each row, in seconds: before its first call, and before each of its calls.
        self.gaps: NDArray[np.float64] = np.zeros(len(calls.rows))
        self.pauses: NDArray[np.float64] = np.zeros(len(calls.rows))
        self.has_jitter = False  # The gaps are as measured, so similar ones may be averaged.
        self.assumed: list[Fitted] = []
        self.lacks: list[Lack] = []  # What the passes could not keep of the calls.
        # Only for a recording: what is there before the run, and the capacity of each queue.
        self.existing: list[Name] | None = None
        self.queues: dict[str, int | None] = {}
        self._added: list[dict[str, int]] = []

    def handles_of(self, operation: Operation) -> list[int]:
        if isinstance(operation.rows, int):
            return [operation.handle]
        return list(self.calls.rows["handle"][operation.rows].tolist())

    def add_row(self, ranks: PerRank, **columns: int) -> int:
        """For one rank. It is in the table once the schedule is sealed."""
        self._added.append(columns | {"first_rank": most(ranks) - self.first_rank})
        return len(self.calls.rows) + len(self._added) - 1

    def seal(self, operations: list[Operation]) -> None:
        """Gives every operation rows, and those rows its gaps."""
        for operation in all_within(operations):
            if isinstance(operation.rows, int) and operation.rows == NONE:
                rows = [self.add_row(rank) for rank in np.atleast_1d(operation.ranks).tolist()]
                operation.rows = rows[0] if isinstance(operation.ranks, int) else np.array(rows)
        added = blank_rows(len(self._added))
        for name in {name for columns in self._added for name in columns}:
            default = added[name][0]
            added[name] = [columns.get(name, default) for columns in self._added]
        self.calls = replace(self.calls, rows=np.concatenate([self.calls.rows, added]))
        more = 0, len(self.calls.rows) - len(self.gaps)
        self.gaps, self.pauses = np.pad(self.gaps, more), np.pad(self.pauses, more)
        self._added = []
        for operation in all_within(operations):
            self.gaps[operation.rows] = 0 if operation.gap is None else operation.gap
            self.pauses[operation.rows] = operation.pause


def operations_of(schedule: Schedule, files: Files) -> list[Operation]:
    calls, first_rank = schedule.calls, schedule.first_rank
    table = calls.rows
    if not len(table):
        return []
    leads = np.flatnonzero(table["part"] == 0)
    firsts = np.flatnonzero(np.diff(table["batch"][leads], prepend=NONE))
    ends, heads = np.append(firsts[1:], len(leads)), leads[firsts]
    everyone = np.arange(first_rank, first_rank + schedule.ranks)
    teams = [*(team + first_rank for team in calls.teams), None]
    arrays = [array.outline for array in calls.objects]
    selections = [*(selection.outline for selection in calls.selections), None]

    @cache
    def form(verb: int, manner: int, flags: int, array: int, selection: int, *has: bool) -> Form:
        shaping = tuple(name for name, given in zip(SHAPING, has, strict=True) if given)
        outline = None if array == NONE or not arrays else (arrays[array], selections[selection])
        return Form(VERBS[verb], MANNERS[manner], flags & _OF_FORM, shaping, outline)

    def ranks_of(rows: Ints) -> Ints:
        ranks = each_rank(table, rows)[2]
        low, high = ranks.min(), ranks.max() + 1
        return everyone[low:high] if high - low == len(ranks) else np.sort(ranks) + first_rank

    of_form = [table[name][heads] for name in ("verb", "manner", "flags", "object", "selection")]
    of_form += [table[name][heads] != NONE for name in SHAPING]
    of_place = [table[name][heads] for name in ("layer", "file", "life", "team", "first_rank")]
    of_place += [np.add.reduceat(table["ranks"][leads], firsts), heads, firsts, ends]
    own = [table[name][heads] for name in ("flags", "begin", "end", "busy", "turn")]
    own += _amounts(table, leads, firsts)
    operations = []
    for kind, place, numbers in zip(listed(*of_form), listed(*of_place), listed(*own), strict=True):
        layer, file, life, team, ranks, width, rows, first, end = place
        rows = rows if width == 1 else leads[first:end]
        ranks = ranks + first_rank if width == 1 else ranks_of(rows)
        used = files(APIS[layer], file, life)
        operations.append(Operation(form(*kind), used, ranks, teams[team], rows, *numbers))
    return operations


def _amounts(table: Rows, leads: Ints, firsts: Ints) -> list[NDArray[np.generic]]:
    """An Operation's last four fields, for each batch."""
    own = {name: table[name][leads] for name in ("ranks", "size", "skip", *SHAPING)}
    calls = np.add.reduceat(table["count"], leads)
    volumes = np.add.reduceat(table["count"] * table["size"], leads)
    lengths = reach(volumes, calls, own["size"], own)
    starts = table["start"][leads] + np.maximum(table["start_step"][leads] * (own["ranks"] - 1), 0)
    writes, skips = table["verb"][leads] == VERBS.index("write"), own["skip"] > 0
    # A write may never come near the bound of its wrap, and empty calls do not lengthen a file.
    falls_short = (own["wrap"] != NONE) & (skips | (own["stride"] != NONE))
    falls_short |= skips & (np.minimum.reduceat(table["size"], leads) == 0)
    extents = (starts + lengths) * ((lengths > 0) & ~(writes & falls_short))
    is_large = (own["size"] > BIN_LIMITS[2]) & (table["object"][leads] == NONE)
    return [
        np.maximum.reduceat(-(-calls // own["gather"].clip(1)), firsts),
        np.add.reduceat(np.where(writes, 1.0, -1.0) * volumes * own["ranks"], firsts),
        np.maximum.reduceat(extents, firsts),
        np.logical_or.reduceat(is_large, firsts),
    ]
