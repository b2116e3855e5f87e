"""Darshan's records dealt out to ranks, those that are merged over all ranks included."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from iotwin.recording.readers.darshan import SHARED, Records

Floats = NDArray[np.float64]
TIME_COLUMNS = ("F_READ_TIME", "F_WRITE_TIME", "F_META_TIME")


@dataclass(frozen=True)
class Dealt:
    """An amount for each record. A merged record names two ranks, its fastest and its slowest,
    with their amounts; each other rank is given an even part of the rest."""

    ranks: int
    # For each record: the two ranks that it names, their amounts, and every other rank's.
    named: NDArray[np.int64]
    amounts: Floats
    others: Floats

    def by_rank(self, weights: Floats | float = 1.0) -> Floats:
        """The sum over records, each multiplied by its weight."""
        excess = (self.amounts - self.others) * weights
        sums = np.bincount(self.named.ravel(), excess.ravel(), self.ranks)
        return np.maximum(sums + float((self.others * weights).sum()), 0)


def record_bytes(records: Records) -> Floats:
    return records.bytes("READ").astype(np.float64) + records.bytes("WRITE")


def record_seconds(records: Records) -> Floats:
    return np.sum([records.known(name) for name in TIME_COLUMNS], axis=0, dtype=np.float64)


def deal(records: Records, ranks: int, what: Literal["bytes", "seconds"]) -> Dealt:
    total = record_bytes(records) if what == "bytes" else record_seconds(records)
    column = "{}_RANK_BYTES" if what == "bytes" else "F_{}_RANK_TIME"
    ends = ("SLOWEST", "FASTEST")
    named = np.stack([records[f"{end}_RANK"] for end in ends])
    amounts = np.stack([records.known(column.format(end)) for end in ends]).astype(np.float64)
    distinct = named[0] != named[1]
    rest = total - amounts[0] - amounts[1] * distinct
    unnamed = ranks - 1 - distinct
    rounding = 1e-9 * total
    merged = records.ranks == SHARED
    credible = (
        merged
        & ((named >= 0) & (named < ranks)).all(axis=0)
        & (records.known("F_SLOWEST_RANK_TIME") > 0)
        & (rest >= -rounding)
        & ((unnamed > 0) | (rest <= rounding))
    )
    others = (
        np.where(credible, np.maximum(rest, 0) / np.maximum(unnamed, 1), total / ranks) * merged
    )
    first = np.where(credible, amounts[0], np.where(merged, others, total))
    second = np.where(credible & distinct, amounts[1], others)
    named = np.where(credible, named, np.clip(records.ranks, 0, ranks - 1))
    return Dealt(ranks, named, np.stack([first, second]), others)


def _sum(records: Records, *names: str) -> NDArray[np.int64]:
    return np.sum([records.known(name) for name in names], axis=0, dtype=np.int64)


def count_opens(records: Records) -> NDArray[np.int64]:
    """Real opens: POSIX also counts each dup and fileno as one."""
    if records.module == "MPI-IO":
        return _sum(records, "INDEP_OPENS", "COLL_OPENS")
    if records.module == "POSIX":
        return (_sum(records, "OPENS") - _sum(records, "DUPS", "FILENOS")).clip(min=0)
    return records.known("OPENS")


def count_syncs(records: Records) -> NDArray[np.int64]:
    if records.module == "POSIX":
        return _sum(records, "FSYNCS", "FDSYNCS")
    return records.known("SYNCS" if records.module == "MPI-IO" else "FLUSHES")
