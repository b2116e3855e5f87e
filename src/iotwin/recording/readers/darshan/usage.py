"""Darshan's counters as a Usage table."""

from typing import Any

import numpy as np

from iotwin.recording.files import Files
from iotwin.recording.model import Job
from iotwin.recording.readers.darshan.counters import SHARED, Records
from iotwin.recording.readers.darshan.log import LAYERS, Log
from iotwin.recording.usage import DIRECTIONS, UNKNOWN, Direction, Floats, Usage

_EXTREMES = ("SLOWEST", "FASTEST")


def read_usage(log: Log, files: Files) -> Usage:
    posix, is_beneath = log.posix_layer
    return Usage.of(
        [
            _columns(records, log.job, files) | {"is_beneath": records is posix and is_beneath}
            for records in (log.mpiio, posix, log.stdio, log.h5f, log.h5d, log.ncf, log.ncv)
            if len(records)
        ]
    )


def _columns(records: Records, job: Job, files: Files) -> dict[str, Any]:
    summed = records.ranks == SHARED
    columns = {
        "layer": LAYERS[records.module],
        "file": files.rows_of(records.file_ids),
        "rank": np.maximum(records.ranks, 0),
        "members": np.where(summed, job.ranks, 1),
        "is_summed": summed,
        # PnetCDF moves the data of its non-blocking calls in a wait, which has no direction.
        "meta_seconds": records.total("F_META_TIME", "F_WAIT_TIME"),
        "opened": _moments(records, "F_OPEN_START_TIMESTAMP"),
        "closed": _moments(records, "F_CLOSE_END_TIMESTAMP"),
    }
    if records.is_of_arrays:
        columns["dataset"] = np.unique(records.ids, return_inverse=True)[1]
    else:
        columns["opens"] = records.total("OPENS", "INDEP_OPENS", "COLL_OPENS", "CREATES")
        columns["syncs"] = records.total("FSYNCS", "FDSYNCS", "SYNCS", "FLUSHES")
        columns["seeks"], columns["stats"] = records.total("SEEKS"), records.total("STATS")
    if records.module == "POSIX":
        columns["renames"] = records["RENAME_SOURCES"]
        block = records["FILE_ALIGNMENT"]
        columns["alignment"] = np.where(block > 0, block, UNKNOWN)
        columns["unaligned"] = records["FILE_NOT_ALIGNED"]
    if "F_READ_TIME" in records:
        for way in DIRECTIONS:
            columns |= {f"{way}.{n}": v for n, v in _transfers(records, way).items()}
        if summed.any():
            columns |= _spread(records, job)
    return columns


def _transfers(records: Records, direction: Direction) -> dict[str, Any]:
    way = direction.upper()
    columns: dict[str, Any] = {
        "calls": records.calls(way),
        "bytes": records.bytes(way),
        "seconds": records[f"F_{way}_TIME"],
        "first": _moments(records, f"F_{way}_START_TIMESTAMP"),
        "last": _moments(records, f"F_{way}_END_TIMESTAMP"),
    }
    if records.module != "STDIO":
        columns["histogram"] = records.histogram(way)
        columns["longest"] = records[f"F_MAX_{way}_TIME"]
    # Of a dataset, Darshan notes whether it was ever accessed collectively, not how often.
    if records.module != "H5D":
        columns["collective"] = records.total(f"COLL_{way}S", f"SPLIT_{way}S")
    if (furthest := "MAX_BYTE_READ" if way == "READ" else "MAX_BYTE_WRITTEN") in records:
        last = records[furthest]
        columns["reach"] = np.where((last > 0) & (last < 2**62), last + 1, UNKNOWN)
    if records.module == "POSIX":
        columns["sequential"] = records[f"SEQ_{way}S"]
        columns["consecutive"] = records[f"CONSEC_{way}S"]
    return columns


def _spread(records: Records, job: Job) -> dict[str, Any]:
    summed = records.ranks == SHARED
    ranks = np.column_stack([records[f"{end}_RANK"] for end in _EXTREMES])
    seconds = np.column_stack([records[f"F_{e}_RANK_TIME"] for e in _EXTREMES])
    is_known = summed & ((ranks >= 0) & (ranks < job.ranks)).all(axis=1) & (seconds[:, 0] > 0)
    variance = records["F_VARIANCE_RANK_BYTES"]
    return {
        "extremes": np.where(is_known[:, None], ranks, UNKNOWN),
        "extreme_bytes": np.column_stack([records[f"{e}_RANK_BYTES"] for e in _EXTREMES]),
        "extreme_seconds": seconds,
        "variance": np.where(summed & (variance >= 0) & np.isfinite(variance), variance, np.nan),
    }


def _moments(records: Records, name: str) -> Floats:
    """Zero stands for never."""
    return np.where(records[name] > 0, records[name], np.nan)
