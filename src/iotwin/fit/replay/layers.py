"""Chooses for each file between MPI-IO's calls and the POSIX calls beneath them."""

from collections import Counter, defaultdict

import numpy as np

from iotwin.fit.replay.rows import Mask, are, have, of_open, one_by_one
from iotwin.recording.calls import NONE, VERBS, Calls, Flag, Ints, Rows, listed
from iotwin.workload.backends import APIS, BACKENDS
from iotwin.workload.lacks import Lack

MPIIO = APIS.index("mpiio")
TOGETHER = Flag.COLLECTIVE | Flag.GATHERED
_WHOSE = ("file", "team", "thread")
_MOST_UNEVEN_PIECES = 256
# Each collective call becomes a row of its own.
_MOST_COLLECTIVE_CALLS = 200_000
_BENEATH = (
    "On {files} of the files, MPI-IO did what a Workload cannot ask of it. The twin makes the "
    "POSIX calls that lay beneath, without their locks, so another MPI or file system changes none."
)


def mark_meetings(rows: Rows) -> None:
    """Gives each call of MPI-IO its team, and marks those that the team makes together."""
    is_mpi = rows["layer"] == MPIIO
    rows["team"][is_mpi] = of_open(rows, rows["team"], NONE)[is_mpi]
    viewed = rows["pattern"] != NONE
    # A view cannot change while a call is under way, so such a file has one for every call.
    overlaps = np.isin(rows["file"], rows["file"][viewed & have(rows, Flag.NONBLOCKING)]) & is_mpi
    rows["flags"][viewed | (overlaps & are(rows, "read", "write"))] |= np.uint32(Flag.GATHERED)
    together = are(rows, "open", "close", "sync", "truncate", "allocate", "view")
    together |= overlaps & are(rows, "complete")
    rows["flags"][is_mpi & together] |= np.uint32(Flag.COLLECTIVE)


def unrepeatable(calls: Calls, rows: Rows) -> Mask:
    """The calls of MPI-IO on the files that the twin cannot drive through it."""
    is_mpi = (rows["layer"] == MPIIO) & (rows["handle"] != NONE)
    moves, together = are(rows, "read", "write"), have(rows, TOGETHER)
    odd = ~np.array([*map(_is_plain_enough, calls.patterns), True])[rows["pattern"]]
    odd |= have(rows, Flag.FAILED) | are(rows, "allocate")
    odd |= (rows["thread"] >= calls.ranks) | (rows["team"] == NONE)
    odd |= moves & (rows["size"] > (BACKENDS["mpiio"].call_limit or 0))
    odd |= together & (rows["count"][is_mpi & together].sum() > _MOST_COLLECTIVE_CALLS)
    odd |= _oddly_served(rows)
    files = set(rows["file"][is_mpi & odd].tolist())
    # Setting a view is collective, so a team's members must all do so in the same order.
    made: dict[tuple[int, int], dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    own = rows[is_mpi & together & ~np.isin(rows["file"], [*files])]
    kinds = own["verb"] + (own["flags"] & (Flag.COLLECTIVE | Flag.NONBLOCKING)) * len(VERBS)
    for file, team, rank, count, kind in listed(
        *(own[name] for name in _WHOSE), own["count"], kinds
    ):
        made[file, team][rank] += [kind] * count
    for (file, team), by_rank in made.items():
        if len(by_rank) < len(calls.teams[team]) or len(set(map(tuple, by_rank.values()))) > 1:
            files.add(file)
    return np.asarray(is_mpi & np.isin(rows["file"], [*files]))


def _is_plain_enough(pattern: Ints) -> bool:
    """Its pieces ascend, and are few or evenly spaced."""
    offsets, lengths, counts, strides = pattern.T
    ends = offsets + (counts - 1) * strides + lengths
    is_even = not np.diff(pattern, 2, axis=0).any()
    ascends = (strides >= lengths).all() and (offsets[1:] >= ends[:-1]).all()
    return bool(ascends and (is_even or len(pattern) <= _MOST_UNEVEN_PIECES))


def _oddly_served(rows: Rows) -> Mask:
    """Calls for which the job's MPI did what another would not."""
    beneath, odd = rows[rows["parent"] != NONE], np.zeros(len(rows), bool)
    # It kept files of its own.
    beside = beneath["file"] != rows["file"][beneath["parent"]]
    odd[beneath["parent"][beside & are(beneath, "open")]] = True
    # It made several requests of one contiguous call, as for scattered memory.
    beneath = beneath[are(beneath, "read", "write")]
    requests = np.bincount(beneath["parent"], beneath["count"], len(rows))
    pieces = 2 * rows["count"] * (1 + rows["size"] // 2**22)
    odd |= are(rows, "read", "write") & ~have(rows, TOGETHER) & (requests > pieces)
    # It let a read pass the end of the file, which a gathered or non-blocking one may not.
    short = np.isin(np.arange(len(rows)), beneath["parent"][beneath["asked"] > beneath["size"]])
    strict = are(rows, "read") & have(rows, Flag.GATHERED | Flag.NONBLOCKING)
    may_be_strict = have(rows, Flag.COLLECTIVE) & np.isin(rows["file"], rows["file"][strict])
    return np.asarray(odd | (short & are(rows, "read") & (strict | may_be_strict)))


def lack_of(rows: Rows, lowered: Mask) -> list[Lack]:
    files = len(np.unique(rows["file"][lowered]))
    return [Lack(kind="beneath", sentence=_BENEATH, files=files)] * (files > 0)


def replaced(rows: Rows, lowered: Mask) -> Mask:
    """The rows that those of another layer stand for. MPI-IO's calls on names have no steps."""
    is_mpi, parents = rows["layer"] == MPIIO, rows["parent"]
    driven = is_mpi & ~lowered & (rows["handle"] != NONE) & ~are(rows, "stat")
    beneath = np.append(driven, False)[parents]
    # As for a file that is deleted when it is closed.
    after = beneath & are(rows, "unlink")
    rows["begin"][after] = rows["end"][after] = rows["end"][parents[after]]
    theirs = of_open(rows, beneath, 0).astype(bool) & (beneath | ~are(rows, "stat"))
    return np.asarray((is_mpi & ~driven) | (beneath & ~after) | theirs)


def single_calls(rows: Rows) -> Rows:
    """A row for each call that a team makes together."""
    rows = one_by_one(rows, have(rows, TOGETHER) & are(rows, "read", "write"))
    # All of a team's calls have one form, so beside a view even a contiguous one is gathered.
    numbers: Counter[tuple[int, ...]] = Counter()
    meetings = defaultdict(list)
    together = np.flatnonzero(are(rows, "read", "write") & have(rows, Flag.COLLECTIVE))
    for at, key in zip(together, rows[list(_WHOSE)][together].tolist(), strict=True):
        numbers[key] += 1
        meetings[*key[:2], numbers[key]].append(at)
    viewed = have(rows, Flag.GATHERED)
    beside = [at for own in meetings.values() if viewed[own].any() for at in own]
    rows["flags"][beside] |= np.uint32(Flag.GATHERED)
    return rows
