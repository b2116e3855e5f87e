"""The size, interval and bandwidth of a job's output bursts, as far as its log shows them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from iotwin.recording.model import Recording, Timed
from iotwin.recording.spans import Floats, quiet_of, stretches
from iotwin.recording.usage import Mask, Usage
from iotwin.support.errors import InputError
from iotwin.support.units import counted, format_bytes, format_seconds

# The smallest files, and then the smallest bursts, with this share of the bytes are only chatter.
_CHATTER = 0.02
# Computation is in the longest pauses that hold this share of all, and in any half as long.
_PAUSED = 0.8
# Writes that take less of a stretch of time leave room for bursts that cannot be seen.
_BUSY = 0.5
# Bursts or intervals that differ by this factor are no steady state.
_UNEVEN = 2


@dataclass(frozen=True)
class Output:
    """Each figure comes with the words for where it is from. Bursts may be unknown."""

    bytes_per_second: tuple[float, str]
    size: tuple[int, str] | None
    interval: tuple[float, str] | None
    is_synced: bool
    cautions: list[str]


class _Writes(NamedTuple):
    """Stretches of time with the bytes written in each, and how far their ends may be off."""

    source: str
    start: Floats
    end: Floats
    bytes: Floats
    blur: float = 0.0
    # Whether a pause would show inside a stretch.
    shows_pauses: bool = True


def read_output(recording: Recording) -> Output:
    top, path = recording.driven, recording.path
    if recording.missed.names("files"):
        raise InputError(
            "lacks some of the job's files, so it cannot tell how much was written or how fast",
            place=path,
            remedy=f"Give --size and --bandwidth in its place. {recording.missed.remedy}",
        )
    is_main = _without_chatter(np.bincount(top.file, top.write.bytes))[top.file]
    rows = top.where(is_main)
    # Opening and closing the output stalls the job too; reading it does not belong to a burst.
    share = 1 - top.read.seconds / np.maximum(top.seconds, 1e-12)
    seconds = float(recording.dealt_seconds.by_rank(is_main * share / recording.overlap).max())
    volume = float(rows.write.bytes.sum())
    if not volume or not rows.write.seconds.any():
        raise InputError("shows no timed writes to files, and so no output bursts", place=path)
    usage = recording.usage
    is_synced = bool(usage.syncs[np.isin(usage.file, rows.file) & (usage.layer != "stdio")].any())
    free = recording.job.run_time - float(recording.rank_seconds.max())
    views = _views(recording, rows)
    found = [bursts for one in views if (bursts := _bursts(one, seconds, free))]
    if not found:
        spent = format_seconds(seconds)
        words = f"the log's {format_bytes(volume)} over the {spent} that its slowest rank took"
        return Output((volume / seconds, words), None, None, is_synced, [])
    # A view that sees one burst may have merged those that a finer one tells apart.
    bursts = next((one for one in found if len(one.bytes) > 1), found[0])
    return _output(bursts, volume, seconds, is_synced)


def _without_chatter(volumes: Floats) -> Mask:
    """Like amounts are kept or dropped together, however many they are."""
    ordered = np.sort(volumes)
    main = ordered[np.cumsum(ordered) > _CHATTER * ordered.sum()]
    return volumes >= (main[0] / 10 if len(main) else np.inf)


def _views(recording: Recording, rows: Usage) -> Iterator[_Writes]:
    """The most exact first."""
    layers = set(rows.layer.tolist())
    timed = [recording.timed(layer, "write") for layer in layers]
    if not recording.missed.names("calls") and all(timed):
        calls = Timed._make(map(np.concatenate, zip(*filter(None, timed), strict=True)))
        own = np.isin(calls.file, rows.file)
        if calls.bytes[own].sum() >= (1 - _CHATTER) * rows.write.bytes.sum():
            yield _Writes("traced calls", calls.start[own], calls.end[own], 1.0 * calls.bytes[own])
    written = rows.where(rows.write.bytes > 0).write
    if (written.last >= written.first).all():
        source = "file timestamps"
        yield _Writes(source, written.first, written.last, 1.0 * written.bytes, shows_pauses=False)
    if layers <= recording.heatmaps.keys():
        maps = [recording.heatmaps[layer] for layer in layers]
        volumes = np.concatenate([one.written.sum(axis=0, dtype=float) for one in maps])
        starts = np.concatenate([np.arange(one.written.shape[1]) * one.bin_width for one in maps])
        width, busy = max(one.bin_width for one in maps), _without_chatter(volumes)
        if busy.any():
            yield _Writes("heat map", starts[busy], starts[busy] + width, volumes[busy], width)


def _bursts(writes: _Writes, busy_seconds: float, free_seconds: float) -> _Writes | None:
    """None if this view cannot tell bursts apart."""
    quiet = max(quiet_of(float(writes.end.max())), writes.blur / 2)
    start, end = stretches(writes.start, writes.end, quiet)
    if len(pauses := np.sort(start[1:] - end[:-1])[::-1]):
        usual = pauses[np.searchsorted(np.cumsum(pauses), _PAUSED * pauses.sum())]
        # One long pause, as before the first burst, must not swallow all the others.
        typical = min(usual, pauses[min(2, len(pauses) - 1)])
        start, end = stretches(start, end, max(typical / 4, quiet))
    volumes = np.bincount(np.searchsorted(start, writes.start, "right") - 1, writes.bytes)
    kept = _without_chatter(volumes)
    start, end, volumes = start[kept], end[kept], volumes[kept]
    is_busy = busy_seconds >= _BUSY * (end - start - 2 * writes.blur).sum()
    if len(start) == 1:
        # A run that fits into a few bins looks like one burst, whatever it did.
        is_clear = is_busy and busy_seconds >= writes.blur
    else:
        pauses = start[1:] - end[:-1]
        is_clear = is_busy or writes.shows_pauses
        # A pause that the ranks spent waiting in other calls is no computation.
        is_clear &= _BUSY * pauses.sum() <= free_seconds
        is_clear &= np.diff(start).mean() > busy_seconds / len(start)
        # A pause of under two bins can fall between empty ones, and merge two bursts.
        is_clear &= np.median(pauses) >= 1.5 * writes.blur
    return writes._replace(start=start, end=end, bytes=volumes) if is_clear else None


def _output(bursts: _Writes, volume: float, busy_seconds: float, is_synced: bool) -> Output:
    count, source = len(bursts.bytes), f"the log's {bursts.source}"
    # Calls leave out the time to open, sync and close; the slowest rank, its wait for a turn.
    spans = np.maximum(bursts.end - bursts.start - 2 * bursts.blur, 0)
    stall = max(busy_seconds / count, float(spans.mean()))
    size = volume / count
    found = f"the mean of {counted(count, 'burst')}" if count > 1 else "the only burst"
    output = Output(
        (size / stall, f"the log's {format_bytes(size)} in {format_seconds(stall)} for each burst"),
        (round(size), f"{found} in {source}"),
        None,
        is_synced,
        [],
    )
    periods = np.diff(bursts.start)
    for what, values, spell in (
        ("sizes", bursts.bytes, format_bytes),
        ("distances", periods, format_seconds),
    ):
        least, most = min(values.tolist(), default=0), max(values.tolist(), default=0)
        if most > _UNEVEN * least:
            output.cautions.append(
                f"The bursts' {what} range from {spell(least)} to {spell(most)}, "
                "but the model takes them to be alike."
            )
    if count == 1 or (compute := float(periods.mean()) - stall) <= 0:
        return output
    return replace(
        output, interval=(compute, f"the mean of {counted(count - 1, 'pause')} in {source}")
    )
