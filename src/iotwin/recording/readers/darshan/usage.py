"""Darshan's counters as a Usage table, without the values that cannot be true."""

from typing import Any

import numpy as np

from iotwin.recording.files import Files
from iotwin.recording.model import Job
from iotwin.recording.readers.darshan.log import LAYERS, SHARED, Log, Records
from iotwin.recording.usage import DIRECTIONS, UNKNOWN, Direction, Floats, Ints, Usage

_MOST_THREADS = 4096
_EXTREMES = ("SLOWEST", "FASTEST")


def read_usage(log: Log, files: Files) -> Usage:
    return Usage.of([_columns(records, log.job, files) for records in log.counted if len(records)])


def _columns(records: Records, job: Job, files: Files) -> dict[str, Any]:
    summed = records.ranks == SHARED
    columns = {
        "layer": LAYERS[records.module],
        "file": files.rows_of(records.file_ids),
        "rank": np.maximum(records.ranks, 0),
        "members": np.where(summed, job.ranks, 1),
        "is_summed": summed,
        "meta_seconds": _seconds(records, "F_META_TIME", job),
        "opened": _moments(records, "F_OPEN_START_TIMESTAMP", job),
        "closed": _moments(records, "F_CLOSE_END_TIMESTAMP", job),
    }
    if records.module == "H5D":
        columns["dataset"] = np.unique(records.ids, return_inverse=True)[1]
    else:
        # POSIX also counts each dup and fileno as an open.
        opens = _sum(records, "OPENS", "INDEP_OPENS", "COLL_OPENS")
        columns["opens"] = np.maximum(opens - _sum(records, "DUPS", "FILENOS"), 0)
        columns["syncs"] = _sum(records, "FSYNCS", "FDSYNCS", "SYNCS", "FLUSHES")
        columns["seeks"], columns["stats"] = _sum(records, "SEEKS"), _sum(records, "STATS")
    if records.module == "POSIX":
        block = records["FILE_ALIGNMENT"]
        columns["alignment"] = np.where(block > 0, block, UNKNOWN)
        columns["unaligned"] = records.known("FILE_NOT_ALIGNED")
    if records.module != "H5F":
        for way in DIRECTIONS:
            columns |= {f"{way}.{n}": v for n, v in _transfers(records, way, job).items()}
        if summed.any():
            columns |= _spread(records, job)
    return columns


def _transfers(records: Records, direction: Direction, job: Job) -> dict[str, Any]:
    way = direction.upper()
    columns: dict[str, Any] = {
        "calls": records.calls(way),
        "bytes": records.bytes(way),
        "seconds": _seconds(records, f"F_{way}_TIME", job),
        "first": _moments(records, f"F_{way}_START_TIMESTAMP", job),
        "last": _moments(records, f"F_{way}_END_TIMESTAMP", job),
    }
    if records.module != "STDIO":
        columns["histogram"] = records.histogram(way)
        columns["longest"] = _seconds(records, f"F_MAX_{way}_TIME", job)
    # Of a dataset, Darshan notes whether it was ever accessed collectively, not how often.
    if records.module != "H5D":
        columns["collective"] = _sum(records, f"COLL_{way}S", f"SPLIT_{way}S")
    if (furthest := "MAX_BYTE_READ" if way == "READ" else "MAX_BYTE_WRITTEN") in records:
        last = records[furthest]
        columns["reach"] = np.where((last > 0) & (last < 2**62), last + 1, UNKNOWN)
    if records.module == "POSIX":
        columns["sequential"] = records.known(f"SEQ_{way}S")
        columns["consecutive"] = records.known(f"CONSEC_{way}S")
    return columns


def _spread(records: Records, job: Job) -> dict[str, Any]:
    summed = records.ranks == SHARED
    ranks = np.column_stack([records[f"{end}_RANK"] for end in _EXTREMES])
    seconds = np.column_stack([_seconds(records, f"F_{e}_RANK_TIME", job) for e in _EXTREMES])
    is_known = summed & ((ranks >= 0) & (ranks < job.ranks)).all(axis=1) & (seconds[:, 0] > 0)
    variance = records["F_VARIANCE_RANK_BYTES"]
    return {
        "extremes": np.where(is_known[:, None], ranks, UNKNOWN),
        "extreme_bytes": np.column_stack([records.known(f"{e}_RANK_BYTES") for e in _EXTREMES]),
        "extreme_seconds": seconds,
        "variance": np.where(summed & (variance >= 0) & np.isfinite(variance), variance, np.nan),
    }


def _sum(records: Records, *names: str) -> Ints | int:
    """Of those of these counters that the module has."""
    return sum(np.maximum(records[name], 0) for name in names if name in records)


def _seconds(records: Records, name: str, job: Job) -> Floats:
    """Some logs hold times that no number of threads could add up to."""
    times = records[name]
    longest = _MOST_THREADS * job.ranks * max(job.run_time, 1)
    return np.where((times > 0) & (times <= longest), times, 0.0)


def _moments(records: Records, name: str, job: Job) -> Floats:
    """Zero stands for never. Old runtimes' clocks pass the job's end, but not by far."""
    times = records[name]
    return np.where((times > 0) & (times <= 2 * job.run_time + 60), times, np.nan)
