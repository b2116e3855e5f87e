"""Which rank makes which of a file's calls."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from iotwin.recording.calls import Ints
from iotwin.recording.readers.darshan.calls.operations import DIRECTIONS, compact, deal
from iotwin.recording.readers.darshan.calls.records import Record
from iotwin.recording.readers.darshan.calls.sizes import Runs, fit_sizes, split_runs
from iotwin.recording.usage import Direction

_EVEN_ENOUGH = 0.05  # Standard deviation of the ranks' bytes over their mean.


@dataclass(frozen=True)
class Load:
    """Calls of one kind: a row for each run of equal sizes, and a column for each rank."""

    direction: Direction
    collective: bool
    sizes: Ints
    counts: Ints

    @property
    def calls(self) -> Ints:
        return np.asarray(self.counts.sum(axis=0))

    @property
    def volumes(self) -> Ints:
        return np.asarray((self.sizes * self.counts).sum(axis=0))

    def divide(self, weights: list[float]) -> "list[Load]":
        """Parts in these proportions, each with the same mix of sizes as far as can be."""
        parts, left, calls = [], self.counts, self.calls
        for portion in np.cumsum(weights[:-1]) / sum(weights):
            remaining = left.sum(axis=0)
            wanted = np.clip(np.rint(calls * portion).astype(np.int64), 1, None) - calls + remaining
            wanted = np.clip(wanted, 0, remaining)
            reached = np.cumsum(left, axis=0) * (wanted / np.maximum(remaining, 1))
            taken = np.minimum(np.diff(np.rint(reached).astype(np.int64), axis=0, prepend=0), left)
            parts.append(taken)
            left = left - taken
        return [Load(self.direction, self.collective, self.sizes, n) for n in (*parts, left)]


def own_loads(records: list[Record]) -> list[Load]:
    """Of ranks that each have a record. Several make as many collective calls as they all can."""
    fitted = [fit_sizes(record) for record in records]
    loads = []
    for direction in DIRECTIONS:
        together = min(record.collective_calls(direction) for record in records)
        halves = [split_runs(sizes[direction], together) for sizes in fitted]
        for collective, by_rank in zip((True, False), zip(*halves, strict=True), strict=True):
            if depth := max(map(len, by_rank)):
                grid = np.array([runs + [(0, 0)] * (depth - len(runs)) for runs in by_rank]).T
                loads.append(Load(direction, collective, grid[0], grid[1]))
    return loads


def summed_loads(record: Record, job_ranks: int, ranks: int, together: bool) -> list[Load]:
    """Deals a record that sums all ranks to the first `ranks` of them."""
    weights = rank_weights(record, job_ranks) if ranks == job_ranks else np.ones(ranks)
    weights = weights if weights.any() else np.ones(ranks)
    loads = []
    for direction, runs in fit_sizes(record).items():
        collective = record.collective_calls(direction)
        collectives, others = split_runs(runs, collective - collective % ranks * together)
        owed = weights * (record.volume(direction) / weights.sum())
        for is_collective, own in ((True, collectives), (False, others)):
            if not own:
                continue
            if is_collective and together:
                # What the independent calls can make up for is left to them.
                excess = owed - owed.min()
                apart = sum(size * count for size, count in others)
                counts = _in_equal_numbers(own, owed - excess * min(apart / (excess.sum() or 1), 1))
            else:
                counts = _by_volume(own, owed, weights)
            sizes = np.broadcast_to([[size] for size, _ in own], counts.shape)
            loads.append(Load(direction, is_collective, sizes, compact(counts)))
            owed = owed - loads[-1].volumes
    return loads


def rank_weights(record: Record, ranks: int) -> NDArray[np.float64]:
    """Bytes by rank, with the record's mean and variance.

    The log has the bytes of the fastest and the slowest rank. One that stands out above the mean
    keeps its own. The others lie on two levels, the lower being that of one below the mean.
    """
    mean = sum(map(record.volume, DIRECTIONS)) / ranks
    squares = record.real("VARIANCE_RANK_BYTES") * ranks
    (low, _), (high, busy_rank) = sorted(
        (record.count(f"{which}_RANK_BYTES"), max(record.count(f"{which}_RANK"), 0))
        for which in ("FASTEST", "SLOWEST")
    )
    if not (1 + _EVEN_ENOUGH) * mean < high <= mean * ranks or not busy_rank < ranks:
        return _two_levels(ranks, mean, squares / ranks, low, 0)
    others = (mean * ranks - high) / (ranks - 1)
    variance = (squares - (high - mean) ** 2) / (ranks - 1) - (others - mean) ** 2
    if variance > (_EVEN_ENOUGH * others) ** 2:
        weights = _two_levels(ranks, mean, squares / ranks, low, busy_rank)
        if abs(weights.max() - high) <= _EVEN_ENOUGH * high:
            return weights  # It is one of many alike.
    return np.insert(_two_levels(ranks - 1, others, variance, low, 0), busy_rank, high)


def _two_levels(
    ranks: int, mean: float, variance: float, low: int, busy_rank: int
) -> NDArray[np.float64]:
    if not mean or variance <= (_EVEN_ENOUGH * mean) ** 2:
        return np.full(ranks, mean)
    base = low if low < mean else 0
    heavy = min(max(round(ranks / (1 + variance / (mean - base) ** 2)), 1), ranks)
    # Busy ranks are spaced out, as aggregators are, so that they do not all share one node.
    spacing = ranks // heavy
    first = busy_rank % spacing
    weights = np.full(ranks, float(base))
    weights[first : first + spacing * heavy : spacing] += (mean - base) * ranks / heavy
    return weights


def _by_volume(runs: Runs, owed: NDArray[np.float64], weights: NDArray[np.float64]) -> Ints:
    """Each run goes to the ranks that are furthest short of their bytes."""
    rows = []
    for size, count in runs:
        if weights.min() == weights.max():
            row = np.full(len(owed), count // len(owed))
            row[np.argsort(-np.rint(owed), kind="stable")[: count % len(owed)]] += 1
        else:
            row = deal(count, np.maximum(owed, 0) if size and owed.max() > 0 else weights)
        owed = owed - row * size
        rows.append(row)
    return np.array(rows)


def _in_equal_numbers(runs: Runs, owed: NDArray[np.float64]) -> Ints:
    """Every rank joins each collective call, so the busier ranks can only take the larger ones."""
    sizes, left = np.array(runs).T
    each, owed = int(left.sum()) // len(owed), np.rint(owed)
    rows = np.zeros((len(runs), len(owed)), np.int64)
    for level in np.unique(owed)[::-1]:
        members = np.flatnonzero(owed == level)
        taken = _with_volume(sizes, left, each * len(members), level * len(members))
        ends = np.cumsum(np.append(0, taken))[:, None]
        reached = (ends + len(members) - 1 - np.arange(len(members))) // len(members)
        rows[:, members] = np.diff(reached, axis=0)
        left = left - taken
    return rows


def _with_volume(sizes: Ints, counts: Ints, calls: int, volume: float) -> Ints:
    """Takes so many calls: a fair sample, but for enough of the largest to near the volume."""

    def taking(largest: int) -> Ints:
        top: Ints = np.diff(np.minimum(np.cumsum(np.append(0, counts)), largest))
        return top + deal(calls - largest, counts - top)

    def excess(largest: int) -> float:
        return float((taking(largest) * sizes).sum() - volume)

    enough = bisect_left(range(calls), 0.0, key=excess)
    return taking(min(max(enough - 1, 0), enough, key=lambda largest: abs(excess(largest))))
