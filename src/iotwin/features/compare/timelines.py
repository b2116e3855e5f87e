"""When each rank of the two sides read and wrote, on one time axis."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from iotwin.features.compare.profile import Profile, Spans
from iotwin.page.blocks import READ_COLOUR, WRITE_COLOUR, Chart
from iotwin.page.words import short_path
from iotwin.recording.model import Recording
from iotwin.recording.usage import DIRECTIONS, Floats
from iotwin.support.bins import spread_over_bins

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BANDS, _BINS = 32, 600
_COLOURS = {"read": READ_COLOUR, "write": WRITE_COLOUR}
_PALEST = 0.3


def recorded_spans(recordings: Sequence[Recording]) -> Iterator[Spans]:
    """By the heat map of each layer that has one, else from a file's first call to its last."""
    origin, first_rank = min(one.job.start for one in recordings), 0
    for one in recordings:
        delay = one.job.start - origin
        for layer in np.unique(one.driven.layer).tolist():
            usage, heatmap = one.driven.at(layer), one.heatmaps.get(layer)
            for way in (way for way in DIRECTIONS if usage[way].bytes.any()):
                if heatmap is None:
                    moves = usage[way]
                    ranks, begin, end = (usage.rank, usage.members), moves.first, moves.last
                    volume = moves.bytes
                else:
                    grid = heatmap.read if way == "read" else heatmap.written
                    row, column = np.nonzero(grid > 0)
                    ranks, volume = (heatmap.ranks[row], np.ones_like(row)), grid[row, column]
                    begin = column.astype(np.float64) * heatmap.bin_width
                    end = begin + heatmap.bin_width
                yield Spans(
                    way, ranks[0] + first_rank, ranks[1], begin + delay, end + delay, volume
                )
        first_rank += one.job.ranks


def timeline_charts(a: Profile, b: Profile, titles: Sequence[str]) -> list[Chart]:
    """Empty if neither side has times."""
    sides = [(title, side) for title, side in zip(titles, (a, b), strict=True) if side.spans]
    if not sides:
        return []
    sides.sort(key=lambda pair: pair[1].source == "results")  # The original goes on top.
    seconds = max(1e-6, *(side.run_seconds or 0 for _, side in sides))

    def draw(figure: "Figure") -> None:
        from matplotlib.patches import Patch

        panels = figure.subplots(len(sides), sharex=True, squeeze=False)[:, 0]
        for axes, (title, side) in zip(panels, sides, strict=True):
            extent = (0, seconds, side.ranks - 0.5, -0.5)
            axes.imshow(_pixels(side, seconds), extent=extent, aspect="auto", interpolation="none")
            axes.axvline(side.run_seconds or 0, color="black", linewidth=0.8, linestyle=":")
            axes.set(ylabel="Rank", xlim=(0, 1.01 * seconds))
            axes.set_title(f"{title}: {short_path(side.name)}", loc="left")
            axes.locator_params(axis="y", integer=True, min_n_ticks=1, nbins=4)
        panels[-1].set_xlabel("Seconds")
        patches = [Patch(color=colour, label=way) for way, colour in _COLOURS.items()]
        figure.legend(handles=patches, loc="outside upper right", ncols=2)

    caption = "In each panel darker is faster, and the dots mark the end."
    if "log" in (a.source, b.source):
        caption += " A log times I/O only to a bin of its heat map, or by file."
    if len(sides) == 1:
        caption += " A Workload has no times until it is run."
    return [Chart(caption, draw, 0.7 + 1.3 * len(sides))]


def _pixels(side: Profile, seconds: float) -> Floats:
    from matplotlib.colors import to_rgb

    bands = min(side.ranks, _BANDS)
    grids = {way: np.zeros((bands, _BINS)) for way in DIRECTIONS}
    for spans in side.spans() if side.spans else ():
        kept = (spans.bytes > 0) & (spans.end >= spans.begin)
        first, last = (
            (rank[kept] * bands // side.ranks).clip(0, bands - 1).astype(np.int64)
            for rank in (spans.rank, spans.rank + spans.members - 1)
        )
        widths = last + 1 - first
        span = np.repeat(np.arange(len(first)), widths)
        band = first[span] + np.arange(len(span)) - (np.cumsum(widths) - widths)[span]
        begin, end = (
            (t[kept] / seconds).clip(0, 1)[span] * _BINS for t in (spans.begin, spans.end)
        )
        volume = (spans.bytes[kept] / widths)[span]
        grids[spans.direction] += spread_over_bins(band, begin, end, volume, (bands, _BINS))
    total = grids["read"] + grids["write"]
    ink = sum(grids[way][..., None] * (1 - np.array(to_rgb(_COLOURS[way]))) for way in DIRECTIONS)
    shade = _PALEST + (1 - _PALEST) * np.sqrt(total / max(total.max(), 1))
    pixels: Floats = 1 - ink * (shade / np.where(total > 0, total, 1))[..., None]
    return pixels.clip(0, 1)
