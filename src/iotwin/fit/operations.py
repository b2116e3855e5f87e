"""What the passes order and group: a batch of rows each. Its numbers stay in the table."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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
    each_rank,
    listed,
    reach,
)
from iotwin.workload.backends import APIS, Api
from iotwin.workload.lacks import Lack
from iotwin.workload.model import Fitted
from iotwin.workload.totals import BIN_LIMITS

# These have no neutral value, so calls with one share no step with calls without it.
SHAPING = ("stride", "block", "wrap")


@dataclass(eq=False, slots=True)
class File:
    layer: Api
    first_user: int = NONE
    shared: bool = False  # Several ranks use it.
    prepared: bool = False
    index: int = NONE  # Within its family.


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

    @property
    def needs_file(self) -> bool:
        """Whether it fails unless the file has been made."""
        return self.form.verb in ("read", "stat") or self.form.manner == "read"


@dataclass
class Stage:
    """With a name it is a phase, which a barrier ends."""

    operations: list[Operation]
    name: str = ""
    gap: float = 0.0
    # The opens and closes of files that stay open across stages.
    before: list[Operation] = field(default_factory=list)
    after: list[Operation] = field(default_factory=list)


class Schedule:
    """All that the ranks of one Recording do, in one order, with the compute time between."""

    def __init__(self, calls: Calls, first_rank: int) -> None:
        self.calls, self.first_rank, self.ranks = calls, first_rank, calls.ranks
        self.stages: list[Stage] = []
        self.final_gap = 0.0
        # For each row, in seconds: before its first call, and before each of its calls.
        self.gaps: NDArray[np.float64] = np.zeros(len(calls.rows))
        self.pauses: NDArray[np.float64] = np.zeros(len(calls.rows))
        self.has_jitter = False  # The gaps are as measured, so similar ones may be averaged.
        self.assumed: list[Fitted] = []
        self.lacks: list[Lack] = []  # What the passes could not keep of the calls.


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
    arrays = [(o.letters, o.type, len(o.shape), bool(o.chunks)) for o in calls.objects]
    has_gaps = [*(bool(selection.strides) for selection in calls.selections), False]

    @cache
    def form(verb: int, manner: int, flags: int, array: int, selection: int, *has: bool) -> Form:
        shaping = tuple(name for name, given in zip(SHAPING, has, strict=True) if given)
        outline = None if array == NONE else (arrays[array], has_gaps[selection])
        return Form(VERBS[verb], MANNERS[manner], flags & Flag.COLLECTIVE, shaping, outline)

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
        np.maximum.reduceat(calls, firsts),
        np.add.reduceat(np.where(writes, 1.0, -1.0) * volumes * own["ranks"], firsts),
        np.maximum.reduceat(extents, firsts),
        np.logical_or.reduceat(is_large, firsts),
    ]
