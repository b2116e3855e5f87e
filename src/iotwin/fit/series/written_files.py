"""The files that a job wrote, each joined over ranks and layers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, filterfalse
from math import isnan

import numpy as np

from iotwin.recording.model import Recording
from iotwin.recording.usage import UNKNOWN, Direction, Floats, Ints, Usage

# Histogram bins from this one on hold writes over 10 KiB, which are data rather than metadata.
_FIRST_BULK_BIN = 3
# A file that is open so many seconds longer than its I/O explains was open during compute.
_LONG_IDLE = 1


@dataclass(frozen=True)
class WrittenFile:
    """What a series is recognised by. `calls` and `flushes` are those of one rank; `busy` is the
    time from open to close that the file's I/O accounts for."""

    row: int  # Of the file table.
    writers: frozenset[int] | None  # None for all ranks.
    size: int
    bytes_written: int
    bytes_read: int
    opened: float
    first_write: float
    last_write: float
    closed: float
    busy: float
    parallel: bool
    collective: bool
    calls: int
    flushes: int
    datasets: int | None

    def count_writers(self, ranks: int) -> int:
        return ranks if self.writers is None else len(self.writers)


def earliest(*moments: Floats) -> float:
    """Zero if none is known."""
    return min(_known(moments), default=0.0)


def latest(*moments: Floats) -> float:
    return max(_known(moments), default=0.0)


def _known(moments: Sequence[Floats]) -> Iterator[float]:
    return filterfalse(isnan, chain.from_iterable(column.tolist() for column in moments))


def unbuffered_files(recording: Recording) -> Iterator[tuple[int, Usage]]:
    """Each file that is used through MPI-IO or POSIX, and its usage at the higher of them."""
    tops = recording.driven.where(recording.driven.layer != "stdio")
    return ((file, tops.where(rows)) for file, rows in tops.rows_by_file().items())


def extents(recording: Recording, direction: Direction) -> Ints:
    """For each file, the end of the furthest byte that reached the file system; 0 if unknown."""
    posix, reach = recording.usage.at("posix"), np.zeros(len(recording.files), np.int64)
    np.maximum.at(reach, posix.file, posix[direction].reach)
    return reach


def written_files(recording: Recording) -> list[WrittenFile]:
    """In order of opening, and with no use of names or of the order of rows."""
    hdf5, reach = recording.usage.at("hdf5"), extents(recording, "write").tolist()
    above, nothing = hdf5.rows_by_file(), hdf5.where(np.zeros(0, int))
    files = [
        _describe(
            row, top, hdf5.where(above[row]) if row in above else nothing, reach[row], recording
        )
        for row, top in unbuffered_files(recording)
        if top.write.bytes.any()
    ]
    return sorted(files, key=lambda file: (file.opened, file.closed, file.size))


def _describe(row: int, top: Usage, hdf5: Usage, reach: int, recording: Recording) -> WrittenFile:
    is_dataset = hdf5.dataset != UNKNOWN
    writers = None
    if not (top.is_summed & (top.members == recording.job.ranks)).any():
        ranges = map(range, top.rank.tolist(), (top.rank + top.members).tolist())
        writers = frozenset(chain.from_iterable(ranges))
    ranks = recording.job.ranks if writers is None else len(writers)
    written = int(top.write.bytes.sum())
    first_write, last_write = earliest(top.write.first), latest(top.write.last)
    opened = min(first_write, earliest(top.write.first, top.opened, hdf5.opened[~is_dataset]))
    closed = latest(top.write.last, top.closed, hdf5.closed[~is_dataset])
    seconds = float(top.seconds.sum())
    # Ranks that take turns cannot spend more time in the file than it is open.
    parallel = top.layer[0] == "mpiio" or (ranks > 1 and seconds > 1.1 * (closed - opened))
    # HDF5's own times include its waits for other ranks, which the layers below do not see.
    seconds = max(seconds, float(hdf5.seconds.sum()))
    busy = seconds / ranks if parallel else seconds
    collective_calls = int(np.maximum(top.write.collective, 0).sum())
    bulk_calls = int(top.write.histogram[:, _FIRST_BULK_BIN:].sum())
    datasets = None
    if is_dataset.any() and "datasets" not in recording.missed.at("hdf5"):
        # Those with under a hundredth of the mean one's bytes are bookkeeping.
        holds_bulk = hdf5.write.bytes > hdf5.write.bytes[is_dataset].mean() / 100
        datasets = len(np.unique(hdf5.dataset[holds_bulk]))
    return WrittenFile(
        row=row,
        writers=writers,
        # Rewritten headers move a little more than the file holds. Holes, or much rewriting, leave
        # the bytes that moved as the better measure.
        size=reach if 0.9 * written <= reach <= 1.1 * written else written,
        bytes_written=written,
        bytes_read=int(top.read.bytes.sum()),
        opened=opened if first_write - opened < busy + _LONG_IDLE else first_write,
        first_write=first_write,
        last_write=last_write,
        closed=closed if closed - last_write < busy + _LONG_IDLE else last_write,
        busy=busy,
        parallel=parallel,
        collective=collective_calls > 0,
        calls=round((collective_calls or bulk_calls) / ranks),
        flushes=round(int(hdf5.syncs.sum() or top.syncs.sum()) / ranks),
        datasets=datasets,
    )
