"""Parts the POSIX calls that MPI-IO made from those that the program made itself.

Darshan adds both up in one record. More bytes than MPI-IO's are the program's only if no view or
collective call can have caused them, or if they moved while MPI-IO did not have the file open.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iotwin.recording.readers.darshan.counters import BINS, SHARED, Records
from iotwin.workload.totals import BIN_LIMITS, size_bin

_VOLUMES = {"READ": "BYTES_READ", "WRITE": "BYTES_WRITTEN"}
_RESHAPING = ("VIEWS", "COLL_READS", "COLL_WRITES", "SPLIT_READS", "SPLIT_WRITES")
# Libraries look at the first few bytes of a file to tell its format.
_GLANCE = 1024


class PosixLayer(NamedTuple):
    """A file and rank may have a record of each kind."""

    records: Records
    is_beneath: NDArray[np.bool_]


def parted(posix: Records, mpiio: Records, ranks: int) -> PosixLayer:
    if not (is_beneath := np.isin(posix.ids, mpiio.ids)).any():
        return PosixLayer(posix, is_beneath)
    files, above_file = np.unique(mpiio.ids, return_inverse=True)
    rows = np.flatnonzero(is_beneath)
    below_file = np.searchsorted(files, posix.ids[rows])
    has_more = np.zeros(len(files), bool)
    for way in _VOLUMES:
        below = np.bincount(below_file, posix.bytes(way)[rows], len(files))
        has_more |= below > np.bincount(above_file, mpiio.bytes(way)) + _GLANCE
    if not has_more.any():
        return PosixLayer(posix, is_beneath)
    words, apart = posix.words.copy(), []
    for file in np.flatnonzero(has_more):
        own = rows[below_file == file]
        whole = posix.where(own)
        apart.append(_take_own(whole, mpiio.where(above_file == file), ranks).words)
        words[own] = whole.words
    words = np.concatenate([words, *apart])
    is_beneath = np.pad(is_beneath, (0, len(words) - len(posix)))
    return PosixLayer(replace(posix, words=words), is_beneath)


def _span(records: Records, *events: str) -> tuple[float, float]:
    begins, ends = (
        np.concatenate([records[f"F_{event}_{side}_TIMESTAMP"] for event in events])
        for side in ("START", "END")
    )
    return begins[begins > 0].min(initial=np.inf), ends.max()


def _is_own(whole: Records, above: Records, way: str) -> bool:
    if whole.bytes(way).sum() <= above.bytes(way).sum() + _GLANCE:
        return False
    if not above.total(*_RESHAPING).any() or not (above.calls(way) + above.calls("WRITE")).any():
        return True
    first, last = _span(whole, way)
    opened, closed = _span(above, "OPEN", "READ", "WRITE", "CLOSE")
    # A read before the open may be a glance, with data sieving after it.
    return last > closed or (way == "WRITE" and first < opened)


def _take_own(whole: Records, above: Records, ranks: int) -> Records:
    """Moves the program's own calls out of the POSIX records of one file."""
    own = replace(whole, words=np.zeros_like(whole.words))
    own.words[:, :2] = whole.words[:, :2]
    members = np.where(whole.ranks == SHARED, ranks, 1)

    def excess(below: NDArray[Any], column: NDArray[Any]) -> NDArray[Any]:
        """For each record, beyond a counter of the same ranks above."""
        if SHARED in whole.ranks or SHARED in above.ranks:
            return np.asarray(np.maximum(below - column.sum(axis=0) // len(whole), 0))
        by_rank = np.zeros((ranks, *column.shape[1:]), np.int64)
        by_rank[above.ranks] = column
        return np.asarray(np.maximum(below - by_rank[whole.ranks], 0))

    closed = _span(above, "CLOSE")[1]
    for way in (way for way in _VOLUMES if _is_own(whole, above, way)):
        volumes = excess(whole.bytes(way), above.bytes(way))
        # An aggregator also has the bytes of other ranks.
        share = (whole.bytes(way).sum() - above.bytes(way).sum()) / max(volumes.sum(), 1)
        volumes = np.rint(volumes * min(share, 1)).astype(np.int64)
        histogram = _holding(volumes, excess(whole.histogram(way), above.histogram(way)))
        taken = {f"SIZE_{way}_{name}": histogram[:, at] for at, name in enumerate(BINS)}
        taken |= {_VOLUMES[way]: volumes, f"{way}S": (calls := histogram.sum(axis=1))}
        for name in (f"SEQ_{way}S", f"CONSEC_{way}S"):
            taken[name] = np.minimum(whole[name], calls)
        taken[f"F_{way}_TIME"] = whole[f"F_{way}_TIME"] * volumes / whole.bytes(way).clip(1)
        if way == "WRITE":
            taken["FSYNCS"] = excess(whole["FSYNCS"], above["SYNCS"])
        for name, values in taken.items():
            own[name][:] = values
            whole[name][:] = np.maximum(whole[name] - values, 0)
        first, last = (whole[f"F_{way}_{side}_TIMESTAMP"] for side in ("START", "END"))
        own[f"F_{way}_START_TIMESTAMP"][:] = np.where(last > closed, first.clip(closed), first)
        own[f"F_{way}_END_TIMESTAMP"][:] = last
    for name in whole.columns:
        if name.startswith(("ACCESS", "STRIDE", "MAX_BYTE", "MODE", "F_CLOSE")):
            own[name][:] = whole[name]
    own["F_OPEN_START_TIMESTAMP"][:] = _span(own, "READ", "WRITE")[0]
    # The log does not say how often the program opened the file, nor how ranks shared its bytes.
    is_used = own.total(*_VOLUMES.values()) > 0
    own["OPENS"][:] = members * is_used
    whole["OPENS"][:] = np.maximum(whole["OPENS"] - own["OPENS"], 0)
    own["FASTEST_RANK"][:] = own["SLOWEST_RANK"][:] = own["F_VARIANCE_RANK_BYTES"][:] = -1
    return own.where(is_used)


def _holding(volumes: NDArray[np.int64], histograms: NDArray[np.int64]) -> NDArray[np.int64]:
    """The histograms, or where one cannot hold its bytes, as many calls of equal size."""
    limits = np.array(BIN_LIMITS, np.float64)
    least, most = (histograms @ sizes for sizes in ([0, *limits + 1], [*limits, 2.0**62]))
    for row in np.flatnonzero((volumes < least) | (volumes > most)):
        calls = max(int(histograms[row].sum()), 1)
        size = -(-int(volumes[row]) // calls)
        # Sizes differ by a byte at most, so the smaller ones may lie in the bin below.
        smaller = size * calls - volumes[row]
        histograms[row] = 0
        histograms[row, size_bin(size)] = calls - smaller
        histograms[row, size_bin(max(size - 1, 0))] += smaller
    return histograms * (volumes > 0)[:, None]
