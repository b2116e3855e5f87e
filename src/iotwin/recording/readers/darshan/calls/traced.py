"""A file's transfers, taken from DXT with their offsets and order."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iotwin.recording.calls import Ints, listed, most
from iotwin.recording.readers.darshan.calls.counted import SPARSEST
from iotwin.recording.readers.darshan.calls.operations import DIRECTIONS, Operation, deal, plain
from iotwin.recording.readers.darshan.calls.records import FileRecords, Record
from iotwin.recording.readers.darshan.calls.usage import Usage, cohorts, is_together, usage_of
from iotwin.recording.readers.darshan.calls.views import Views, in_pieces
from iotwin.recording.readers.darshan.counters import SHARED
from iotwin.recording.readers.darshan.log import Trace
from iotwin.recording.usage import Direction
from iotwin.workload.totals import BIN_LIMITS

MOST_TRACED_RUNS = 500_000
_HOLE_ALLOWANCE = 64 << 20
_HOLE_UNIT = 1 << 20  # Holes shrink by whole units, which keeps alignment.
_SHORTEST_RUN = 3

CALL = np.dtype(
    [
        *((name, "i8") for name in ("file", "rank", "offset", "length")),
        *((name, "f8") for name in ("start", "end")),
        *((name, "?") for name in ("writes", "collective", "viewed")),
        # Which of its file's calls this is, if ranks must meet in it or to set its view.
        ("meeting", "i8"),
    ]
)
Traced = NDArray[np.void]


def _segments(trace: Trace, direction: Direction) -> NDArray[np.void]:
    return trace.writes if direction == "write" else trace.reads


def is_wholly_traced(file: FileRecords, job_ranks: int) -> bool:
    """Whether the trace holds just the calls that the counters do. It may have been cut short."""
    by_rank = defaultdict(list)
    for trace in file.traces:
        by_rank[SHARED if file.is_summed else trace.rank].append(trace)
    ranks = [trace.rank for trace in file.traces]
    if not ranks or len(set(ranks)) < len(ranks) or ranks[0] < 0 or ranks[-1] >= job_ranks:
        return False
    for record in file.records:
        traces = by_rank.pop(record.rank, [])
        for direction in DIRECTIONS:
            lengths = np.concatenate(
                [np.zeros(0, np.int64)] + [_segments(t, direction)["length"] for t in traces]
            )
            histogram = np.bincount(np.searchsorted(BIN_LIMITS, lengths), minlength=10)
            if (
                tuple(histogram.tolist()) != record.histogram(direction)
                or lengths.sum() != record.volume(direction)
                or lengths.min(initial=0) < 0
            ):
                return False
    return not by_rank


def traced_transfers(
    files: list[FileRecords], views: list[Views], job_ranks: int, horizon: float, quiet: float
) -> Iterator[list[tuple[Usage, list[Operation]]]] | None:
    """For each file, its users and their transfers; None if the trace is too irregular to keep."""
    usages, by_file = [], []
    for number, file in enumerate(files):
        calls = _calls(file, number, horizon)
        usages.append([_usage(cohort, calls, job_ranks, views[number]) for cohort in cohorts(file)])
        _repair_offsets(file, calls, views[number])
        if file.layer == "posix":
            _reach_ends(calls)
        by_file.append(calls)
    calls = np.concatenate(by_file)
    calls = calls[np.lexsort((calls["start"], calls["rank"]))]
    firsts, counts = _runs(calls, quiet)
    if len(firsts) > MOST_TRACED_RUNS:
        return None
    lasts = calls[firsts + counts - 1]
    spent = np.add.reduceat(calls["end"] - calls["start"], firsts)
    runs = calls[firsts], counts, lasts["offset"], lasts["end"], spent
    order = np.argsort(runs[0]["file"], kind="stable")
    of_file = np.split(order, np.flatnonzero(np.diff(runs[0]["file"][order])) + 1)
    return (
        _of_users(users, listed(*(column[own] for column in runs)), own_views)
        for users, own, own_views in zip(usages, of_file, views, strict=True)
    )


def _of_users(
    usages: list[Usage], runs: Iterator[Any], views: Views
) -> list[tuple[Usage, list[Operation]]]:
    own: dict[int, list[Operation]] = defaultdict(list)
    meetings: dict[tuple[Direction, int], list[Operation]] = defaultdict(list)
    for first, count, last_offset, end, busy in runs:
        _, rank, offset, size, begin, _, writes, collective, viewed, meeting = first
        verb: Direction = "write" if writes else "read"
        transfer = Operation(verb, rank, begin, end, busy, begin, [(size, count)])
        step = abs(last_offset - offset) // (count - 1) if count > 1 else size
        transfer.values = {"start": min(offset, last_offset)}
        transfer.values |= {"skip": step - size} if step >= size else {"stride": step}
        transfer.manner = "backward" if last_offset < offset else ""
        transfer.collective = collective
        if meeting >= 0:
            meetings[verb, meeting].append(transfer)
        else:
            own[rank] += in_pieces(transfer, views[verb]) if viewed else [transfer]
    fitted = []
    for usage in usages:
        ranks = usage.ranks.tolist()
        if usage.together:
            joint = [
                transfer
                for (verb, _), parts in meetings.items()
                for transfer in in_pieces(_as_one(parts, usage.ranks), views[verb])
            ]
            fitted.append((usage, joint + [op for rank in ranks for op in own[rank]]))
        else:
            fitted += [(usage.of_rank(at), own[rank]) for at, rank in enumerate(ranks)]
    return fitted


def _calls(file: FileRecords, number: int, horizon: float) -> Traced:
    """All of a file's calls, by rank and then by time."""
    parts = [(t.rank, way, _segments(t, way)) for t in file.traces for way in DIRECTIONS]
    lengths = [len(segments) for _, _, segments in parts]
    calls = np.zeros(sum(lengths), CALL)
    for name in ("offset", "length", "start", "end"):
        calls[name] = np.concatenate([segments[name] for _, _, segments in parts])
    calls["file"], calls["meeting"] = number, -1
    calls["rank"] = np.repeat([rank for rank, _, _ in parts], lengths)
    calls["writes"] = np.repeat([way == "write" for _, way, _ in parts], lengths)
    calls["start"] = np.clip(np.nan_to_num(calls["start"]), 0, horizon)
    calls["end"] = np.clip(np.nan_to_num(calls["end"]), calls["start"], horizon)
    return calls[np.lexsort((calls["start"], calls["rank"]))]


def _covered(calls: Traced) -> tuple[Ints, Ints]:
    """The offsets in ascending order, and the length of the untouched hole before each."""
    order = np.argsort(calls["offset"], kind="stable")
    offsets = calls["offset"][order]
    ends = np.maximum.accumulate(offsets + calls["length"][order])
    return order, np.maximum(offsets - np.append(0, ends[:-1]), 0)


def _repair_offsets(file: FileRecords, calls: Traced, views: Views) -> None:
    """Replaces offsets that are missing or hidden by a view, and shrinks a huge input's holes."""
    unusable = not 0 <= calls["offset"].min() <= calls["offset"].max() < 1 << 60
    written = calls[calls["writes"]]
    if not unusable and len(written) and file.has_views and views["write"].kind == "plain":
        extent = max((record.extent("write") for record in file.beneath), default=0)
        touched = (written["offset"] + written["length"]).max() - _covered(written)[1].sum()
        unusable = touched < 0.9 * min(written["length"].sum(), extent)
    for direction, view in views.items():
        own = np.flatnonzero(calls["writes"] == (direction == "write"))
        own = own[np.argsort(calls["meeting"][own], kind="stable")]
        if unusable:
            file.marks.add("unpatterned")
            calls["offset"][own] = np.cumsum(calls["length"][own]) - calls["length"][own]
        if file.has_views and view.kind == "aggregated" and view.spread >= 1:
            _pool(calls, own[calls["meeting"][own] >= 0], view.spread)
    extent = (calls["offset"] + calls["length"]).max()
    if len(written) < len(calls) and extent > SPARSEST * calls["length"].sum() + _HOLE_ALLOWANCE:
        file.marks.add("packed")
        order, holes = _covered(calls)
        calls["offset"][order] -= np.cumsum(holes // _HOLE_UNIT * _HOLE_UNIT)


def _pool(calls: Traced, rows: Ints, spread: float) -> None:
    """DXT has only the first offset of a call through a view. Aggregators move the same bytes if
    the ranks' blocks follow one another from the lowest."""
    for own in np.split(rows, np.flatnonzero(np.diff(calls["meeting"][rows])) + 1):
        slots = (calls["length"][own] * spread).astype(np.int64)
        if slots.any():
            calls["offset"][own] = calls["offset"][own][slots > 0].min() + np.cumsum(slots) - slots


def _reach_ends(calls: Traced) -> None:
    """A read at the end of a file asks storage and gets nothing, while one of 0 bytes does not ask.
    So it takes the last byte of the read before it."""
    before, after = calls[:-1], calls[1:]
    follows = (after["length"] == 0) & (after["offset"] == before["offset"] + before["length"])
    follows &= (after["rank"] == before["rank"]) & ~after["writes"] & ~before["writes"]
    follows &= (before["length"] > 1) & ~np.isin(before["length"] - 1, BIN_LIMITS)
    before["length"] -= follows
    after["length"] += follows
    after["offset"] -= follows


def _usage(records: list[Record], calls: Traced, job_ranks: int, views: Views) -> Usage:
    """Also marks the cohort's collective calls. DXT does not, so they are the largest ones."""
    summed, together = records[0].rank == SHARED, is_together(records, job_ranks)
    ranks = np.array([record.rank for record in records])
    if summed:
        active = np.unique(calls["rank"])
        idle = np.setdiff1d(np.arange(job_ranks), active)
        ranks = np.union1d(active, idle[: max(records[0].opens - len(active), 0)])
    firsts, ends = (np.searchsorted(calls["rank"], ranks, side) for side in ("left", "right"))
    made = {}
    for direction in DIRECTIONS:
        rows = [
            first + np.flatnonzero(calls["writes"][first:end] == (direction == "write"))
            for first, end in zip(firsts.tolist(), ends.tolist(), strict=True)
        ]
        made[direction] = np.array([len(own) for own in rows])
        wanted = np.array([record.collective_calls(direction) for record in records])
        if summed:
            wanted = deal(int(wanted[0]), np.ones(len(ranks)) if together else made[direction])
        wanted = np.minimum(wanted, made[direction])
        if together:
            wanted[:] = wanted.min()
        for own, count in zip(rows, wanted.tolist(), strict=True):
            if count:
                chosen = np.sort(own[np.argsort(-calls["length"][own], kind="stable")[:count]])
                calls["collective"][chosen] = True
                if together and len(ranks) > 1:
                    calls["meeting"][chosen] = np.arange(count)
            if views[direction].has_pieces:
                viewed = own[views[direction].covers(calls["length"][own])]
                calls["viewed"][viewed] = True
                if together and len(ranks) > 1:
                    viewed = viewed[~calls["collective"][viewed]]
                    calls["meeting"][viewed] = count + np.arange(len(viewed))
    return usage_of(records, job_ranks, ranks, made)


def _runs(calls: Traced, quiet: float) -> tuple[Ints, Ints]:
    """The first call and the length of each run of like calls at a constant distance."""
    before, after = calls[:-1], calls[1:]
    alike = (after["start"] - before["end"] <= quiet) & (after["meeting"] < 0) & ~after["viewed"]
    for name in ("file", "rank", "length", "writes", "collective", "meeting"):
        alike &= before[name] == after[name]
    steps = after["offset"] - before["offset"]
    # Pairs that repeat the pair before them; a stretch of these is a run.
    repeats = alike[1:] & alike[:-1] & (steps[1:] == steps[:-1])
    edges = np.flatnonzero(np.diff(repeats, prepend=False, append=False)).tolist()
    continues = np.zeros(len(calls), bool)
    free = 0
    for first, stop in zip(edges[::2], edges[1::2], strict=True):
        first, stop = max(first, free), stop + 2
        if stop - first >= _SHORTEST_RUN:
            continues[first + 1 : stop] = True
            free = stop
    firsts = np.flatnonzero(~continues)
    return firsts, np.diff(firsts, append=len(calls))


def _as_one(transfers: list[Operation], ranks: Ints) -> Operation:
    """One call of all ranks, or of some. Until the last has arrived, the others only wait."""
    begin, end = max(op.begin for op in transfers), max(op.end for op in transfers)
    sizes, counts, starts = columns = np.zeros((3, len(ranks)), np.int64)
    seats = np.searchsorted(ranks, [most(op.ranks) for op in transfers])
    columns[:, seats] = np.array([(*op.runs[0], op.values["start"]) for op in transfers]).T
    return replace(
        transfers[0],
        ranks=ranks,
        begin=begin,
        end=end,
        busy=end - begin,
        turn=begin,
        runs=[(plain(sizes), plain(counts))],
        values={"start": plain(starts)},
    )
