"""Counts what a program's calls will move."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from iotwin.plan.collectives import WEIGHT
from iotwin.plan.terms import RANK_SLOT, Ints, Lanes, ints, multiply, total
from iotwin.support.errors import InputError
from iotwin.support.units import INT64_MAX
from iotwin.workload.backends import BACKENDS, Api
from iotwin.workload.totals import BIN_LIMITS, LayerTotals

MAX_CALLS = 10**15


@dataclass
class PhaseTotals:
    bytes_read: int = 0
    bytes_written: int = 0
    reads: int = 0
    writes: int = 0


def weighted(lanes: Lanes, amounts: Ints) -> Ints:
    return lanes.spread(multiply(amounts, lanes.values[WEIGHT]))


def split_calls(api: Api, size: Ints, count: Ints) -> list[tuple[Ints, Ints]]:
    """Sizes and counts as they are issued, with transfers beyond the call limit in pieces."""
    limit = BACKENDS[api].call_limit
    if (size <= limit).all():
        return [(size, count)]
    whole = np.maximum(size - 1, 0) // limit
    return [(ints(limit), multiply(whole, count)), (size - whole * limit, count)]


@dataclass
class Tally:
    ranks: int
    layers: dict[str, LayerTotals] = field(default_factory=lambda: defaultdict(LayerTotals))
    phases: dict[int, PhaseTotals] = field(default_factory=lambda: defaultdict(PhaseTotals))
    bytes_by_rank: dict[str, Ints] = field(default_factory=dict)
    compute_by_rank: Ints = field(init=False)
    # Read, then written, by rank.
    largest_transfers: Ints = field(init=False)

    def __post_init__(self) -> None:
        self.compute_by_rank = np.zeros(self.ranks, np.int64)
        self.largest_transfers = np.zeros((2, self.ranks), np.int64)

    def count(self, api: Api, counter: str, lanes: Lanes, amounts: Ints) -> None:
        layer = self.layers[api]
        setattr(layer, counter, getattr(layer, counter) + total(weighted(lanes, amounts)))

    def compute(self, lanes: Lanes, nanoseconds: Ints) -> None:
        ranks = lanes.spread(lanes.values[RANK_SLOT])
        np.add.at(self.compute_by_rank, ranks, weighted(lanes, nanoseconds))

    def transfer(
        self, api: Api, phase: int, lanes: Lanes, size: Ints, count: Ints, kind: tuple[bool, bool]
    ) -> None:
        """`kind` says whether the calls write, and whether they are collective."""
        writing, collective = kind
        layer = self.layers[api]
        ranks = lanes.spread(lanes.values[RANK_SLOT])
        buffered = np.minimum(size, BACKENDS[api].call_limit) * (count > 0)
        np.maximum.at(self.largest_transfers[int(writing)], ranks, lanes.spread(buffered))
        volumes = weighted(lanes, multiply(size, count))
        by_rank = self.bytes_by_rank.setdefault(api, np.zeros(self.ranks, np.int64))
        np.add.at(by_rank, ranks, volumes)

        added = np.zeros(len(BIN_LIMITS) + 1, np.int64)
        calls = 0
        for piece, pieces in split_calls(api, size, count):
            counts = weighted(lanes, pieces)
            calls += (made := total(counts))
            np.add.at(
                added, np.searchsorted(BIN_LIMITS, piece), made if len(piece) == 1 else counts
            )
        histogram = layer.write_histogram if writing else layer.read_histogram
        histogram[:] = (added + histogram).tolist()
        volume = total(volumes)
        for totals in (layer, self.phases[phase]):
            if writing:
                totals.bytes_written += volume
                totals.writes += calls
            else:
                totals.bytes_read += volume
                totals.reads += calls
        if collective:
            layer.collective_writes += calls * writing
            layer.collective_reads += calls * (not writing)
        if (
            layer.reads + layer.writes > MAX_CALLS
            or layer.bytes_read + layer.bytes_written > INT64_MAX
        ):
            raise InputError("more than 10^15 calls or 8 EiB are beyond any real job")
