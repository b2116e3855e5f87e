"""Which rank makes which of a file's calls."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from iotwin.sources.twin.operations import DIRECTIONS, Direction, Ints, deal
from iotwin.sources.twin.records import Record
from iotwin.sources.twin.sizes import Runs, fit_sizes, split_runs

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
    loads = []
    for direction, runs in fit_sizes(record).items():
        collective = record.collective_calls(direction)
        collectives, others = split_runs(runs, collective - collective % ranks * together)
        owed = weights * (record.volume(direction) / weights.sum())
        for is_collective, own in ((True, collectives), (False, others)):
            if not own:
                continue
            sizes = np.array([[size] for size, _ in own])
            in_step = is_collective and together
            counts = _in_equal_numbers(own, weights) if in_step else _by_volume(own, owed, weights)
            loads.append(
                Load(direction, is_collective, np.broadcast_to(sizes, counts.shape), counts)
            )
            owed = owed - loads[-1].volumes
    return loads


def rank_weights(record: Record, ranks: int) -> NDArray[np.float64]:
    """Two levels of bytes, with the record's mean and variance.

    The lower level is that of the fastest or the slowest rank, if either is below the mean.
    """
    mean = sum(map(record.volume, DIRECTIONS)) / ranks
    variance = record.real("VARIANCE_RANK_BYTES")
    if not mean or variance <= (_EVEN_ENOUGH * mean) ** 2:
        return np.ones(ranks)
    (low, _), (high, busy_rank) = sorted(
        (record.count(f"{which}_RANK_BYTES"), record.count(f"{which}_RANK"))
        for which in ("FASTEST", "SLOWEST")
    )
    base = low if low < mean else 0
    heavy = min(max(round(ranks / (1 + variance / (mean - base) ** 2)), 1), ranks)
    # Busy ranks are spaced out, as aggregators are, so that they do not all share one node.
    spacing = ranks // heavy
    first = busy_rank % spacing if high > mean else 0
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


def _in_equal_numbers(runs: Runs, weights: NDArray[np.float64]) -> Ints:
    """Every rank joins each collective call, so the busier ranks can only take the larger ones."""
    each = sum(count for _, count in runs) // len(weights)
    rows = np.zeros((len(runs), len(weights)), np.int64)
    ends = np.cumsum([0] + [count for _, count in runs])
    dealt = 0
    for level in np.unique(weights)[::-1]:
        members = np.flatnonzero(weights == level)
        calls = np.clip(ends - dealt, 0, each * len(members))[:, None]
        reached = (calls + len(members) - 1 - np.arange(len(members))) // len(members)
        rows[:, members] = np.diff(reached, axis=0)
        dealt += each * len(members)
    return rows
