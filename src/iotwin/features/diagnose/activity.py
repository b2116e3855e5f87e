"""A job's usage of each file at its topmost byte layer, and what the checks derive from it."""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from iotwin.recording.files import File, Mount
from iotwin.recording.model import Recording
from iotwin.recording.usage import DIRECTIONS, Direction, Floats, Mask, Usage

Column = Callable[[Usage], NDArray[Any]]
_Derived = TypeVar("_Derived")
LIBRARIES = ("hdf5", "pnetcdf")
# A log names only the OSTs that its job used. A parallel file system is taken to have this many.
_LEAST_TARGETS = 16
_ONE_SERVER = ("nfs", "nfs4", "ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "tmpfs")


def ratio(part: NDArray[Any] | float, whole: NDArray[Any]) -> Floats:
    """Zero where the whole is."""
    ratios = np.zeros(np.shape(whole))
    np.divide(part, whole, out=ratios, where=whole > 0)
    return ratios


def remembered(
    derive: Callable[["Activity", Direction], _Derived],
) -> Callable[["Activity", Direction], _Derived]:
    """Several checks ask for the same thing. It is kept only as long as the Activity."""
    known: WeakKeyDictionary[Activity, dict[Direction, _Derived]] = WeakKeyDictionary()

    @wraps(derive)
    def once(activity: "Activity", direction: Direction) -> _Derived:
        own = known.setdefault(activity, {})
        if direction not in own:
            own[direction] = derive(activity, direction)
        return own[direction]

    return once


class Activity:
    """Rows have the times of the topmost byte layer, which the program or its library waits for."""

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
        self.overlap = recording.overlap
        # Each rank's time in all I/O calls, and the part of it that a library adds to `top`'s.
        self.rank_seconds = recording.rank_seconds
        self.library_seconds: dict[str, Floats] = {}
        self.libraries = {name: rows for name in LIBRARIES if (rows := self._rows_of(name))}
        for name in self.libraries:
            self.library_seconds[name] = self._own_seconds(name)
            self.rank_seconds = self.rank_seconds + self.library_seconds[name]

    def _rows_of(self, layer: str) -> Usage | None:
        usage = self.recording.usage
        return usage.at(layer) if (usage.layer == layer).any() else None

    def is_under(self, library: str) -> Mask:
        """The rows of a library's files; or all, where an old log does not name those files."""
        rows = np.isin(self.top.file, self.libraries[library].file)
        return rows if rows.any() else ~rows

    def _own_seconds(self, library: str) -> Floats:
        above = self.libraries[library].deal("seconds", self.ranks).by_rank(1 / self.overlap)
        own = above - self.by_rank(self.seconds * self.is_under(library))
        room = np.maximum(self.recording.job.run_time - self.rank_seconds, 0)
        return np.clip(own, 0, room)

    def storage(self, column: Column) -> Floats:
        """A column of `top`, but for a file reached through MPI-IO what the library made of it:
        the sum over that file's POSIX rows."""
        values = column(self.top).astype(np.float64)
        beneath, files, rows = self.beneath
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

    def longest_per_file(self, seconds: Floats) -> Floats:
        """Of a part of each row's time, the most that one rank spent on each file."""
        return self.most_per_file(self.slowest_rank(seconds))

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
        rows = self.beneath[2]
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
        beneath, files, _ = self.beneath
        np.maximum.at(reach, files, beneath[direction].reach.astype(np.float64))
        return reach

    @cached_property
    def files(self) -> list[File]:
        return [self.recording.files[row] for row in self.used.tolist()]

    @cached_property
    def sizes(self) -> list[int]:
        """Each file's extent or, where that is unknown, the bytes moved."""
        sizes = np.where(self.extents > 0, self.extents, self.per_file(self.moved))
        return list(map(int, sizes.tolist()))

    @cached_property
    def spreads(self) -> list[dict[int, float]]:
        """For each file, the share of its bytes on each OST."""
        return [
            {target: held / size for target, held in file.bytes_by_target(size).items()}
            for file, size in zip(self.files, self.sizes, strict=True)
        ]

    @cached_property
    def stripe_counts(self) -> Floats:
        """For each file, the count of a plain layout whose busiest OST would hold as much; 0 if
        unknown. A progressive layout's last component counts only if the file grew into it."""
        busiest = np.array([max(spread.values(), default=0) for spread in self.spreads])
        return np.minimum(ratio(1, busiest).round(), [len(spread) for spread in self.spreads])

    @cached_property
    def stripe_sizes(self) -> Floats:
        """For each file; where it is unknown, Lustre's usual one."""
        sizes = [file.stripe_size(size) for file, size in zip(self.files, self.sizes, strict=True)]
        return np.array([size or 2**20 for size in sizes], np.float64)

    @cached_property
    def mounts(self) -> NDArray[np.intp]:
        """For each file, a number for its file system."""
        numbers: dict[Mount, int] = {}
        return np.array([numbers.setdefault(f.mount, len(numbers)) for f in self.files], np.intp)

    @cached_property
    def system_targets(self) -> Floats:
        """For each file, how many targets its file system is taken to have."""
        known = {f.mount: 1 if f.mount.type in _ONE_SERVER else _LEAST_TARGETS for f in self.files}
        for file in self.files:
            if file.targets:
                known[file.mount] = max(known[file.mount], _LEAST_TARGETS, file.targets[-1] + 1)
        return np.array([known[file.mount] for file in self.files], np.float64)

    @cached_property
    def beneath(self) -> tuple[Usage, NDArray[np.intp], NDArray[np.bool_]]:
        """The POSIX rows of MPI-IO's files, their places in `used`, and the rows above them."""
        usage = self.recording.usage
        # MPI-IO also has files of its own, such as one with hints.
        beneath = usage.where(usage.is_beneath & np.isin(usage.file, self.used))
        files = np.searchsorted(self.used, beneath.file)
        return beneath, files, (self.top.layer == "mpiio") & np.isin(self.file, files)
