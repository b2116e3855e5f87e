"""Turns a log's unpacked records into a Log."""

from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from iotwin.recording.files import Component, Layout
from iotwin.recording.model import Heatmap, Job
from iotwin.recording.readers.darshan.container import damaged
from iotwin.recording.readers.darshan.counters import Records
from iotwin.recording.readers.darshan.log import SEGMENT, Log, Trace
from iotwin.recording.readers.darshan.modules import COUNTERS, HEADS

# Hashes of "heatmap:POSIX" and so on, which outlive the anonymising of names.
_HEATMAP_IDS = {
    16592106915301738621: "posix",
    3668870418325792824: "mpiio",
    3989511027826779520: "stdio",
}


def decode(path: Path, version: str, reply: dict[str, Any]) -> Log:
    posix, mpiio, stdio, h5f, h5d, ncf, ncv = (_records(module, reply) for module in COUNTERS)
    return Log(
        path=path,
        version=version,
        job=_job(version, reply),
        names=reply["names"],
        mounts=tuple(reply["mounts"]),
        modules=tuple(reply["modules"]),
        partial=tuple(name for name, partial in reply["modules"].items() if partial),
        notes=tuple(reply.get("notes", ())),
        posix=posix,
        mpiio=mpiio,
        stdio=stdio,
        h5f=h5f,
        h5d=h5d,
        # darshan-parser prints old records too, with no time.
        ncf=ncf.where(ncf["F_META_TIME"] >= 0),
        ncv=ncv,
        layouts=_layouts(reply.get("LUSTRE", ())),
        heatmaps=_heatmaps(path, reply),
        traces={
            layer: [_trace(*record) for record in reply[module]]
            for layer, module in (("posix", "DXT_POSIX"), ("mpiio", "DXT_MPIIO"))
            if module in reply
        },
    )


def _job(version: str, reply: dict[str, Any]) -> Job:
    user_id, start, start_ns, end, end_ns, ranks, job_id = reply["job"]
    elapsed = end - start + ((end_ns - start_ns) / 1e9 if version == "3.41" else 1)
    pairs = (line.partition("=") for line in reply["metadata"].splitlines())
    return Job(
        ranks=ranks,
        start=start + start_ns / 1e9,
        end=end + end_ns / 1e9,
        run_time=max(float(elapsed), 0.0),
        job_id=job_id,
        user_id=user_id,
        command=reply["command"].strip(),
        metadata={key: value for key, _, value in pairs if key},
    )


def _records(module: str, reply: dict[str, Any]) -> Records:
    names, raw = reply["counter_names"][module], reply.get(module, b"")
    before = len(HEADS[module])
    words = np.frombuffer(raw, dtype=np.int64).reshape(-1, before + len(names))
    return Records(module, _columns(tuple(names), before), words)


@lru_cache(maxsize=32)  # Thousands of small logs share one.
def _columns(names: tuple[str, ...], before: int) -> dict[str, int]:
    return {name: at for at, name in enumerate(names, before)}


def _layouts(records: Any) -> dict[int, Layout]:
    layouts: dict[int, Layout] = {}
    for file_id, _, listed, targets in records:
        # Each rank repeats the layout; a progressive one grows, so the longest is the latest.
        if file_id in layouts and len(layouts[file_id].targets) >= len(targets):
            continue
        components, used = [], 0
        for size, count, _, _, start, end, _, pool in listed:
            own = targets[used : used + max(count, 0)]
            components.append(Component(size, count, start, end, pool, own))
            used += len(own)
        layouts[file_id] = Layout(tuple(components), targets)
    return layouts


def _heatmaps(path: Path, reply: dict[str, Any]) -> dict[str, Heatmap]:
    by_api = defaultdict(list)
    for api, *row in reply.get("HEATMAP", ()):
        name = _HEATMAP_IDS.get(api) or reply["names"].get(api, "").removeprefix("heatmap:").lower()
        by_api[name].append(row)
    heatmaps = {}
    for name, rows in by_api.items():
        ranks, widths, written, read = zip(*rows, strict=True)
        if not all(0 < width < 1e9 for width in widths):
            raise damaged(path, "its heat map has bins of an impossible width")
        heatmaps[name] = Heatmap(
            max(widths), np.array(ranks), _grid(read, widths), _grid(written, widths)
        )
    return heatmaps


def _grid(rows: tuple[bytes, ...], widths: tuple[float, ...]) -> Any:
    """Rows as one array. Some runtimes leave ranks with different numbers or widths of bins."""
    if len(set(widths)) == 1 and len(set(map(len, rows))) == 1:
        return np.frombuffer(b"".join(rows), dtype=np.int64).reshape(len(rows), len(rows[0]) // 8)
    widest = max(widths)
    grid = np.zeros((len(rows), max(map(len, rows)) // 8), dtype=np.int64)
    for target, row, width in zip(grid, rows, widths, strict=True):
        bins = np.frombuffer(row, dtype=np.int64)
        np.add.at(target, ((np.arange(len(bins)) + 0.5) * width / widest).astype(int), bins)
    return grid


def _trace(file_id: int, rank: int, host: str, writes: int, raw: bytes) -> Trace:
    segments = np.frombuffer(raw, dtype=SEGMENT)
    return Trace(file_id, rank, host, segments[:writes], segments[writes:])
