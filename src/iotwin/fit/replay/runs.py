"""Merges the transfers that follow each other on one handle, so that chance cannot part a loop."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from iotwin.fit.noise import LEAST_PAUSE
from iotwin.fit.operations import Operation, Schedule
from iotwin.recording.calls import NONE, Flag, Rows
from iotwin.workload.model import Fitted

# More compute than this parts two runs.
_LONGEST_GAP = 0.02
_MOST_SIZES = 4
_FEWEST_SCATTERED = 64
_KEPT_APART = Flag.COLLECTIVE | Flag.GATHERED | Flag.SHORT | Flag.NONBLOCKING
_AVERAGED = Fitted(
    quantity="sizes",
    basis="inferred",
    note="In a run of many sizes, the rarer ones are averaged. Its calls and bytes are exact.",
)
SCATTERED = Fitted(
    quantity="offsets",
    basis="inferred",
    note="A long run at irregular offsets is a seeded shuffle over the same range.",
)


def merged(schedule: Schedule, operations: list[Operation], appending: set[int]) -> list[Operation]:
    groups: list[list[Operation]] = []
    latest: dict[int, list[Operation]] = {}
    for operation in operations:
        if operation.body:
            operation.body = merged(schedule, operation.body, appending)
        if not isinstance(rank := operation.ranks, int):
            latest.clear()
        elif (group := latest.get(rank)) and _goes_on(group[-1], operation):
            group.append(operation)
            continue
        groups.append([operation])
        latest |= {rank: groups[-1]} if isinstance(rank, int) else {}
    return [
        operation
        for group in groups
        for operation in (_runs(schedule, group, appending) if len(group) > 1 else group)
    ]


def _goes_on(last: Operation, operation: Operation) -> bool:
    return (
        operation.form.verb in ("read", "write")
        and (last.handle, last.form) == (operation.handle, operation.form)
        and not (operation.form.flags & _KEPT_APART or operation.form.shaping)
        and not (operation.pause or last.pause or operation.file.variant.is_direct)
        and float(operation.gap or 0) < _LONGEST_GAP
    )


def _runs(schedule: Schedule, group: list[Operation], appending: set[int]) -> Iterator[Operation]:
    rows = schedule.calls.rows[np.array([operation.rows for operation in group])]
    starts, ends = rows["start"], rows["start"] + rows["size"] * rows["count"]
    jumps = np.flatnonzero((starts[1:] != ends[:-1]) & (group[0].handle not in appending)) + 1
    is_irregular = len(np.unique(np.diff(starts))) > len(jumps) / 8 >= _FEWEST_SCATTERED / 8
    if is_irregular and 2 * len(jumps) >= rows["count"].sum():
        yield from _shuffled(schedule, group, rows, len(jumps))
        return
    for first, end in zip([0, *jumps], [*jumps, len(group)], strict=True):
        if end - first == 1:
            yield group[first]
            continue
        parts = [
            schedule.add_row(group[0].ranks, part=part, size=size, count=count, start=starts[first])
            for part, (size, count) in enumerate(_sizes(schedule, rows[first:end]))
        ]
        yield _as_one(group[first:end], parts[0])


def _shuffled(
    schedule: Schedule, group: list[Operation], rows: Rows, jumps: int
) -> Iterator[Operation]:
    """As many calls jump as in the job, and the others follow them in a row."""
    schedule.assumed.append(SCATTERED)
    volumes, whole = rows["size"] * rows["count"], _as_one(group, NONE)
    low, high = int(rows["start"].min()), int((rows["start"] + volumes).max())
    size = round(volumes.sum() / whole.calls)
    rest = whole.calls - jumps
    if rest < 0.04 * whole.calls or rest * size > high - low:
        jumps, rest = whole.calls, 0
    layout = scattered(size, jumps, low, high)
    shaping = tuple(name for name in layout if name != "start")
    row = schedule.add_row(whole.ranks, size=size, count=jumps, **layout)
    yield replace(
        whole, form=whole.form._replace(manner="shuffled", shaping=shaping), rows=row, calls=jumps
    )
    if rest:
        yield replace(
            whole,
            rows=schedule.add_row(whole.ranks, size=size, count=rest, start=low),
            gap=0.0,
            calls=rest,
        )


def scattered(size: int, calls: int, low: int, high: int) -> dict[str, int]:
    """Evenly spaced calls within a range, of which one reaches its end."""
    stride = (high - low - size) // max(calls - 1, 1)
    if stride >= size:
        return {"start": high - size - stride * (calls - 1), "stride": stride}
    wrap = max((high - low) // max(size, 1) * size, 1)
    return {"start": max(high - wrap, 0), "wrap": wrap}


def _as_one(group: list[Operation], row: int) -> Operation:
    gap, calls = sum(float(op.gap or 0) for op in group), sum(op.calls for op in group)
    within = gap - float(group[0].gap or 0)
    spread = within * (within > max(2.5 * _LONGEST_GAP, LEAST_PAUSE * calls))
    return replace(group[0], rows=row, gap=gap - spread, pause=spread / calls, calls=calls)


def _sizes(schedule: Schedule, rows: Rows) -> list[tuple[int, int]]:
    pairs = rows[["size", "count"]].tolist()
    runs = [(size, sum(n for _, n in run)) for size, run in groupby(pairs, lambda pair: pair[0])]
    if len(runs) <= _MOST_SIZES:
        return runs
    counts: Counter[int] = Counter()
    for size, count in runs:
        counts[size] += count
    if len(counts) <= _MOST_SIZES:
        return counts.most_common()
    schedule.assumed.append(_AVERAGED)
    # Small and large calls cost differently, so each lot has its own mean.
    mean = sum(size * count for size, count in runs) / counts.total()
    sizes = []
    for lot in ([run for run in runs if run[0] <= mean], [run for run in runs if run[0] > mean]):
        calls = sum(count for _, count in lot)
        size, larger = divmod(sum(size * count for size, count in lot), calls)
        sizes += [(size, calls - larger), (size + 1, larger)]
    return sizes
