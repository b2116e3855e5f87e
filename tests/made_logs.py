"""Logs made in memory, for cases that no recorded log shows."""

import struct
import zlib
from dataclasses import replace
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np

from iotwin.recording.files import Component, Layout
from iotwin.recording.readers.darshan import BINS, SHARED, read_log
from iotwin.recording.readers.darshan.container import MAGIC
from iotwin.recording.readers.darshan.modules import NEWEST
from iotwin.recording.readers.darshan.recording import recording_of
from iotwin.workload.totals import size_bin

DEMO_LOG = Path(str(files("iotwin") / "data" / "demo.darshan"))
MIB = 2**20
_HEADER_BYTES = 1328
_EPOCH = 1_700_000_000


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


def write_process_log(path, number, start, end, rows):
    """The file that Darshan writes for one process without MPI, with these POSIX records."""
    job = struct.pack("<7q1024x", 0, *_clock(start), *_clock(end), 1, number)
    names = (struct.pack("<Q", r["file"]) + b"/scratch/f%d\0" % r["file"] for r in rows)
    words = records("posix", rows).words.tobytes()
    parts = job + b"./program\nlustre\t/scratch\0", b"".join(names), words
    job, names, words = map(zlib.compress, parts)
    at = _HEADER_BYTES + len(job)
    regions = at, len(names), 0, 0, at + len(names), len(words)
    header = struct.pack("<8sq16x6Q992x2I248x", b"3.41", MAGIC, *regions, 0, NEWEST["POSIX"])
    path.write_bytes(header + job + names + words)


def write_process_logs(folder, count, at_once):
    """Of a parent and its children, each of which writes a file of its own for a second or so."""
    folder.mkdir()
    end = _EPOCH + 2 * -(-count // at_once) + 1
    write_process_log(folder / "parent.darshan", 1, _EPOCH, end, [posix(1, 0, 0.001, 100, 1)])
    for child in range(count):
        start = _EPOCH + 1 + child // at_once * 2 + child % at_once / at_once / 2
        times = {"F_OPEN_START_TIMESTAMP": 0.1, "F_WRITE_START_TIMESTAMP": 0.1}
        times |= {"F_WRITE_END_TIMESTAMP": 0.11, "F_CLOSE_END_TIMESTAMP": 0.11}
        row = posix(child + 2, 0, 0.01, 4096, 4 + child % 3, **times)
        write_process_log(folder / f"{child}.darshan", child + 2, start, start + 1, [row])
    return folder


def write_job_logs(folder, count):
    """Of a chain of jobs, each of which reads what the one before wrote."""
    folder.mkdir()
    for job in range(1, count + 1):
        rows = [posix(job, 0, 0.01, 4096, 4, "READ"), posix(job + 1, 0, 0.01, 4096, 4)]
        start = _EPOCH + 2 * job
        write_process_log(folder / f"{job}.darshan", job, start, start + 1, rows)
    return folder


def _clock(seconds):
    return int(seconds), int(seconds % 1 * 1e9)
