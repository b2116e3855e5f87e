"""A Darshan log as a Recording."""

from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from iotwin.recording.files import Files, Mount
from iotwin.recording.model import BYTE_LAYERS, Gap, Missed, Recording, Timed
from iotwin.recording.readers.darshan.hosts import count_nodes
from iotwin.recording.readers.darshan.log import LAYERS, STANDARD_STREAMS, Log
from iotwin.recording.readers.darshan.modules import OF_ARRAYS
from iotwin.recording.readers.darshan.reader import read_log
from iotwin.recording.readers.darshan.usage import read_usage
from iotwin.recording.usage import UNKNOWN, Direction

if TYPE_CHECKING:
    from iotwin.recording.calls import Calls

_UNREAD_MODULES = ("DFS", "DAOS")


def read(path: Path, single_calls: bool) -> Recording:
    return recording_of(read_log(path, traces=single_calls))


def recording_of(log: Log) -> Recording:
    log = replace(log, mounts=_mounts(log.mounts)).cleaned()
    files = _files(log)
    layers = tuple(layer for layer in BYTE_LAYERS if log.has_stdio or layer != "stdio")
    return Recording(
        path=log.path,
        source="log",
        job=log.job,
        # Darshan is often built without HDF5, so only records show that it was watched.
        layers=(*layers, "hdf5") if len(log.h5f) or len(log.h5d) else layers,
        missed=_missed(log),
        files=files,
        heatmaps=log.heatmaps,
        read_usage=partial(read_usage, log, files),
        read_calls=partial(_calls, log, files),
        timed=partial(_timed, log, files),
        count_nodes=partial(count_nodes, log),
    )


@lru_cache(maxsize=64)  # A node's table of mounts is larger than the rest of a small log.
def _mounts(listed: tuple[tuple[str, str], ...]) -> tuple[Mount, ...]:
    return tuple(map(Mount._make, listed))


def _calls(log: Log, files: Files) -> "Calls":
    # It imports the Workload's types, which would slow the diagnosis of a log.
    from iotwin.recording.readers.darshan.calls.table import read_calls

    return read_calls(log, files)


def _files(log: Log) -> Files:
    traced = np.array([one.file_id for own in log.traces.values() for one in own], np.uint64)
    ids = np.unique(np.concatenate([traced, *(records.file_ids for records in log.counted)]))
    listed = ids.tolist()
    return Files(
        ids=ids,
        names=[log.names.get(file, str(file)) for file in listed],
        is_stream=np.array([file in STANDARD_STREAMS for file in listed], bool),
        layouts=list(map(log.layouts.get, listed)),
        sizes=np.full(len(ids), UNKNOWN),
        mounts=_mounts(log.mounts),
    )


def _timed(log: Log, files: Files, layer: str, direction: Direction) -> Timed | None:
    if not (traces := log.traces.get(layer)):
        return None
    parts = [trace.reads if direction == "read" else trace.writes for trace in traces]
    segments, counts = np.concatenate(parts), list(map(len, parts))
    file = files.rows_of(np.array([trace.file_id for trace in traces], np.uint64))
    rank = np.clip([trace.rank for trace in traces], 0, log.job.ranks - 1)
    start, end, length = segments["start"], segments["end"], segments["length"]
    sound = (start >= 0) & (end >= start) & np.isfinite(end) & (length >= 0)
    columns = (np.repeat(file, counts), np.repeat(rank, counts), length, start, end)
    return Timed._make(column[sound] for column in columns)


def _missed(log: Log) -> Missed:
    return Missed(
        gaps=tuple(map(_gap, log.partial)),
        cause="Darshan ran out of room",
        remedy=f"Record again with 'MAX_RECORDS 100000 {','.join(log.partial)}' and 'MODMEM 256' "
        "in the file that DARSHAN_CONFIG_PATH names.",
        unread=tuple(module for module in _UNREAD_MODULES if module in log.modules),
        mended=log.notes,
    )


def _gap(module: str) -> Gap:
    if module.startswith("DXT_"):
        return Gap(module, module.removeprefix("DXT_").lower(), "calls")
    return Gap(module, LAYERS.get(module), "datasets" if module in OF_ARRAYS else "files")
