"""What a Darshan log holds. Times are seconds since the job began, unless said otherwise."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iotwin.recording.files import Layout
from iotwin.recording.model import Heatmap, Job

SHARED = -1
"""The rank of a record that sums a file which every rank opened."""

STANDARD_STREAMS = (14734109647742566553, 15920181672442173319, 7238257241479193519)
"""The record ids of stdin, stdout and stderr, which anonymising a log's names leaves alone."""

LAYERS = {"MPI-IO": "mpiio", "POSIX": "posix", "STDIO": "stdio", "H5F": "hdf5", "H5D": "hdf5"}
BINS = (
    *("0_100", "100_1K", "1K_10K", "10K_100K", "100K_1M"),
    *("1M_4M", "4M_10M", "10M_100M", "100M_1G", "1G_PLUS"),
)
SEGMENT = np.dtype([("offset", "i8"), ("length", "i8"), ("start", "f8"), ("end", "f8")])


@dataclass(frozen=True)
class Records:
    """One module's counters: a row for each file and rank, in the log's order.

    Columns have Darshan's names without the module: `posix["BYTES_READ"]`, `posix["F_META_TIME"]`.
    They are as recorded, so -1 means unavailable and some times are negative.
    """

    module: str
    columns: dict[str, int]
    words: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> NDArray[Any]:
        column = self.words[:, self.columns[name]]
        return column.view(np.float64) if name.startswith("F_") else column

    @property
    def ids(self) -> NDArray[np.uint64]:
        return self.words[:, 0].view(np.uint64)

    @property
    def ranks(self) -> NDArray[np.int64]:
        return self.words[:, 1]

    @property
    def file_ids(self) -> NDArray[np.uint64]:
        """The file of each record, which for H5D is not the record's own id."""
        return self.words[:, 2].view(np.uint64) if self.module == "H5D" else self.ids

    def where(self, rows: NDArray[Any]) -> "Records":
        """The rows chosen by a mask or by their numbers."""
        return replace(self, words=self.words[rows])

    def known(self, name: str) -> NDArray[Any]:
        """A column with zero for what is negative or not a number."""
        column = self[name]
        return np.where((column > 0) & np.isfinite(column), column, 0)

    def calls(self, direction: str) -> NDArray[np.int64]:
        """The calls of all kinds in a direction, which is "READ" or "WRITE"."""
        kinds = ("INDEP_", "COLL_", "SPLIT_", "NB_") if self.module == "MPI-IO" else ("",)
        return np.sum([self.known(f"{kind}{direction}S") for kind in kinds], axis=0, dtype=np.int64)

    def bytes(self, direction: str) -> NDArray[np.int64]:
        return self.known("BYTES_READ" if direction == "READ" else "BYTES_WRITTEN")

    def histogram(self, direction: str) -> NDArray[np.int64]:
        """Rows of ten bins. STDIO and H5F have none."""
        infix = "" if self.module == "POSIX" else "AGG_"
        first = self.columns[f"SIZE_{direction}_{infix}{BINS[0]}"]
        return np.maximum(self.words[:, first : first + len(BINS)], 0)


@dataclass(frozen=True)
class Trace:
    """One rank's DXT record of one file: arrays with fields offset, length, start and end."""

    file_id: int
    rank: int
    host: str
    writes: NDArray[np.void]
    reads: NDArray[np.void]


@dataclass(frozen=True)
class Log:
    path: Path
    version: str
    job: Job
    names: dict[int, str]
    mounts: tuple[tuple[str, str], ...]  # Path and type, longest path first.
    modules: tuple[str, ...]  # All that are present, whether or not they are read.
    partial: tuple[str, ...]  # Those that ran out of room: their totals are lower bounds.
    posix: Records
    mpiio: Records
    stdio: Records
    h5f: Records
    h5d: Records
    layouts: dict[int, Layout]  # By file id.
    heatmaps: dict[str, Heatmap]  # By "posix", "mpiio", "stdio" and so on.
    traces: dict[str, list[Trace]]  # By "posix" and "mpiio", if asked for and readable.

    @property
    def counted(self) -> tuple[Records, ...]:
        return self.mpiio, self.posix, self.stdio, self.h5f, self.h5d

    def driven(self) -> dict[str, Records]:
        """Each file at its topmost byte layer, without the standard streams: what a twin does."""
        streams = np.array(STANDARD_STREAMS, dtype=np.uint64)
        return {
            "mpiio": self.mpiio.where(~np.isin(self.mpiio.ids, streams)),
            "posix": self.posix.where(
                ~np.isin(self.posix.ids, np.concatenate([streams, self.mpiio.ids]))
            ),
            "stdio": self.stdio.where(~np.isin(self.stdio.ids, streams)),
        }
