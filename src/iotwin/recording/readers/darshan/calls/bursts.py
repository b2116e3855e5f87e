"""When the calls of a record happened, given no trace: by the heat map, else the timestamps."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from iotwin.recording.calls import Ints
from iotwin.recording.readers.darshan.calls.operations import DIRECTIONS
from iotwin.recording.readers.darshan.calls.usage import Window
from iotwin.recording.readers.darshan.log import Log
from iotwin.recording.spans import Floats, stretches
from iotwin.recording.usage import Direction

MOST_BURSTS = 256  # Of one record in one direction.

Burst = tuple[Window, float]
"""A window, and its weight among the record's bursts."""


@dataclass(frozen=True)
class _Activity:
    """The runs of busy bins in one heat map and direction."""

    width: float
    begins: Floats
    ends: Floats
    centres: Floats
    unclaimed: Floats  # Bytes, less those of records that lie within one run.
    rows: dict[int, int]
    is_active: NDArray[np.bool_]  # By row and run.

    def overlapping(self, begin: float, end: float) -> Ints:
        return np.flatnonzero((self.ends > begin) & (self.begins <= end))


class Heat:
    def __init__(self, log: Log) -> None:
        self.activity: dict[tuple[str, Direction], _Activity] = {}
        for layer, records in (("posix", log.posix), ("mpiio", log.mpiio), ("stdio", log.stdio)):
            for direction in DIRECTIONS if layer in log.heatmaps else ():
                heatmap, way = log.heatmaps[layer], direction.upper()
                grid = np.maximum(heatmap.written if direction == "write" else heatmap.read, 0)
                by_bin = grid.sum(axis=0, dtype=np.float64)
                edges = np.flatnonzero(np.diff(by_bin > 0, prepend=False, append=False))
                if not len(edges):
                    continue
                firsts, width = edges[::2], heatmap.bin_width
                volumes = np.add.reduceat(by_bin, firsts)
                moments = np.add.reduceat(by_bin * (np.arange(len(by_bin)) + 0.5), firsts)
                run_of = [
                    np.searchsorted(firsts * width, records[f"F_{way}_{side}"], "right") - 1
                    for side in ("START_TIMESTAMP", "END_TIMESTAMP")
                ]
                within = (run_of[0] == run_of[1]) & (run_of[0] >= 0)
                claimed = np.zeros(len(firsts), np.int64)
                np.add.at(claimed, run_of[0][within], records.bytes(way)[within])
                self.activity[layer, direction] = _Activity(
                    width=width,
                    begins=firsts * width,
                    ends=edges[1::2] * width,
                    centres=moments / volumes * width,
                    unclaimed=np.maximum(volumes - claimed, 0),
                    rows={rank: row for row, rank in enumerate(heatmap.ranks.tolist())},
                    is_active=np.add.reduceat(grid, firsts, axis=1) > 0,
                )

    def bursts(
        self, layer: str, direction: Direction, rank: int | None, window: Window, limit: int
    ) -> list[Burst]:
        """Empty unless the heat map shows a pause within the window."""
        activity = self.activity.get((layer, direction))
        if activity is None:
            return []
        runs = activity.overlapping(window.begin, window.end)
        if rank is not None and rank in activity.rows:
            runs = runs[activity.is_active[activity.rows[rank], runs]]
        weights = activity.unclaimed[runs]
        keep = weights > 1e-4 * weights.sum()  # Darshan's rounding leaves a few bytes in a bin.
        keep[np.argsort(-weights, kind="stable")[limit:]] = False
        runs, weights = runs[keep], weights[keep]
        if len(runs) < 2:
            return []
        bursts = []
        for run, weight in zip(runs.tolist(), (weights / weights.sum()).tolist(), strict=True):
            first, last = float(activity.begins[run]), float(activity.ends[run])
            busy = window.busy * weight
            # Two bins may be one short burst across their border; the bins between are certain.
            length = last - first - activity.width if last - first > 2.5 * activity.width else 0
            length = max(length, busy)
            begin = max(first, min(float(activity.centres[run]) - length / 2, last - length))
            if first <= window.begin:
                begin = window.begin
            elif last > window.end:
                begin = max(first, window.end - length)
            bursts.append((Window(begin, begin + length, busy), weight))
        return bursts


def at_times(window: Window, begins: list[float]) -> list[Burst]:
    busy = window.busy / len(begins)
    return [(Window(begin, begin + busy, busy), 1.0) for begin in begins]


def evenly(window: Window, count: int) -> list[Burst]:
    """Equal bursts at equal distances, from the window's beginning to its end."""
    period = max((window.end - window.begin - window.busy / count) / (count - 1), 0)
    return at_times(window, [window.begin + period * n for n in range(count)])


def is_sparse(window: Window, quiet: float) -> bool:
    return window.end - window.begin - window.busy > max(quiet, window.busy)


class Anchors:
    """The bursts of files that were used briefly. A log file's calls are taken to go with them."""

    def __init__(self, windows: list[tuple[Window, int]], quiet: float) -> None:
        brief = [(w.begin, w.end, volume) for w, volume in windows if not is_sparse(w, quiet)]
        begins, ends, volumes = np.array(brief or [(0.0, 0.0, 0)], dtype=np.float64).T
        self.quiet = quiet
        self.begins, self.ends = stretches(begins, ends, quiet)
        self.volumes = np.bincount(np.searchsorted(self.begins, begins, "right") - 1, volumes)

    def bursts(self, window: Window, volume: int, calls: int) -> list[Burst]:
        """Empty unless larger bursts lie within the window."""
        inside = np.flatnonzero(
            (self.begins > window.begin + self.quiet) & (self.ends < window.end - self.quiet)
        )
        if calls < 2 or self.volumes[inside].sum() < max(volume, 1):
            return []
        chosen = np.linspace(0, len(inside) - 1, min(len(inside), calls - 2, MOST_BURSTS - 2))
        between = self.ends[inside[np.rint(chosen).astype(int)]].tolist()
        last = window.end - window.busy / (len(between) + 2)
        return at_times(window, sorted([window.begin, *between, last]))
