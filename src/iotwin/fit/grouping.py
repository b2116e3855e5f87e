"""Shortens a twin's tables with groups: stretches that repeat, as they are or rising evenly."""

from collections.abc import Iterator
from functools import lru_cache
from heapq import heappop, heappush

import numpy as np
from numpy.typing import NDArray

from iotwin.recording.calls import Ints
from iotwin.workload.builder import Builder
from iotwin.workload.tables import parse_table_text, wrapped

# Entries. A shorter table is plainer as it is, and a longer one would take long to search.
_FEWEST, _MOST = 24, 200_000
_LONGEST_GROUP = 512
_LEAST_SAVED = 4
_DEEPEST = 8


def group_tables(builder: Builder) -> None:
    builder.tables |= {n: in_groups(t) for n, t in builder.tables.items() if isinstance(t, str)}


@lru_cache(maxsize=4096)  # Each way to fold is written on trial, and the best one again.
def in_groups(text: str) -> str:
    if not _FEWEST <= len(text.split()) <= _MOST or not set(text) <= set("0123456789*- \n"):
        return text
    runs = parse_table_text(text)[""]
    return min(text, wrapped(_spelt(np.array(runs.values), np.array(runs.repeats))), key=len)


def _spelt(values: Ints, repeats: Ints, depth: int = 0) -> Iterator[str]:
    groups = _groups(values, repeats) if depth < _DEEPEST else []
    if not groups:
        runs = zip(values.tolist(), repeats.tolist(), strict=True)
        yield from (f"{value}*{count}" if count > 1 else str(value) for value, count in runs)
        return
    at = 0
    for first, length, times in groups:
        yield from _spelt(values[at:first], repeats[at:first], depth + 1)
        own, at = slice(first, first + length), first + length * times
        rises = values[own.stop : own.stop + length] - values[own]
        if np.ptp(rises):
            rise = f"+({' '.join(_spelt(rises, repeats[own], depth + 1))})"
        else:
            rise = f"{rises[0]:+}" if rises[0] else ""
        yield f"({' '.join(_spelt(values[own], repeats[own], depth + 1))})*{times}{rise}"
    yield from _spelt(values[at:], repeats[at:], depth + 1)


def _groups(values: Ints, repeats: Ints) -> list[tuple[int, int, int]]:
    """Those that save most: the first entry, the length and the repetitions of each."""
    found: list[tuple[int, int, int, int, int]] = []

    def offer(stretches: Ints, length: int, written: int) -> None:
        saved = (stretches[:, 1] - stretches[:, 0]) // length * length - written
        for at in np.flatnonzero(saved >= max(_LEAST_SAVED, length)).tolist():
            first, end = stretches[at].tolist()
            heappush(found, (-int(saved[at]), length, written, first, end))

    for length in range(1, min(len(values) // 2, _LONGEST_GROUP) + 1):
        rises, fit = values[length:] - values[:-length], repeats[length:] == repeats[:-length]
        # Either all entries rise alike, or each keeps its own rise, which must be written too.
        for lag, written in ((1, length), (length, 2 * length)):
            goes_on = fit[lag:] & fit[:-lag] & (rises[lag:] == rises[:-lag])
            # Most lengths fit nowhere, which a search for enough marks in a row shows fastest.
            if b"\1" * (max(_LEAST_SAVED, length) + written - lag - length) in goes_on.tobytes():
                offer(_stretches(goes_on) + np.array([0, lag + length]), length, written)
    free, groups = np.ones(len(values), bool), []
    while found:
        _, length, written, first, end = heappop(found)
        if free[first:end].all():
            groups.append((first, length, times := (end - first) // length))
            free[first : first + length * times] = False
        else:
            offer(first + _stretches(free[first:end]), length, written)
    return sorted(groups)


def _stretches(marks: NDArray[np.bool_]) -> Ints:
    return np.flatnonzero(np.diff(marks, prepend=False, append=False)).reshape(-1, 2)
