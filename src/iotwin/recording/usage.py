"""How much each file was used: a row for each file, layer and range of ranks.

Amounts, which can be added up, count what was recorded, and are zero if nothing was. Other whole
numbers are UNKNOWN where the source does not say, and moments are NaN for never or unknown.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from iotwin.workload.totals import BIN_TITLES, LayerTotals

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Direction = Literal["read", "write"]

DIRECTIONS: tuple[Direction, ...] = get_args(Direction)
UNKNOWN = -1


@dataclass(frozen=True, eq=False)
class Transfers:
    """The reads of each row, or its writes."""

    calls: Ints
    bytes: Ints
    # Calls by size, in the bins of BIN_LIMITS. It leaves out calls whose size is unknown.
    histogram: Ints
    seconds: Floats
    # The seconds of the longest call.
    longest: Floats
    # When the first call began and the last one ended.
    first: Floats
    last: Floats
    # These may be UNKNOWN: the end of the furthest byte, and the calls that were collective,
    # that began beyond the call before, and that began just where it ended.
    reach: Ints
    collective: Ints
    sequential: Ints
    consecutive: Ints


@dataclass(frozen=True)
class Dealt:
    """An amount for each row, dealt out to ranks. A summed row names two ranks, its slowest and
    its fastest, with their amounts; each other rank is given an even part of the rest."""

    usage: "Usage"
    ranks: int
    # For each row: the two ranks that it names, their amounts, and every other member's.
    named: Ints
    amounts: Floats
    others: Floats

    def by_rank(self, weights: Floats | float = 1.0) -> Floats:
        """The sum over rows, each multiplied by its weight."""
        excess = (self.amounts - self.others) * weights
        sums = np.bincount(self.named.ravel(), excess.ravel(), self.ranks)
        return np.maximum(sums + self.usage.to_members(self.others * weights, self.ranks), 0)


@dataclass(frozen=True, eq=False)
class Usage:
    """At the layers `hdf5` and `pnetcdf`, each array has rows of its own beside its file's."""

    layer: NDArray[np.str_]
    # A row of the file table.
    file: Ints
    # Numbered from 0; UNKNOWN in the rows of the file itself.
    dataset: Ints
    # The row stands for `members` ranks from `rank` on. A summed row does not tell them apart.
    rank: Ints
    members: Ints
    is_summed: Mask
    # A POSIX row of calls that MPI-IO made. Those that the program made have a row of their own.
    is_beneath: Mask
    read: Transfers
    write: Transfers
    # Of the file, and so never in the row of a dataset. A flush of stdio counts as a sync.
    opens: Ints
    seeks: Ints
    syncs: Ints
    stats: Ints
    renames: Ints
    # In all calls but reads, writes and syncs; the last count as writing.
    meta_seconds: Floats
    # When the first open began and the last close ended.
    opened: Floats
    closed: Floats
    # The file system's block size or UNKNOWN, and the reads and writes that began inside a block.
    alignment: Ints
    unaligned: Ints
    # Of a summed row, in two columns: its slowest and its fastest rank or UNKNOWN, and their parts.
    extremes: Ints
    extreme_bytes: Ints
    extreme_seconds: Floats
    # Among its members, of bytes read plus written; NaN if unknown.
    variance: Floats

    @classmethod
    def of(cls, parts: Sequence[Mapping[str, Any]]) -> "Usage":
        """Joins a reader's parts, which name columns as "opens" or "read.calls". Each gives
        `file` as an array, and may give one value for all rows, or leave a column out."""
        ends = np.cumsum([0, *(len(part["file"]) for part in parts)]).tolist()
        columns = {}
        for name, blank in _BLANKS.items():
            columns[name] = column = np.empty((ends[-1], *blank.shape), blank.dtype)
            for part, start, end in zip(parts, ends, ends[1:], strict=False):
                column[start:end] = part.get(name, blank)
        if strange := {name for part in parts for name in part} - columns.keys():
            raise KeyError(strange)
        read, write = (
            Transfers(**{name: columns.pop(f"{way}.{name}") for name in _TRANSFER_BLANKS})
            for way in DIRECTIONS
        )
        return cls(read=read, write=write, **columns)

    def __len__(self) -> int:
        return len(self.file)

    def __getitem__(self, direction: Direction) -> Transfers:
        return self.read if direction == "read" else self.write

    def where(self, rows: NDArray[Any]) -> "Usage":
        """The rows chosen by a mask or by their numbers."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        read, write = (
            Transfers(**{name: column[rows] for name, column in vars(self[way]).items()})
            for way in DIRECTIONS
        )
        return Usage(read=read, write=write, **{n: getattr(self, n)[rows] for n in _ROW_BLANKS})

    def at(self, layer: str) -> "Usage":
        return self.where(self.layer == layer)

    def rows_by_file(self) -> dict[int, NDArray[np.intp]]:
        order = np.argsort(self.file, kind="stable")
        files, starts = np.unique(self.file[order], return_index=True)
        return dict(zip(files.tolist(), np.split(order, starts[1:]), strict=False))

    @property
    def calls(self) -> Ints:
        return self.read.calls + self.write.calls

    @property
    def bytes(self) -> Floats:
        return self.read.bytes.astype(np.float64) + self.write.bytes

    @property
    def seconds(self) -> Floats:
        return self.read.seconds + self.write.seconds + self.meta_seconds

    def totals(self) -> LayerTotals:
        """Of rows that are all of one layer."""
        return LayerTotals(
            files=len(np.unique(self.file[self.bytes > 0])),
            bytes_read=int(self.read.bytes.sum()),
            bytes_written=int(self.write.bytes.sum()),
            reads=int(self.read.calls.sum()),
            writes=int(self.write.calls.sum()),
            read_histogram=self.read.histogram.sum(axis=0).tolist(),
            write_histogram=self.write.histogram.sum(axis=0).tolist(),
            collective_reads=int(self.read.collective.clip(min=0).sum()),
            collective_writes=int(self.write.collective.clip(min=0).sum()),
            opens=int(self.opens.sum()),
            seeks=int(self.seeks.sum()),
            syncs=int(self.syncs.sum()),
        )

    def to_members(self, amounts: Floats, ranks: int) -> Floats:
        """For each of a job's ranks, the sum of an amount over the rows that stand for it."""
        begun = np.bincount(self.rank, amounts, ranks + 1)
        ended = np.bincount(self.rank + self.members, amounts, ranks + 1)
        return np.cumsum(begun - ended, dtype=np.float64)[:-1]

    def deal(self, what: Literal["bytes", "seconds"], ranks: int) -> Dealt:
        """Evenly, where a summed row's extremes contradict its sum."""
        total = self.bytes if what == "bytes" else self.seconds
        named = self.extremes.T
        amounts = (self.extreme_bytes if what == "bytes" else self.extreme_seconds).T.astype(float)
        distinct = named[0] != named[1]
        rest = total - amounts[0] - amounts[1] * distinct
        unnamed = self.members - 1 - distinct
        rounding = 1e-9 * total
        credible = (named[0] >= 0) & (rest >= -rounding) & ((unnamed > 0) | (rest <= rounding))
        even = total / self.members
        others = np.where(credible, np.maximum(rest, 0) / np.maximum(unnamed, 1), even)
        others *= self.is_summed
        first = np.where(credible, amounts[0], even)
        second = np.where(credible & distinct, amounts[1], others)
        named = np.where(credible, named, self.rank)
        return Dealt(self, ranks, named, np.stack([first, second]), others)


_TRANSFER_BLANKS = {
    **dict.fromkeys(("calls", "bytes"), 0),
    "histogram": [0] * len(BIN_TITLES),
    **dict.fromkeys(("seconds", "longest"), 0.0),
    **dict.fromkeys(("first", "last"), np.nan),
    **dict.fromkeys(("reach", "collective", "sequential", "consecutive"), UNKNOWN),
}
_ROW_BLANKS = {
    "layer": " " * 8,
    **dict.fromkeys(("file", "dataset", "alignment"), UNKNOWN),
    "members": 1,
    **dict.fromkeys(("is_summed", "is_beneath"), False),
    **dict.fromkeys(("rank", "opens", "seeks", "syncs", "stats", "renames", "unaligned"), 0),
    "meta_seconds": 0.0,
    **dict.fromkeys(("opened", "closed", "variance"), np.nan),
    "extremes": [UNKNOWN] * 2,
    "extreme_bytes": [0] * 2,
    "extreme_seconds": [0.0] * 2,
}
# What each column holds where a reader says nothing, which also gives its type and shape.
_BLANKS = {name: np.array(blank) for name, blank in _ROW_BLANKS.items()} | {
    f"{way}.{name}": np.array(blank)
    for way in DIRECTIONS
    for name, blank in _TRANSFER_BLANKS.items()
}
