"""Chooses for each file between MPI-IO's calls and the POSIX calls beneath them."""

from collections import defaultdict

import numpy as np

from iotwin.fit.replay.rows import Mask, are, have, of_open
from iotwin.recording.calls import NONE, Calls, Flag, Rows
from iotwin.workload.backends import APIS, BACKENDS
from iotwin.workload.lacks import Lack

MPIIO = APIS.index("mpiio")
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
    together = are(rows, "open", "close", "sync", "truncate", "allocate", "view")
    rows["flags"][is_mpi & together] |= np.uint32(Flag.COLLECTIVE)


def unrepeatable(calls: Calls, rows: Rows) -> Mask:
    """The calls of MPI-IO on the files that the twin cannot drive through it."""
    is_mpi = (rows["layer"] == MPIIO) & (rows["handle"] != NONE)
    moves, collective = are(rows, "read", "write"), have(rows, Flag.COLLECTIVE)
    is_regular = np.array([len(pattern) == 1 for pattern in calls.patterns] + [True])
    odd = ~is_regular[rows["pattern"]] | have(rows, Flag.FAILED) | are(rows, "allocate")
    odd |= (rows["thread"] >= calls.ranks) | (rows["team"] == NONE)
    odd |= rows["size"] > (BACKENDS["mpiio"].call_limit or 0) * moves + rows["size"] * ~moves
    odd |= collective & (rows["count"][is_mpi & collective].sum() > _MOST_COLLECTIVE_CALLS)
    # A library that keeps files of its own, or makes several requests of one contiguous call.
    beneath = rows[rows["parent"] != NONE]
    beside = beneath["file"] != rows["file"][beneath["parent"]]
    odd[beneath["parent"][beside & are(beneath, "open")]] = True
    beneath = beneath[are(beneath, "read", "write")]
    requests = np.bincount(beneath["parent"], beneath["count"], len(rows))
    odd |= moves & ~collective & (rows["pattern"] == NONE) & (requests > 2 * rows["count"])
    # MPI-IO lets a read pass the end of the file, which a gathered one may not.
    is_short = are(beneath, "read") & (beneath["asked"] > beneath["size"])
    short = np.isin(np.arange(len(rows)), beneath["parent"][is_short]) & are(rows, "read")
    odd |= (
        short
        & np.isin(rows["file"], rows["file"][are(rows, "read") & (rows["pattern"] != NONE)])
        & (collective | (rows["pattern"] != NONE))
    )
    files = set(rows["file"][is_mpi & odd].tolist())
    # Setting a view is collective, so the team's members must take turns at it alike.
    made: dict[tuple[int, int], dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for file, team, rank, verb, flags, count in rows[
        ["file", "team", "thread", "verb", "flags", "count"]
    ][
        is_mpi & (collective | (rows["pattern"] != NONE)) & ~np.isin(rows["file"], [*files])
    ].tolist():
        made[file, team][rank] += [verb * 2 + (flags & Flag.COLLECTIVE)] * count
    for (file, team), by_rank in made.items():
        if len(by_rank) < len(calls.teams[team]) or len(set(map(tuple, by_rank.values()))) > 1:
            files.add(file)
    return np.asarray(is_mpi & np.isin(rows["file"], [*files]))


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


def single_calls(calls: Calls, rows: Rows) -> Rows:
    """A row for each collective call, and a view's pieces as the transfers that it gathers."""
    is_run = have(rows, Flag.COLLECTIVE) & are(rows, "read", "write") & (rows["count"] > 1)
    if is_run.any():
        times = np.where(is_run, rows["count"], 1)
        place = np.arange(times.sum()) - np.repeat(np.cumsum(times) - times, times)
        rows, is_run, times = rows.repeat(times), is_run.repeat(times), times.repeat(times)
        rows["start"] += place * np.maximum(rows["stride"], rows["size"])
        length = (rows["end"] - rows["begin"]) / times
        rows["busy"] /= times
        rows["begin"] += place * length
        rows["end"][is_run] = (rows["begin"] + rows["busy"])[is_run]
        rows["count"][is_run], rows["stride"][is_run] = 1, NONE
    viewed = rows["pattern"] != NONE
    # All of a team's calls have one form, so beside a view even a contiguous one is gathered.
    is_move = are(rows, "read", "write") & (rows["layer"] == MPIIO)
    rows["flags"][viewed] |= np.uint32(Flag.GATHERED)
    pieces = np.array([pattern[0] for pattern in calls.patterns]).reshape(-1, 4)
    for column, values in zip(("size", "count", "stride"), pieces.T[1:], strict=True):
        rows[column][viewed] = values[rows["pattern"][viewed]]
    numbers: dict[tuple[int, int, int], int] = defaultdict(int)
    meetings = defaultdict(list)
    together = np.flatnonzero(is_move & have(rows, Flag.COLLECTIVE))
    for at, key in zip(together, rows[["file", "team", "thread"]][together].tolist(), strict=True):
        numbers[key] += 1
        meetings[*key[:2], numbers[key]].append(at)
    plain = [at for own in meetings.values() if viewed[own].any() for at in own if not viewed[at]]
    rows["flags"][plain] |= np.uint32(Flag.GATHERED)
    rows["stride"][plain] = rows["size"][plain]
    return rows
