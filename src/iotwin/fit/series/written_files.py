"""The files that a Darshan log shows being written, each joined over ranks and layers."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from iotwin.recording.readers.darshan import SHARED, Log
from iotwin.recording.readers.darshan.log import Records

# Histogram bins from this one on hold writes over 10 KiB, which are data rather than metadata.
_FIRST_BULK_BIN = 3
# A file that is open so many seconds longer than its I/O explains was open during compute.
_LONG_IDLE = 1
_TIMES = ("F_WRITE_TIME", "F_READ_TIME", "F_META_TIME")


@dataclass(frozen=True)
class WrittenFile:
    """`calls` and `flushes` are those of one rank; `busy` is the time from open to close that the
    file's I/O accounts for."""

    id: int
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


def by_file(records: Records) -> dict[int, Records]:
    rows = defaultdict(list)
    for row, file in enumerate(records.file_ids.tolist()):
        rows[file].append(row)
    return {file: records.where(np.array(numbers)) for file, numbers in rows.items()}


def total(records: Records | None, *names: str) -> float:
    present = [name for name in names if records is not None and name in records]
    return float(sum(records.known(name).sum() for name in present)) if records else 0


def _moments(records: Records, name: str) -> NDArray[np.float64]:
    column = f"F_{name}_TIMESTAMP"
    times = records.known(column) if column in records else np.zeros(0)
    return times[times > 0]


def written_files(log: Log) -> list[WrittenFile]:
    """In order of opening, and with no use of names or of the order of records."""
    driven = log.driven()
    posix, h5f, h5d = by_file(log.posix), by_file(log.h5f), by_file(log.h5d)
    files = [
        _describe(file, top, posix.get(file), h5f.get(file), h5d.get(file), log)
        for layer in ("mpiio", "posix")
        for file, top in by_file(driven[layer]).items()
        if total(top, "BYTES_WRITTEN") > 0
    ]
    return sorted(files, key=lambda file: (file.opened, file.closed, file.size))


def _describe(
    file: int,
    top: Records,
    posix: Records | None,
    h5f: Records | None,
    h5d: Records | None,
    log: Log,
) -> WrittenFile:
    writers = None if SHARED in top.ranks else frozenset(top.ranks.tolist())
    ranks = log.job.ranks if writers is None else len(writers)
    written = round(total(top, "BYTES_WRITTEN"))
    extent = int(posix.known("MAX_BYTE_WRITTEN").max()) + 1 if posix else 0
    starts, ends = _moments(top, "WRITE_START"), _moments(top, "WRITE_END")
    first_write, last_write = float(starts.min()) if len(starts) else 0, float(ends.max(initial=0))
    seconds = total(top, *_TIMES)
    layers = [top] if h5f is None else [top, h5f]
    opened = min(float(_moments(it, "OPEN_START").min(initial=first_write)) for it in layers)
    closed = max(float(_moments(it, "CLOSE_END").max(initial=last_write)) for it in layers)
    # Ranks that take turns cannot spend more time in the file than it is open.
    parallel = top.module == "MPI-IO" or (ranks > 1 and seconds > 1.1 * (closed - opened))
    # HDF5's own times include its waits for other ranks, which the layers below do not see.
    seconds = max(seconds, total(h5f, *_TIMES) + total(h5d, *_TIMES))
    busy = seconds / ranks if parallel else seconds
    collective_calls = total(top, "COLL_WRITES")
    bulk_calls = float(top.histogram("WRITE")[:, _FIRST_BULK_BIN:].sum())
    flushes = total(h5f, "FLUSHES") or total(top, "SYNCS", "FSYNCS", "FDSYNCS")
    datasets = None
    if h5d is not None and "H5D" not in log.partial:
        datasets = len(set(h5d.ids[_holds_bulk(h5d)].tolist()))
    return WrittenFile(
        id=file,
        writers=writers,
        # Rewritten headers move a little more than the file holds. Holes, or much rewriting, leave
        # the bytes that moved as the better measure.
        size=extent if 0.9 * written <= extent <= 1.1 * written else written,
        bytes_written=written,
        bytes_read=round(total(top, "BYTES_READ")),
        opened=opened if first_write - opened < busy + _LONG_IDLE else first_write,
        first_write=first_write,
        last_write=last_write,
        closed=closed if closed - last_write < busy + _LONG_IDLE else last_write,
        busy=busy,
        parallel=parallel,
        collective=collective_calls > 0,
        calls=round((collective_calls or bulk_calls) / ranks),
        flushes=round(flushes / ranks),
        datasets=datasets,
    )


def _holds_bulk(datasets: Records) -> NDArray[np.bool_]:
    """Leaves out bookkeeping: datasets with under a hundredth of the mean one's bytes."""
    written = datasets.bytes("WRITE")
    return np.asarray(written > written.mean() / 100)
