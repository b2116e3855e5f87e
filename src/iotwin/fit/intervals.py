"""Sorts the intervals between meetings of ranks into kinds, within which gaps may be averaged.

An interval lasts as long as its slowest rank, and ranks compute at different steps of it. If each
step averaged over other intervals, one rank would be slow where another is fast, and time added."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable

import numpy as np

from iotwin.fit.noise import LEAST_GAP, gap_bands
from iotwin.fit.operations import Operation, Schedule
from iotwin.recording.calls import NONE, Ints

# A step that a rank takes more often in one interval is a loop, which has its own rhythm.
_MOST_TIMES = 8


def kinds_of_intervals(
    schedule: Schedule, shape_of: Callable[[Operation], Hashable], trifle: float
) -> Ints:
    """For each row. Intervals are of one kind if they have the same steps and a similar length."""
    kinds = np.full(len(schedule.gaps), NONE)
    waiting: dict[int, list[Operation]] = defaultdict(list)
    alike: dict[Hashable, list[tuple[float, Ints]]] = defaultdict(list)
    for operation in (one for stage in schedule.stages for one in stage.operations):
        if isinstance(operation.ranks, int):
            waiting[operation.ranks].append(operation)
            continue
        steps, rows = set(), [operation.rows]
        seconds = np.array(schedule.gaps[operation.rows])
        for seat, rank in enumerate(operation.ranks.tolist()):
            if own := waiting.pop(rank, None):
                times = Counter(shapes := list(map(shape_of, own)))
                steps |= {(rank, shape, n) for shape, n in times.items()}
                seconds[seat] += sum(float(op.gap or 0) + op.pause * op.calls for op in own)
                pairs = zip(own, shapes, strict=True)
                rows += [op.rows for op, shape in pairs if times[shape] <= _MOST_TIMES]
        alike[shape_of(operation), frozenset(steps)].append((seconds.max(), np.hstack(rows)))
    first = 0
    for intervals in alike.values():
        bands = first + gap_bands(np.array([one for one, _ in intervals]), LEAST_GAP, trifle)
        for band, (_, own_rows) in zip(bands, intervals, strict=True):
            kinds[own_rows] = band
        first = int(bands.max()) + 1
    return kinds
