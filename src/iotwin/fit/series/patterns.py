"""Finds series of dumps and appended files among written files, by ranks, times and sizes."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from iotwin.fit.series.written_files import WrittenFile
from iotwin.recording.model import Recording
from iotwin.recording.usage import UNKNOWN, Floats, Ints

# Pauses shorter than this are taken as part of a dump.
_LEAST_GAP = 0.05


@dataclass(frozen=True)
class Span:
    start: float
    end: float
    size: float


@dataclass(frozen=True)
class Dump:
    """Files that are written side by side, by different ranks."""

    files: list[WrittenFile]

    @property
    def span(self) -> Span:
        start, end = min(f.opened for f in self.files), max(f.closed for f in self.files)
        return Span(start, end, sum(f.size for f in self.files))


def appended_files(files: Sequence[WrittenFile]) -> list[WrittenFile]:
    """Those that are written over long pauses, or while their ranks' other files come and go."""
    by_opening = sorted(files, key=lambda file: file.opened)
    openings = [file.opened for file in by_opening]

    def is_appended(file: WrittenFile) -> bool:
        length = file.last_write - file.first_write
        first, stop = (bisect_left(openings, t) for t in (file.first_write, file.last_write))
        outlived = (
            other
            for other in map(by_opening.__getitem__, range(first, stop))
            if other.closed < file.last_write and _share_a_rank(file, other)
        )
        # Between turns, a file's time goes to HDF5 and to waiting, which no byte layer sees.
        slack = 20 if not file.parallel and (file.writers is None or len(file.writers) > 1) else 4
        pauses = length > slack * (file.busy + 2 * _LEAST_GAP)
        return pauses or (file.parallel and file.flushes > 2) or next(outlived, None) is not None

    return [file for file in files if is_appended(file)]


def _share_a_rank(one: WrittenFile, other: WrittenFile) -> bool:
    return one.writers is None or other.writers is None or not one.writers.isdisjoint(other.writers)


def group_dumps(files: Sequence[WrittenFile]) -> list[Dump]:
    """A file joins the earliest dump that lacks its ranks and was not long over when it opened."""
    dumps: list[Dump] = []
    limits: list[float] = []
    following: dict[int, int] = defaultdict(int)
    floor = 0
    for file in files:
        ranks = file.writers
        number = len(dumps) if ranks is None else max(floor, *(following[rank] for rank in ranks))
        while number < len(dumps) and file.opened > limits[number]:
            number += 1
        if number == len(dumps):
            dumps.append(Dump([]))
            limits.append(0)
        dumps[number].files.append(file)
        limits[number] = max(limits[number], 2 * file.closed - file.opened + 10 * _LEAST_GAP)
        if ranks is None:
            floor = number + 1
        following |= dict.fromkeys(ranks or (), number + 1)
    return dumps


def group_series(dumps: Sequence[Dump], ranks: int) -> list[list[Dump]]:
    """Dumps of one shape, with large and small ones apart where they alternate; largest first."""
    shapes = defaultdict(list)
    for dump in dumps:
        writers = sum(file.count_writers(ranks) for file in dump.files)
        shapes[len(dump.files), writers, dump.files[0].parallel].append(dump)
    series = [part for alike in shapes.values() for part in _split_by_size(alike)]
    return sorted(series, key=lambda one: -max(dump.span.size for dump in one))


def _split_by_size(dumps: list[Dump]) -> list[list[Dump]]:
    sizes = [dump.span.size for dump in dumps]
    ratio, limit = max(((b / a, a) for a, b in pairwise(sorted(sizes))), default=(1, 0))
    is_small = [size <= limit for size in sizes]
    if ratio < 1.5 or sum(a != b for a, b in pairwise(is_small)) < 3:
        return [dumps]
    return [[d for d, small in zip(dumps, is_small, strict=True) if small == s] for s in (0, 1)]


def traced_writes(recording: Recording, files: Sequence[WrittenFile]) -> tuple[list[Span], str]:
    """The writes to these files, singly or by dataset, if either way shows nearly all bytes."""
    rows = [file.row for file in files]
    written = sum(file.bytes_written for file in files)
    for timed in filter(None, (recording.timed(layer, "write") for layer in ("mpiio", "posix"))):
        own = np.isin(timed.file, rows)
        if timed.bytes[own].sum() >= 0.9 * written:
            return _spans(timed.start[own], timed.end[own], timed.bytes[own]), "DXT"
    usage = recording.usage
    own = np.isin(usage.file, rows) & (usage.dataset != UNKNOWN) & (usage.write.bytes > 0)
    writes = usage.where(own).write
    if writes.bytes.sum() >= 0.5 * written and "datasets" not in recording.missed.at("hdf5"):
        spans = _spans(np.nan_to_num(writes.first), np.nan_to_num(writes.last), writes.bytes)
        # A dataset that grows with each state has only its first and last moments on record.
        if len(bursts(spans, None)) > 1:
            return spans, "the H5D module"
    return [], ""


def _spans(starts: Floats, ends: Floats, sizes: Ints) -> list[Span]:
    return list(map(Span, starts.tolist(), ends.tolist(), sizes.tolist()))


def bursts(writes: Sequence[Span], count: int | None) -> list[Span]:
    """Cut at the longest pauses into `count` bursts; without it, at every clear pause."""
    writes = sorted(writes, key=lambda write: write.start)
    ends = np.maximum.accumulate([write.end for write in writes])
    pauses = np.array([write.start for write in writes[1:]]) - ends[:-1]
    cuts = np.flatnonzero(pauses > max(_LEAST_GAP, 0.02 * pauses.max(initial=0)))
    if count is not None:
        cuts = np.sort(np.argsort(-pauses, kind="stable")[: count - 1])
        cuts = cuts[pauses[cuts] > 0]
    bounds = pairwise([0, *(cuts + 1).tolist(), len(writes)])
    return [
        Span(writes[a].start, float(ends[b - 1]), sum(write.size for write in writes[a:b]))
        for a, b in bounds
    ]


def heated_bins(
    recording: Recording, layer: str, within: Span, others: Sequence[Span]
) -> list[Span]:
    """The heat map's bins with writes, apart from those that other dumps touch."""
    if layer not in recording.heatmaps:
        return []
    heatmap = recording.heatmaps[layer]
    written, width = heatmap.written.sum(axis=0), heatmap.bin_width
    spans = (
        Span(max(n * width, within.start), min((n + 1) * width, within.end), float(written[n]))
        for n in np.flatnonzero(written > within.size / 10_000).tolist()
    )
    return [
        span
        for span in spans
        if span.start <= span.end
        and not any(other.start <= span.end and span.start <= other.end for other in others)
    ]
