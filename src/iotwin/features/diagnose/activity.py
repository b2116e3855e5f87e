"""A job's usage of each file at its topmost byte layer, and what the checks derive from it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iotwin.recording.files import File
from iotwin.recording.model import Recording
from iotwin.recording.usage import DIRECTIONS, Direction, Floats, Usage

Column = Callable[[Usage], NDArray[Any]]


def ratio(part: NDArray[Any] | float, whole: NDArray[Any]) -> Floats:
    """Zero where the whole is."""
    ratios = np.zeros(np.shape(whole))
    np.divide(part, whole, out=ratios, where=whole > 0)
    return ratios


class Activity:
    """Times are those of the topmost layer, since that is what the application waits for."""

    def __init__(self, recording: Recording) -> None:
        self.recording, self.ranks = recording, recording.job.ranks
        self.top = top = recording.driven
        # The rows of the file table that are in use, and the place of each row's file among them.
        self.used, self.file = np.unique(top.file, return_inverse=True)
        self.dealt_seconds = recording.dealt_seconds
        self.dealt_bytes = top.deal("bytes", self.ranks)
        self.time = {"read": top.read.seconds, "write": top.write.seconds, "meta": top.meta_seconds}
        self.seconds, self.data_seconds = top.seconds, top.read.seconds + top.write.seconds
        self.bytes = {way: top[way].bytes.astype(np.float64) for way in DIRECTIONS}
        self.moved = top.bytes
        self.overlap, self.rank_seconds = recording.overlap, recording.rank_seconds

    def storage(self, column: Column) -> Floats:
        """A column of `top`, but for a file reached through MPI-IO what the library made of it:
        the sum over that file's POSIX rows."""
        values = column(self.top).astype(np.float64)
        beneath, files, rows = self._beneath
        if len(beneath):
            values[rows] = np.bincount(files, column(beneath), len(self.used))[self.file[rows]]
        return values

    def by_rank(self, seconds: Floats) -> Floats:
        """Deals a part of each row's time out to the ranks."""
        return self.dealt_seconds.by_rank(ratio(seconds, self.seconds) / self.overlap)

    def slowest_rank(self, seconds: Floats) -> Floats:
        """Of a part of each row's time, what falls to that row's slowest rank."""
        slowest: Floats = self.dealt_seconds.amounts[0]
        return slowest * ratio(seconds, self.seconds)

    def per_file(self, values: NDArray[Any]) -> Floats:
        return np.bincount(self.file, values, len(self.used)).astype(np.float64)

    def most_per_file(self, values: Floats) -> Floats:
        most = np.zeros(len(self.used))
        np.maximum.at(most, self.file, values)
        return most

    def sharers(self, direction: Direction | None = None) -> Floats:
        """For each file, how many ranks move data in it in one direction, by default the
        busier, as far as the recording can tell."""
        each = self._sharers
        return each[direction] if direction else np.maximum(each["read"], each["write"])

    @cached_property
    def _sharers(self) -> dict[Direction, Floats]:
        spread = self.top.members**2 * np.fmax(self.top.variance, 0)
        active = (self.top.members * ratio(self.moved**2, self.moved**2 + spread)).clip(min=1)
        return {
            way: self.per_file(active * (moved > 0)).clip(max=self.ranks).round()
            for way, moved in self.bytes.items()
        }

    @cached_property
    def copies(self) -> Floats:
        """For each row, how many rows get the same sums from `storage`."""
        rows = self._beneath[2]
        return np.where(rows, self.per_file(rows)[self.file], 1)

    @cached_property
    def opens(self) -> Floats:
        return np.maximum(self.storage(lambda usage: usage.opens), 1)

    @cached_property
    def extents(self) -> Floats:
        """The least size that each file can have had."""
        return np.maximum(self.reach("read"), self.reach("write"))

    def reach(self, direction: Direction) -> Floats:
        """For each file, the end of the furthest byte; 0 if unknown."""
        reach = self.most_per_file(self.top[direction].reach.astype(np.float64))
        beneath, files, _ = self._beneath
        np.maximum.at(reach, files, beneath[direction].reach.astype(np.float64))
        return reach

    @cached_property
    def files(self) -> list[File]:
        return [self.recording.files[row] for row in self.used.tolist()]

    @cached_property
    def _beneath(self) -> tuple[Usage, NDArray[np.intp], NDArray[np.bool_]]:
        """The POSIX rows of MPI-IO's files, their places in `used`, and the rows above them."""
        usage = self.recording.usage
        # MPI-IO also has files of its own, such as one with hints.
        beneath = usage.where(usage.is_beneath & np.isin(usage.file, self.used))
        files = np.searchsorted(self.used, beneath.file)
        return beneath, files, (self.top.layer == "mpiio") & np.isin(self.file, files)
