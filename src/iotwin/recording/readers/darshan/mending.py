"""Mends what Darshan's own runtime and tools are known to write wrongly, and says so."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from iotwin.recording.model import Heatmap
from iotwin.recording.readers.darshan.consistency import SMALLEST, check_consistency
from iotwin.recording.readers.darshan.counters import BINS, SHARED, Records
from iotwin.recording.readers.darshan.log import Log
from iotwin.recording.usage import Ints

# The runtime holds the size of an MPI-IO call in a signed number of 32 bits.
_WRAP = 2**32
_VOLUMES = {"READ": "BYTES_READ", "WRITE": "BYTES_WRITTEN"}
_OVERFLOWED = "Darshan's MPI-IO counters overflow at calls of 2 GiB. "
_FROM_POSIX = _OVERFLOWED + "Such bytes are taken from the POSIX layer, and their sizes evened out."
_AT_LEAST = _OVERFLOWED + "With no POSIX records to go by, such bytes are only an estimate."
_MERGED = (
    "Several records of one file and rank are added up, as darshan-merge leaves them. Their "
    "processes count as one rank, each with times from its own start. Their own logs say more."
)
_ENDLESS = "The log has no end time, as when a job is killed, so it ends with its last call."


def mended(log: Log) -> Log:
    """Or an InputError, if it still says impossible things."""
    check_consistency(log := _without_overflow(log))
    return _with_end(_merged(log))


def _without_overflow(log: Log) -> Log:
    if not len(log.mpiio):
        return log
    mpiio, notes = replace(log.mpiio, words=log.mpiio.words.copy()), set()
    files, file_of = np.unique(mpiio.ids, return_inverse=True)
    posix = log.posix.where(np.isin(log.posix.ids, files))
    for way, volume in _VOLUMES.items():
        beneath = np.bincount(files.searchsorted(posix.ids), posix.bytes(way), len(files))
        is_short = beneath - np.bincount(file_of, mpiio[volume]) > 0.99 * _WRAP
        for file in np.union1d(np.flatnonzero(is_short), file_of[_negative_calls(mpiio, way) > 0]):
            above = mpiio.where(rows := file_of == file)
            if note := _unwrap(above, posix.where(posix.ids == files[file]), way):
                mpiio.words[rows] = above.words
                notes.add(note)
    if not notes:
        return log
    for at, trace in enumerate(traces := log.traces.get("mpiio", [])):
        traces[at] = trace = replace(trace, reads=trace.reads.copy(), writes=trace.writes.copy())
        for calls in (trace.reads, trace.writes):
            calls["length"] += _WRAP * (calls["length"] < 0)
    heatmaps = {layer: heat for layer, heat in log.heatmaps.items() if layer != "mpiio"}
    return replace(log, mpiio=mpiio, heatmaps=heatmaps, notes=(*log.notes, *sorted(notes)))


def _negative_calls(records: Records, way: str) -> Ints:
    """The fewest that explain each record's bytes. They are counted in the smallest bin."""
    histogram = records.histogram(way)
    lacking = histogram.astype(float) @ SMALLEST - records[_VOLUMES[way]]
    calls = np.maximum(np.ceil(lacking / (_WRAP / 2)), records[f"MAX_{way}_TIME_SIZE"] < -1)
    return np.where(calls <= histogram[:, 0], calls, 0).astype(np.int64)


def _hides_wraps(above: Records, below: Records, way: str, missing: int) -> bool:
    """Whether just so many times 4 GiB moved during the calls, with no other cause in sight."""
    if abs(missing - round(missing / _WRAP) * _WRAP) > 2**20 or not above.calls(way).any():
        return False
    if below.histogram(way)[:, -1].any():
        return bool(below[end := f"F_{way}_END_TIMESTAMP"].max() <= above[end].max())
    has_no_holes = not above["VIEWS"].any() or (
        way == "WRITE" and below.bytes("READ").sum() <= above.bytes("READ").sum() + 2**20
    )
    return bool(above[f"COLL_{way}S"].any() and (has_no_holes or not above.bytes(way).any()))


def _unwrap(above: Records, below: Records, way: str) -> str:
    """Changes the MPI-IO records of one file, and returns what it did."""
    volumes, wraps = above[_VOLUMES[way]], _negative_calls(above, way)
    missing = int(below.bytes(way).sum()) - int(volumes.sum())
    if not wraps.any() and not _hides_wraps(above, below, way, missing):
        return ""
    is_direct = np.array_equal(above.ranks, below.ranks) and not above[f"COLL_{way}S"].any()
    is_seen = missing >= int(wraps.sum()) * _WRAP // 2
    added = wraps * _WRAP
    if is_seen:
        weights = (wraps > 0 if wraps.any() else 1) * above.calls(way)
        if is_direct:
            weights = (below.bytes(way) - volumes) // 2**30 * (above.calls(way) > 0)
        weights = weights.clip(0) if weights.max() > 0 else above.calls(way)
        wraps += _dealt(max(round(missing / _WRAP) - int(wraps.sum()), 0), weights, wraps)
        # Of a datatype of 2 GiB or more, the recorded size bears no relation to the true one.
        is_near = abs(missing - int(wraps.sum()) * _WRAP) < missing / 100
        added = wraps * _WRAP if is_near else _dealt(missing, wraps, 0 * wraps)
    volumes += added
    largest = above[f"SIZE_{way}_AGG_{BINS[-1]}"]
    for name in (BINS[0], *BINS[:0:-1]):
        moved = np.minimum(column := above[f"SIZE_{way}_AGG_{name}"], wraps)
        column -= moved
        largest += moved
        wraps -= moved
    for name in (name for name in above.columns if name.endswith(("_RANK", "_RANK_BYTES"))):
        above[name][:] = below[name] if is_direct else -1
    return _FROM_POSIX if is_seen else _AT_LEAST


def _dealt(amount: int, weights: Ints, held: Ints) -> Ints:
    """Whole parts, which bring what each holds near the proportions of the weights."""
    owed = (weights / weights.sum() * (amount + held.sum()) - held).clip(0)
    ends = np.rint(np.cumsum(owed) / (owed.sum() or 1) * amount)
    return np.asarray(np.diff(ends, prepend=0), np.int64)


def _merged(log: Log) -> Log:
    """darshan-merge keeps the ranks of its inputs, which are all 0 for programs without MPI."""
    changed: dict[str, Any] = {}
    for name in ("posix", "mpiio", "stdio", "h5f", "h5d"):
        records: Records = getattr(log, name)
        if len(records) < 2:
            continue
        is_summed = np.isin(records.ids, records.ids[records.ranks == SHARED])
        ranks = np.where(is_summed, SHARED, records.ranks)
        order = np.lexsort([-records.total(*_VOLUMES.values()), ranks, records.ids])
        is_first = np.append(True, np.diff([records.words[order, 0], ranks[order]]).any(axis=0))
        if not is_first.all():
            changed[name] = _added(records.where(order), np.flatnonzero(is_first))
            changed[name].ranks[:] = ranks[order][is_first]
    if not changed:
        return log
    heatmaps = {}
    for layer, heat in log.heatmaps.items():
        ranks, rows = np.unique(heat.ranks, return_inverse=True)
        grids = np.zeros((2, len(ranks), heat.read.shape[1]), np.int64)
        np.add.at(grids[0], rows, heat.read)
        np.add.at(grids[1], rows, heat.written)
        heatmaps[layer] = Heatmap(heat.bin_width, ranks, *grids)
    return replace(log, heatmaps=heatmaps, notes=(*log.notes, _MERGED), **changed)


def _added(records: Records, firsts: Ints) -> Records:
    """What cannot be added up, such as the commonest sizes, is that of each group's first."""
    added = records.where(firsts)
    group = np.repeat(np.arange(len(firsts)), np.diff(firsts, append=len(records)))
    for name in records.columns:
        column = records.known(name)
        if name.endswith("START_TIMESTAMP"):
            earliest = np.fmin.reduceat(np.where(column > 0, column, np.nan), firsts)
            added[name][:] = np.nan_to_num(earliest)
        elif "MAX_" in name or name.endswith("END_TIMESTAMP"):
            added[name][:] = np.maximum.reduceat(column, firsts)
        elif slot := re.fullmatch(r"(ACCESS|STRIDE)(\d)_COUNT", name):
            kind, value = slot[1], added[f"{slot[1]}{slot[2]}_{slot[1]}"][group]
            counts = [
                records.known(f"{kind}{n}_COUNT") * (records[f"{kind}{n}_{kind}"] == value)
                for n in "1234"
            ]
            added[name][:] = np.add.reduceat(np.sum(counts, axis=0), firsts)
        elif not re.search("^(ACCESS|STRIDE|DATA|CHUNK|USE_)|RANK|MODE|ALIGNMENT|_FROM", name):
            added[name][:] = np.add.reduceat(column, firsts)
    return added


def _with_end(log: Log) -> Log:
    if log.job.end >= int(log.job.start):
        return log
    ends = [one.known(name) for one in log.counted for name in one.columns if "TIMESTAMP" in name]
    # Some runtimes wrote garbage, and no job runs for a year.
    last = float(max(column[column < 3e7].max(initial=0) for column in ends))
    job = replace(log.job, end=log.job.start + last, run_time=last)
    return replace(log, job=job, notes=(*log.notes, _ENDLESS))
