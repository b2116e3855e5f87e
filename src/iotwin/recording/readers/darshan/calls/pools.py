"""Finds the files on which a rank's threads worked side by side. Darshan records no thread."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import ceil

import numpy as np
from numpy.typing import NDArray

from iotwin.recording.calls import Ints
from iotwin.recording.readers.darshan.counters import SHARED, Records, horizon_of
from iotwin.recording.readers.darshan.log import Log, Trace
from iotwin.recording.spans import Floats, stretches

_MOST_WORKERS = 64
# Clocks are coarse, so calls may seem to overlap by this much.
_SLACK_SECONDS, _SLACK_SHARE = 1e-5, 0.05
# Of a rank's inputs or of its outputs, so many must have been opened as a pool does.
_FEWEST_ROLLING, _ROLLING_SHARE = 4, 0.1
# A file that stays open for this many times as long as most is no task of a pool.
_LASTING = 20


@dataclass
class Pool:
    """The most threads that any rank had at work, and for each of their files, how many shared
    one opening of it."""

    workers: int = 1
    files: dict[int, int] = field(default_factory=dict)

    def add(self, ids: NDArray[np.uint64], workers: int, sharing: int = 1) -> None:
        if workers > 1 and len(ids):
            self.workers = min(max(self.workers, workers), _MOST_WORKERS)
            for file in ids.tolist():
                self.files[file] = min(max(self.files.get(file, 1), sharing), _MOST_WORKERS)


def pool_of(log: Log) -> Pool:
    pool, posix = Pool(), log.driven()["posix"]
    posix = posix.where(posix.total("READS", "WRITES") > 0)
    seconds = posix.total("F_READ_TIME", "F_WRITE_TIME")
    seconds = seconds / np.where(posix.ranks == SHARED, log.job.ranks, 1)
    begins, ends = posix["F_OPEN_START_TIMESTAMP"], posix["F_CLOSE_END_TIMESTAMP"]
    # A sync counts as write time, but only a close after it moves the end.
    last = np.maximum(posix["F_READ_END_TIMESTAMP"], posix["F_WRITE_END_TIMESTAMP"])
    is_timed = (begins > 0) & (ends > begins) & (ends >= last)
    for row in np.flatnonzero(is_timed & _is_overfull(seconds, ends - begins)):
        workers = ceil(seconds[row] / (ends[row] - begins[row]))
        pool.add(posix.ids[[row]], workers, workers)
    for rows in _groups(posix.ranks, np.flatnonzero(is_timed)):
        firsts, lasts = stretches(begins[rows], ends[rows], 0)
        stretch = np.searchsorted(firsts, begins[rows], "right") - 1
        spent, spans = np.bincount(stretch, seconds[rows]), lasts - firsts
        for at in np.flatnonzero(_is_overfull(spent, spans)):
            pool.add(posix.ids[rows[stretch == at]], ceil(spent[at] / spans[at]))
        if (log.job.ranks == 1 or posix.ranks[rows[0]] != SHARED) and len(rows) > _FEWEST_ROLLING:
            _add_rolling(pool, posix.where(rows))
    own = set(posix.ids.tolist()).difference(log.mpiio.ids.tolist())
    traces = [trace for trace in log.traces.get("posix", ()) if trace.file_id in own]
    ranks = np.array([trace.rank for trace in traces])
    for rows in _groups(ranks, np.arange(len(traces)), 1):
        _add_traced(pool, [traces[row] for row in rows], horizon_of(log.job))
    return pool


def _groups(keys: Ints, rows: Ints, fewest: int = 2) -> Iterator[Ints]:
    rows = rows[np.argsort(keys[rows], kind="stable")]
    groups = np.split(rows, np.flatnonzero(np.diff(keys[rows])) + 1)
    return (group for group in groups if len(group) >= fewest)


def _is_overfull(seconds: Floats, spans: Floats) -> NDArray[np.bool_]:
    return seconds > (1 + _SLACK_SHARE) * spans + 100 * _SLACK_SECONDS


def _depths(begins: Floats, ends: Floats) -> Ints:
    """How many of the intervals last as each begins."""
    begun = np.searchsorted(np.sort(begins), begins, "right")
    return begun - np.searchsorted(np.sort(ends), begins, "right")


def _add_rolling(pool: Pool, records: Records) -> None:
    """One thread opens files and closes them in batches, or one ahead. In a pool, each close is
    followed by an open while the other threads' files stay open."""
    opened, closed = (records[f"F_{call}_START_TIMESTAMP"] for call in ("OPEN", "CLOSE"))
    is_task = (closed > opened) & (closed - opened <= _LASTING * np.median(closed - opened))
    is_output = records["WRITES"] > 0
    for rows in map(np.flatnonzero, (is_task & is_output, is_task & ~is_output)):
        if len(rows) <= _FEWEST_ROLLING:
            continue
        rows = rows[np.lexsort((closed[rows], opened[rows]))]
        begins, ends = opened[rows], closed[rows]
        depths = _depths(begins, ends)
        # The files that outlast the one before, though an earlier one has been closed meanwhile.
        rolling = (depths[1:] > 1) & (depths[1:] <= depths[:-1])
        rolling &= ends[1:] > np.maximum.accumulate(ends)[:-1]
        if depths.max() > 2 and rolling.sum() >= max(_FEWEST_ROLLING, _ROLLING_SHARE * len(rows)):
            pool.add(records.ids[rows], int(depths.max()))


def _add_traced(pool: Pool, traces: list[Trace], horizon: float) -> None:
    """Calls of one rank that overlap."""

    def depths(*parts: NDArray[np.void]) -> Ints:
        calls = np.concatenate(parts)
        begins, ends = (np.nan_to_num(calls[side]).clip(0, horizon) for side in ("start", "end"))
        return _depths(begins, np.maximum(ends - _SLACK_SECONDS, begins))

    def workers(own: Ints) -> int:
        return int(own.max()) if np.count_nonzero(own > 1) > _SLACK_SHARE * len(own) else 1

    together = depths(*(part for trace in traces for part in (trace.reads, trace.writes)))
    if together.max(initial=0) < 2:
        return
    ends = np.cumsum([len(trace.reads) + len(trace.writes) for trace in traces])
    for trace, own in zip(traces, np.split(together, ends[:-1]), strict=True):
        sharing = workers(depths(trace.reads, trace.writes))
        pool.add(np.array([trace.file_id], np.uint64), max(workers(own), sharing), sharing)
