"""One module's counters, as columns."""

import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iotwin.recording.model import Job

SHARED = -1
"""The rank of a record that sums a file which every rank opened."""

BINS = (
    *("0_100", "100_1K", "1K_10K", "10K_100K", "100K_1M"),
    *("1M_4M", "4M_10M", "10M_100M", "100M_1G", "1G_PLUS"),
)
_MOST_THREADS = 4096


@dataclass(frozen=True)
class Records:
    """One module's counters: a row for each file and rank, in the log's order.

    Columns have Darshan's names without the module: `posix["BYTES_READ"]`, `posix["F_META_TIME"]`.
    Until they are `cleaned`, -1 means unavailable and some times are negative.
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
        """The file of each record, which for an array is not the record's own id."""
        return self.words[:, 2].view(np.uint64) if self.is_of_arrays else self.ids

    @property
    def is_of_arrays(self) -> bool:
        return self.module in ("H5D", "PNETCDF_VAR")

    def where(self, rows: NDArray[Any]) -> "Records":
        """The rows chosen by a mask or by their numbers."""
        return Records(self.module, self.columns, self.words[rows])

    def kept(self, mask: NDArray[np.bool_]) -> "Records":
        """As `where`, but makes no copy if all rows are kept."""
        return self if mask.all() else self.where(mask)

    def known(self, name: str) -> NDArray[Any]:
        """A column with zero for what is negative or not a number."""
        column = self[name]
        if column.dtype == np.int64:
            return np.asarray(np.maximum(column, 0))
        return np.where((column > 0) & np.isfinite(column), column, 0)

    def total(self, *names: str) -> NDArray[Any]:
        """For each record, of those of these counters that its module has."""
        columns = (self.known(name) for name in names if name in self)
        return sum(columns, np.zeros(len(self), np.int64))

    def calls(self, direction: str) -> NDArray[np.int64]:
        """The calls of all kinds in a direction, which is "READ" or "WRITE"."""
        kinds = ("", "INDEP_", "COLL_", "SPLIT_", "NB_")
        return self.total(*(f"{kind}{direction}S" for kind in kinds))

    def bytes(self, direction: str) -> NDArray[np.int64]:
        return self.known("BYTES_READ" if direction == "READ" else "BYTES_WRITTEN")

    def histogram(self, direction: str) -> NDArray[np.int64]:
        """Rows of ten bins. STDIO and H5F have none."""
        infix = "" if self.module == "POSIX" else "AGG_"
        first = self.columns[f"SIZE_{direction}_{infix}{BINS[0]}"]
        return np.maximum(self.words[:, first : first + len(BINS)], 0)

    def cleaned(self, job: Job) -> "Records":
        """With zero for each count and time that cannot be true, and only real opens in OPENS."""
        if not len(self):
            return self
        clean = replace(self, words=self.words.copy())
        # Some logs hold times that no number of threads could add up to.
        longest = _MOST_THREADS * job.ranks * max(job.run_time, 1)
        counts, spans, moments = _kinds(tuple(self.columns.items()))
        clean.words[:, counts] = np.maximum(self.words[:, counts], 0)
        for columns, limit in ((spans, longest), (moments, horizon_of(job))):
            times = self.words[:, columns].view(np.float64)
            clean.words[:, columns] *= (times > 0) & (times <= limit)
        if "DUPS" in self:
            clean["OPENS"][:] = np.maximum(clean["OPENS"] - clean["DUPS"] - clean["FILENOS"], 0)
            clean["DUPS"][:] = clean["FILENOS"][:] = 0
        return clean


@cache
def _kinds(columns: tuple[tuple[str, int], ...]) -> list[list[int]]:
    """The places of counts, of durations and of moments. Ranks and ids may be negative."""
    patterns = (r"(?!F_).*(?<!_RANK)(?<!_FROM)", r"F_(?!VARIANCE).*_TIME", r"F_.*_TIMESTAMP")
    return [[at for name, at in columns if re.fullmatch(one, name)] for one in patterns]


def horizon_of(job: Job) -> float:
    """No true timestamp is later. Old runtimes' clocks pass the job's end, but not by far."""
    return 2 * job.run_time + 60
