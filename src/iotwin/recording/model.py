"""All that a job was seen to do, whatever saw it. Times are seconds since the job began."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from iotwin.recording.files import Files
from iotwin.recording.usage import Dealt, Direction, Floats, Ints, Usage

if TYPE_CHECKING:
    from iotwin.recording.calls import Calls

Source = Literal["log", "trace", "recording"]
BYTE_LAYERS = ("mpiio", "posix", "stdio")


@dataclass(frozen=True)
class Job:
    ranks: int
    start: float  # Since 1970, as is `end`.
    end: float
    run_time: float  # No less than the job took: a source with whole seconds adds one.
    job_id: int
    user_id: int
    command: str
    metadata: dict[str, str]  # The source's own, such as its version.

    @property
    def program(self) -> str:
        return self.command.partition(" ")[0].rpartition("/")[2]

    @property
    def elapsed(self) -> float:
        """The likeliest run time."""
        return max(self.end - self.start, 0.0)


# With files or datasets missing, sums are lower bounds. With calls missing, sums are still whole.
Missing = Literal["files", "datasets", "calls"]


@dataclass(frozen=True)
class Gap:
    """A part of the source that ends early, under the source's own name for it."""

    name: str
    layer: str | None
    lacks: Missing


class SoftwareCalls(NamedTuple):
    """The calls on installed software that were left out, of the rank that they took longest."""

    calls: int
    failed: int
    seconds: float


@dataclass(frozen=True)
class Missed:
    """What the source says that it lacks. `cause` and `remedy` explain the gaps to the user."""

    gaps: tuple[Gap, ...] = ()
    cause: str = ""
    remedy: str = ""
    # Interfaces that the job used, and that the reader leaves out.
    unread: tuple[str, ...] = ()
    # Sentences on what the job did that the source cannot see into.
    unseen: tuple[str, ...] = ()
    # Sentences, without names, on values that the reader had to mend or make up.
    mended: tuple[str, ...] = ()
    # What the reader left out on purpose, mostly directories, with the calls on each.
    left_out: tuple[tuple[str, int], ...] = ()
    software: SoftwareCalls | None = None

    def names(self, *lacks: Missing) -> list[str]:
        """Of the gaps of these kinds, or of all."""
        return [gap.name for gap in self.gaps if not lacks or gap.lacks in lacks]

    def at(self, layer: str) -> set[Missing]:
        return {gap.lacks for gap in self.gaps if gap.layer == layer}


@dataclass(frozen=True)
class Heatmap:
    """Bytes moved through one layer, standard streams included. Idle ranks may be missing."""

    bin_width: float
    ranks: Ints
    read: Ints  # A row for each of `ranks`, a column for each bin.
    written: Ints


class Timed(NamedTuple):
    """Single reads or writes of one layer, each with its own times."""

    file: Ints
    rank: Ints
    bytes: Ints
    start: Floats
    end: Floats


@dataclass(frozen=True, eq=False)
class Recording:
    """The reader supplies a function for each large table, so that only its users pay for it."""

    path: Path
    source: Source
    job: Job
    # Those that were watched. Any other layer is unknown, not idle.
    layers: tuple[str, ...]
    missed: Missed
    files: Files
    heatmaps: Mapping[str, Heatmap]
    read_usage: Callable[[], Usage]
    read_calls: "Callable[[], Calls]"
    # Takes a layer and a direction. None if the source has no single calls there.
    timed: Callable[[str, Direction], Timed | None]
    # None unless the source names the host of every rank.
    count_nodes: Callable[[], int | None] = lambda: None

    @property
    def sees_bytes(self) -> bool:
        return not set(self.layers).isdisjoint(BYTE_LAYERS)

    @cached_property
    def calls(self) -> "Calls":
        return self.read_calls()

    @cached_property
    def usage(self) -> Usage:
        return self.read_usage()

    @cached_property
    def driven(self) -> Usage:
        """The byte calls that the program made, without the standard streams: what a twin does.
        A source that watches no byte layer has only the one above."""
        usage = self.usage
        if not self.sees_bytes:
            return usage
        is_byte_layer = np.isin(usage.layer, BYTE_LAYERS)
        return usage.where(is_byte_layer & ~usage.is_beneath & ~self.files.is_stream[usage.file])

    @cached_property
    def is_idle(self) -> bool:
        return not len(self.driven.file)

    def shed_sums(self) -> None:
        """Keeps only what the fitter asks of them. Those of a small log outweigh its calls."""
        _ = self.is_idle, self.slowest_seconds
        for name in ("usage", "driven", "dealt_seconds"):
            vars(self).pop(name, None)

    @cached_property
    def dealt_seconds(self) -> Dealt:
        return self.driven.deal("seconds", self.job.ranks)

    @cached_property
    def overlap(self) -> float:
        """The threads of a rank wait side by side, so its times can be this many times the run."""
        slowest, run_time = float(self.dealt_seconds.by_rank().max()), self.job.run_time
        return slowest / run_time if slowest > run_time > 0 else 1.0

    @cached_property
    def rank_seconds(self) -> Floats:
        """Each rank's time in I/O calls, scaled down to fit the run."""
        return self.dealt_seconds.by_rank(1 / self.overlap)

    @cached_property
    def slowest_seconds(self) -> float:
        """The longest that a rank spent in calls of any layer. HDF5's hold those beneath them."""
        driven, hdf5 = self.driven, self.usage.at("hdf5")
        is_hdf5 = np.isin(driven.file, hdf5.file).astype(np.float64)
        plain, beneath = (self.dealt_seconds.by_rank(rows) for rows in (1 - is_hdf5, is_hdf5))
        above = hdf5.deal("seconds", self.job.ranks).by_rank()
        return float((plain + np.maximum(beneath, above)).max())
