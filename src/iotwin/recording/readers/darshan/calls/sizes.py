"""Transfer sizes that give a record's bytes, counts and histogram exactly."""

from collections import Counter
from functools import lru_cache
from math import sqrt

from iotwin.recording.readers.darshan.calls.operations import DIRECTIONS
from iotwin.recording.readers.darshan.calls.records import Record
from iotwin.recording.usage import Direction
from iotwin.workload.backends import BACKENDS
from iotwin.workload.totals import BIN_LIMITS, size_bin

Runs = list[tuple[int, int]]
"""Sizes with their counts, largest first."""

_SMALLEST = (0, *(limit + 1 for limit in BIN_LIMITS))
_LONGEST_LINE, _FIELD = 256, 8


class _Unexplained:
    """The calls and bytes of one direction that have no size yet. They always remain solvable."""

    def __init__(self, histogram: tuple[int, ...], volume: int) -> None:
        self.bins = list(histogram)
        self.volume = volume
        self.sized: Counter[int] = Counter()
        # The last bin has no bound. Keep to what one call can move, if the bytes allow that.
        self.largest = [*BIN_LIMITS, BACKENDS["posix"].call_limit]
        if self.room_above() < 0:
            self.largest[-1] = volume

    def room_below(self) -> int:
        return self.volume - sum(n * low for n, low in zip(self.bins, _SMALLEST, strict=True))

    def room_above(self) -> int:
        return sum(n * high for n, high in zip(self.bins, self.largest, strict=True)) - self.volume

    def take(self, size: int, wanted: int) -> int:
        """Gives this size to as many calls as leaves the rest solvable, up to `wanted`."""
        at = size_bin(size)
        count = min(wanted, self.bins[at]) if size <= self.largest[at] else 0
        if size > _SMALLEST[at]:
            count = min(count, self.room_below() // (size - _SMALLEST[at]))
        if size < self.largest[at]:
            count = min(count, self.room_above() // (self.largest[at] - size))
        self.bins[at] -= count
        self.volume -= size * count
        self.sized[size] += count
        return count

    def runs(self) -> Runs:
        """The remaining calls all lie equally far through their bins."""
        spare, room = self.room_below(), self.room_below() + self.room_above()
        sizes = [
            low + (high - low) * spare // max(room, 1)
            for low, high in zip(_SMALLEST, self.largest, strict=True)
        ]
        left = self.volume - sum(size * n for size, n in zip(sizes, self.bins, strict=True))
        sized = self.sized.copy()
        for at in reversed(range(len(sizes))):
            if count := self.bins[at]:
                added = min(left, count * (self.largest[at] - sizes[at]))
                left -= added
                sized.update(dict(_evenly(count, count * sizes[at] + added)))
        return sorted(((size, count) for size, count in sized.items() if count), reverse=True)


def _evenly(count: int, volume: int) -> Runs:
    size, larger = divmod(volume, max(count, 1))
    return [run for run in ((size + 1, larger), (size, count - larger)) if run[1]]


def fit_sizes(record: Record) -> dict[Direction, Runs]:
    if record.layer == "stdio":
        return {way: _of_stream(record, way) for way in DIRECTIONS}
    sides = tuple((record.histogram(way), record.volume(way)) for way in DIRECTIONS)
    written, read = _solve(sides, record.common("ACCESS"))
    return {"write": written, "read": _with_ends(read) if record.layer == "posix" else read}


def _of_stream(record: Record, direction: Direction) -> Runs:
    """stdio has no histogram. Its calls are equal if they can be text, records or chunks.

    Otherwise arrays are taken to alternate with small fields. There is at least one array for
    each open and flush, and at most one for each call: the geometric mean is least far from both.
    """
    calls, volume = record.calls(direction), record.volume(direction)
    mean = volume // max(calls, 1)
    if mean <= _LONGEST_LINE or not volume % calls or (calls - 1) << mean.bit_length() < volume:
        return _evenly(calls, volume)
    fewest = max(record.opens, record.count("FLUSHES") * (direction == "write"), 1)
    arrays = min(round(sqrt(fewest * calls)), calls)
    fields = [(_FIELD, calls - arrays)] * (arrays < calls)
    return _evenly(arrays, volume - _FIELD * (calls - arrays)) + fields


def _with_ends(runs: Runs) -> Runs:
    """A read at the end of a file asks storage and gets nothing, while one of 0 bytes does not ask.
    So each such read takes a byte from the smallest others, within their bin."""
    if len(runs) < 2 or runs[-1][0]:
        return runs
    *larger, (size, count), (_, empty) = runs
    lenders = min(count, empty)
    shorter = _evenly(lenders, size * lenders - empty)
    if shorter[-1][0] < max(_SMALLEST[size_bin(size)], 1):
        return sorted([*_with_ends([*larger, runs[-1]]), runs[-2]], reverse=True)
    return [*larger, *[(size, count - lenders)] * (count > lenders), *shorter, (1, empty)]


@lru_cache(maxsize=4096)
def _solve(
    totals: tuple[tuple[tuple[int, ...], int], ...], common: tuple[tuple[int, int], ...]
) -> list[Runs]:
    """The common sizes pool both directions, so each first gets its share of their bin."""
    sides = [_Unexplained(histogram, volume) for histogram, volume in totals]
    unplaced = []
    for size, count in common:
        calls = [side.bins[size_bin(size)] for side in sides]
        shares = [count * own // max(sum(calls), 1) for own in calls]
        placed = sum(side.take(size, share) for side, share in zip(sides, shares, strict=True))
        unplaced.append((size, count - placed))
    for size, count in unplaced:
        for side in sides:
            count -= side.take(size, count)
    return [side.runs() for side in sides]


def split_runs(runs: Runs, count: int) -> tuple[Runs, Runs]:
    """The `count` largest calls, and the others."""
    first, others = [], []
    for size, calls in runs:
        taken = min(calls, count)
        count -= taken
        first.append((size, taken))
        others.append((size, calls - taken))
    return [run for run in first if run[1]], [run for run in others if run[1]]
