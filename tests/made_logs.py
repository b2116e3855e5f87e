"""Logs made in memory, for cases that no recorded log shows."""

from dataclasses import replace
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np

from iotwin.recording.files import Component, Layout
from iotwin.recording.readers.darshan import BINS, SHARED, read_log
from iotwin.recording.readers.darshan.recording import recording_of
from iotwin.workload.totals import size_bin

DEMO_LOG = Path(str(files("iotwin") / "data" / "demo.darshan"))
MIB = 2**20


@cache
def _template():
    return read_log(DEMO_LOG)


def posix(file, rank, seconds, size=4 * MIB, calls=64, way="WRITE", **counters):
    """A record of one rank that moves consecutive calls of one size."""
    done = "READ" if way == "READ" else "WRITTEN"
    return {
        "file": file,
        "rank": rank,
        "OPENS": 1,
        f"{way}S": calls,
        f"BYTES_{done}": size * calls,
        f"MAX_BYTE_{done}": size * calls - 1,
        f"SIZE_{way}_{BINS[size_bin(size)]}": calls,
        f"CONSEC_{way}S": max(calls - 1, 0),
        f"SEQ_{way}S": max(calls - 1, 0),
        f"F_{way}_TIME": seconds,
    } | counters


def merged(file, loads, slowest=0, fastest=-1):
    """What Darshan makes of a file that every rank opened, and wrote these bytes to."""
    return posix(file, SHARED, float(len(loads)), 1, sum(loads), OPENS=len(loads)) | {
        "SLOWEST_RANK": slowest % len(loads),
        "SLOWEST_RANK_BYTES": loads[slowest % len(loads)],
        "FASTEST_RANK": fastest % len(loads),
        "FASTEST_RANK_BYTES": loads[fastest % len(loads)],
        "F_SLOWEST_RANK_TIME": 1.0,
        "F_FASTEST_RANK_TIME": 1.0,
        "F_VARIANCE_RANK_BYTES": np.var(loads),
    }


def above(file, rank, seconds, size=4 * MIB, calls=64, way="WRITE", kind="COLL_"):
    """Like `posix`, a record of MPI-IO or, with no `kind`, of an HDF5 dataset."""
    return {
        "file": file,
        "rank": rank,
        f"{kind}{way}S": calls,
        "BYTES_READ" if way == "READ" else "BYTES_WRITTEN": size * calls,
        f"SIZE_{way}_AGG_{BINS[size_bin(size)]}": calls,
        f"F_{way}_TIME": seconds,
        f"F_MAX_{way}_TIME": seconds / calls,
    } | ({"VIEWS": 1} if kind else {})


def records(module, rows):
    """Rows as the field of a Log that has this name."""
    template = getattr(_template(), module)
    words = np.zeros((len(rows), template.words.shape[1]), np.int64)
    for line, row in zip(words, rows, strict=True):
        line.view(np.uint64)[[0, 2 * template.is_of_arrays]], line[1] = row["file"], row["rank"]
        for name in row.keys() - {"file", "rank"}:
            typed = line.view(np.float64) if name.startswith("F_") else line
            typed[template.columns[name]] = row[name]
    return replace(template, words=words)


def made_log(ranks, rows, osts=None, names=None, run_time=None, job_id=1, **fields):
    """Its Recording. `osts` gives each file's targets, by its number."""
    template = _template()
    longest = max((r.get("F_WRITE_TIME", 0) + r.get("F_READ_TIME", 0) for r in rows), default=0)
    job = replace(
        template.job, ranks=ranks, run_time=run_time or 2 * longest + 1, job_id=job_id, start=job_id
    )
    empty = {
        name: getattr(template, name).where(slice(0)) for name in ("mpiio", "stdio", "h5f", "h5d")
    }
    made = {
        "job": job,
        "posix": records("posix", rows),
        "names": {row["file"]: f"/scratch/f{row['file']}" for row in rows} | (names or {}),
        "mounts": (("/scratch", "lustre"),),
        "layouts": {
            file: Layout((Component(MIB, len(own), 0, -1, "", tuple(own)),), tuple(own))
            for file, own in (osts or {}).items()
        },
        "heatmaps": {},
    }
    return recording_of(replace(template, **empty | made | fields))


def assert_accounted(job):
    """Of a job in the JSON of `diagnose`: no second of its I/O is missing or counted twice."""
    faults = [found for found in job["findings"] if found["seconds_lost"]]
    parts = [job[f"{name}_seconds"] for name in ("streaming", "minor", "unexplained")]
    parts += [found["seconds_explained"] for found in faults]
    for shares in (parts, [layer["seconds"] for layer in job["layers"]]):
        assert min(shares, default=0) >= 0 and np.isclose(sum(shares), job["io_seconds"]), job
    for found in faults:
        assert 0 <= found["least_seconds"] <= found["seconds_lost"] <= found["most_seconds"]
        assert found["most_seconds"] <= job["io_seconds"] and found["remedy"]
