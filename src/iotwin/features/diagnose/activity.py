"""A job's records at their topmost byte layer, as columns with a row for each record."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from iotwin.recording.by_rank import TIME_COLUMNS, Dealt, Floats, count_opens, deal, record_seconds
from iotwin.recording.readers.darshan import SHARED, Layout, Log, Records

Column = Callable[[Records], NDArray[Any]]
DIRECTIONS = ("READ", "WRITE")
_MOST_THREADS = 4096


def ratio(part: Floats | float, whole: Floats) -> Floats:
    """Zero where the whole is."""
    return np.divide(part, whole, out=np.zeros(np.shape(whole)), where=whole > 0)


def counter(*names: str) -> Column:
    """The sum of those of these counters that a module has."""
    return lambda records: sum(
        (records.known(name) for name in names if name in records), np.zeros(len(records))
    )


def without_garbage(records: Records, log: Log) -> Records:
    """Some logs hold times that no number of threads could add up to. They count as unknown."""
    longest = _MOST_THREADS * log.job.ranks * max(log.job.run_time, 1)
    times = [name for name in records.columns if name.endswith("_TIME") and "VARIANCE" not in name]
    impossible = [name for name in times if (records[name] > longest).any()]
    if impossible:
        records = replace(records, words=records.words.copy())
    for name in impossible:
        records[name][records[name] > longest] = 0
    return records


@dataclass(frozen=True)
class File:
    name: str
    # The mount point and its type; empty if the log does not say.
    mount: tuple[str, str]
    layout: Layout | None

    @cached_property
    def targets(self) -> tuple[int, ...]:
        """Its OSTs. A component that the file never reached has none."""
        listed = self.layout.targets if self.layout else ()
        return tuple(sorted({target for target in listed if target >= 0}))

    @property
    def stripe_size(self) -> int:
        components = self.layout.components if self.layout else ()
        return max([0, *(component.stripe_size for component in components)])


class Activity:
    """Times are those of the topmost layer, since that is what the application waits for."""

    def __init__(self, log: Log) -> None:
        self.log, self.ranks = log, log.job.ranks
        self._posix = without_garbage(log.posix, log)
        self._layers = {name: without_garbage(r, log) for name, r in log.driven().items()}
        self.layer = np.repeat(list(self._layers), list(map(len, self._layers.values())))
        ids = np.concatenate([records.ids for records in self._layers.values()])
        self.file_ids, self.file = np.unique(ids, return_inverse=True)
        self.merged = self.top(lambda records: records.ranks == SHARED) > 0
        # How many ranks each record stands for.
        self.members = np.where(self.merged, float(self.ranks), 1.0)
        self.dealt_seconds, self.dealt_bytes = self._dealt("seconds"), self._dealt("bytes")
        self.seconds = self.top(record_seconds)
        self.time = {
            name: self.top(counter(column))
            for name, column in zip((*DIRECTIONS, "META"), TIME_COLUMNS, strict=True)
        }
        self.data_seconds = self.time["READ"] + self.time["WRITE"]
        self.bytes = {way: self._top_bytes(way) for way in DIRECTIONS}
        self.moved = self.bytes["READ"] + self.bytes["WRITE"]
        # The threads of one rank wait side by side, and Darshan adds their times up.
        slowest, run_time = float(self.dealt_seconds.by_rank().max()), log.job.run_time
        self.overlap = slowest / run_time if slowest > run_time > 0 else 1.0
        self.rank_seconds = self.by_rank(self.seconds)

    def top(self, column: Column) -> Floats:
        return np.concatenate([column(r) for r in self._layers.values()], dtype=np.float64)

    def storage(self, column: Column) -> Floats:
        """As `top`, but for a file reached through MPI-IO what the library made of it: the sum
        over that file's POSIX records."""
        values = self.top(column)
        records, files, rows = self._beneath
        values[rows] = np.bincount(files, column(records), len(self.file_ids))[self.file[rows]]
        return values

    def by_rank(self, seconds: Floats) -> Floats:
        """Deals a part of each record's time out to the ranks."""
        return self.dealt_seconds.by_rank(ratio(seconds, self.seconds) / self.overlap)

    def slowest_rank(self, seconds: Floats) -> Floats:
        """Of a part of each record's time, what falls to that record's slowest rank."""
        slowest: Floats = self.dealt_seconds.amounts[0]
        return slowest * ratio(seconds, self.seconds)

    def per_file(self, values: Floats) -> Floats:
        return np.bincount(self.file, values, len(self.file_ids)).astype(np.float64)

    def most_per_file(self, values: Floats) -> Floats:
        most = np.zeros(len(self.file_ids))
        np.maximum.at(most, self.file, values)
        return most

    def sharers(self, direction: str | None = None) -> Floats:
        """For each file, how many ranks move data in it in one direction, by default the
        busier, as far as the log can tell."""
        if direction is None:
            return np.maximum(self.sharers("READ"), self.sharers("WRITE"))
        moved = self.bytes[direction]
        spread = self.members**2 * self.top(counter("F_VARIANCE_RANK_BYTES")) * self.merged
        active = self.members * ratio(self.moved**2, self.moved**2 + spread)
        return self.per_file(active.clip(min=1) * (moved > 0)).clip(max=self.ranks).round()

    @cached_property
    def copies(self) -> Floats:
        """For each row, how many rows get the same sums from `storage`."""
        rows = self._beneath[2]
        return np.where(rows, self.per_file(rows.astype(np.float64))[self.file], 1)

    @cached_property
    def opens(self) -> Floats:
        return np.maximum(self.storage(count_opens), 1)

    @cached_property
    def extents(self) -> Floats:
        """The least size that each file can have had."""
        return np.maximum(self.reach("READ"), self.reach("WRITTEN"))

    def reach(self, what: str) -> Floats:
        """For each file, the end of the furthest byte "READ" or "WRITTEN"; 0 if unknown."""
        column = counter(f"MAX_BYTE_{what}")
        last = self.most_per_file(self.top(column))
        records, files, _ = self._beneath
        np.maximum.at(last, files, column(records))
        return last + (last > 0)

    @cached_property
    def files(self) -> list[File]:
        mounts: dict[str, tuple[str, str]] = {}
        files = []
        for file_id in self.file_ids.tolist():
            name = self.log.names.get(file_id, str(file_id))
            folder = name.rpartition("/")[0] + "/"
            if folder not in mounts:
                under = (m for m in self.log.mounts if folder.startswith(m[0].rstrip("/") + "/"))
                mounts[folder] = next(under, ("", ""))
            files.append(File(name, mounts[folder], self.log.layouts.get(file_id)))
        return files

    @cached_property
    def _beneath(self) -> tuple[Records, NDArray[np.intp], NDArray[np.bool_]]:
        """The POSIX records of MPI-IO's files, their file numbers, and the rows above them."""
        records = self._posix.where(np.isin(self._posix.ids, self._layers["mpiio"].ids))
        files = np.searchsorted(self.file_ids, records.ids)
        return records, files, (self.layer == "mpiio") & np.isin(self.file, files)

    def _top_bytes(self, direction: str) -> Floats:
        return self.top(lambda records: records.bytes(direction))

    def _dealt(self, what: Literal["bytes", "seconds"]) -> Dealt:
        parts = [deal(records, self.ranks, what) for records in self._layers.values()]
        return Dealt(
            self.ranks,
            np.concatenate([part.named for part in parts], axis=1),
            np.concatenate([part.amounts for part in parts], axis=1),
            np.concatenate([part.others for part in parts]),
        )
