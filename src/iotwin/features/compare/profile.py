"""What one side of a comparison knows about a job. What it does not know is None."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iotwin.features.compare.storage import Lowest
from iotwin.recording.model import Source as RecordingSource
from iotwin.recording.usage import Direction, Floats, Ints
from iotwin.workload.backends import APIS, can
from iotwin.workload.lacks import Lack
from iotwin.workload.totals import LayerTotals

Source = RecordingSource | Literal["workload", "results"]

_TRANSFERS = ("files", "bytes_read", "bytes_written", "reads", "writes")
_MODES = ("collective_reads", "collective_writes", "independent_reads", "independent_writes")
# The counts that mean something at each layer.
COUNTS: dict[str, tuple[str, ...]] = {
    api: (
        *_TRANSFERS,
        *_MODES * can(api, "collective"),
        "opens",
        *("seeks",) * can(api, "seeks"),
        "syncs",
    )
    for api in APIS
}


@dataclass(frozen=True)
class Bounds:
    low: float
    high: float


@dataclass(frozen=True)
class RankBytes:
    """Bytes read plus written by each rank: all of them if known, and always their bounds."""

    exact: Floats | None
    # The number of equally loaded ranks that would give the same variance.
    active_ranks: Bounds
    busiest: Bounds

    @classmethod
    def of(cls, by_rank: NDArray[np.number]) -> "RankBytes":
        exact = by_rank.astype(np.float64)
        squares, most = float(exact @ exact), float(exact.max(initial=0))
        active = float(exact.sum()) ** 2 / squares if squares else 0.0
        return cls(exact, Bounds(active, active), Bounds(most, most))


@dataclass(frozen=True)
class LayerProfile:
    counts: Mapping[str, int | Bounds | None]
    read_histogram: Sequence[int] | None
    write_histogram: Sequence[int] | None
    # For each file that is opened, by how many ranks.
    ranks_per_file: NDArray[np.int64] | None
    rank_bytes: RankBytes | None

    @classmethod
    def of(
        cls,
        layer: str,
        totals: LayerTotals,
        ranks_per_file: NDArray[np.int64] | None,
        rank_bytes: RankBytes | None,
        unknown: Sequence[str] = (),
    ) -> "LayerProfile":
        values = vars(totals) | {
            "independent_reads": totals.reads - totals.collective_reads,
            "independent_writes": totals.writes - totals.collective_writes,
        }
        counts = {name: None if name in unknown else values[name] for name in COUNTS[layer]}
        histograms = (totals.read_histogram, totals.write_histogram)
        # Darshan keeps no sizes for stdio, so no twin promises them.
        reads, writes = (None, None) if layer == "stdio" else histograms
        return cls(counts, reads, writes, ranks_per_file, rank_bytes)

    @classmethod
    def idle(cls, layer: str) -> "LayerProfile":
        nothing = np.zeros(0, np.int64)
        return cls.of(layer, LayerTotals(), nothing, RankBytes.of(nothing))

    @property
    def is_used(self) -> bool:
        return any(self.counts.values())


@dataclass(frozen=True)
class View:
    """One way to count a job. A layer that is left out is unknown, not idle."""

    layers: Mapping[str, LayerProfile]
    # Said to the user if this view is the one compared.
    note: str = ""
    # If it counts other ranks than the profile does.
    ranks: int | None = None


class Spans(NamedTuple):
    """Stretches of time, in each of which `members` ranks from `rank` on moved some bytes."""

    direction: Direction
    rank: Ints
    members: Ints
    begin: Floats
    end: Floats
    bytes: Ints


@dataclass(frozen=True)
class Profile:
    """`views` are equally true accounts, the plainest first: a log with and without the files
    that MPI libraries make for themselves, say. A comparison takes the two that agree best."""

    name: str
    source: Source
    ranks: int
    views: Sequence[View]
    # Likewise, of what came nearest to storage.
    lowest: Sequence[Lowest]
    run_seconds: float | None = None
    # Of the rank that spends longest in I/O calls.
    io_seconds: float | None = None
    cautions: Sequence[str] = field(default_factory=list)
    # The recording lacks some of HDF5's files or datasets, so that layer's counts are lower bounds.
    has_partial_hdf5: bool = False
    # What HDF5 made of its calls is counted too, at the byte layers.
    sees_beneath_hdf5: bool = False
    # Of a twin, or its run.
    lacks: Sequence[Lack] = ()
    spans: Callable[[], Iterable[Spans]] | None = None

    @property
    def used_layers(self) -> set[str]:
        return {name for name, layer in self.views[0].layers.items() if layer.is_used}

    @property
    def drives_hdf5(self) -> bool:
        return not self.sees_beneath_hdf5 and "hdf5" in self.used_layers
