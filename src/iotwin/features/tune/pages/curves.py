"""Bandwidth against stripe count and against nodes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from iotwin.features.tune.advice import Advice, usable_points
from iotwin.features.tune.measurements import Point, Series
from iotwin.features.tune.model import Trend, estimate_of
from iotwin.features.tune.pages.words import place_text
from iotwin.features.tune.rules import volume_key
from iotwin.page.axes import byte_unit, plain_log_labels
from iotwin.page.blocks import PALETTE, Chart
from iotwin.running.results.ratios import Estimate
from iotwin.support.grouping import grouped
from iotwin.support.units import counted, format_bytes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_AXES = {"stripe_count": "Stripe count", "nodes": "Nodes", "ranks_per_node": "Ranks per node"}
_NOUNS = {"stripe_count": "stripe", "nodes": "node", "ranks_per_node": "rank"}


def _frame(axes: "Axes", coordinate: str, ticks: Sequence[int], unit: str) -> None:
    axes.set_xscale("log")
    plain_log_labels(axes.xaxis)
    axes.set(xlabel=_AXES[coordinate], ylabel=f"{unit}/s", xticks=ticks[:: -(-len(ticks) // 10)])
    axes.set_ylim(bottom=0)
    axes.grid(axis="y")


def _band(
    axes: "Axes", along: Sequence[int], speeds: Sequence[Estimate], scale: float, colour: str
) -> None:
    low, middle, high = np.array([(s.low, s.estimate, s.high) for s in speeds]).T / scale
    axes.fill_between(along, low, high, color=colour, alpha=0.15, linewidth=0)
    axes.plot(along, middle, color=colour, linewidth=1.2)


def _panel(axes: "Axes", series: Series, coordinate: str, trend: Trend | None) -> None:
    points = [point for point in series.points if getattr(point.place, coordinate)]
    scale, unit = byte_unit(max(point.mean for point in points))
    volume, fitted = volume_key(points), usable_points(series)
    others = [name for name in _AXES if name != coordinate and _values(series, name)[1:]]
    lines = grouped(points, lambda p: (*(getattr(p.place, name) for name in others), volume(p)))

    def label(point: Point) -> str:
        words = [counted(getattr(point.place, name), _NOUNS[name]) for name in others]
        sized = len({*map(volume, points)}) > 1
        return ", ".join(words + ([format_bytes(point.place.bytes)] if sized else []))

    for line, colour in zip(lines[:: -(-len(lines) // len(PALETTE))], PALETTE, strict=False):
        along = [getattr(point.place, coordinate) for point in line]
        has_band = trend is not None and coordinate == "stripe_count" and line[0] in fitted
        means = [point.mean / scale for point in line]
        axes.plot(
            along,
            means,
            "o" if has_band else "o-",
            ms=4,
            color=colour,
            label=label(line[0]) or None,
        )
        for x, point in zip(along, line, strict=True):
            axes.vlines(
                x, min(point.speeds) / scale, max(point.speeds) / scale, color=colour, alpha=0.4
            )
        if trend is not None and has_band:
            fine = sorted({*along, *map(round, np.geomspace(along[0], along[-1], 24))})
            draws = trend.draws([replace(line[0].place, stripe_count=count) for count in fine])
            _band(axes, fine, [estimate_of(column) for column in draws.T], scale, colour)
    _frame(axes, coordinate, _values(series, coordinate), unit)
    if len(lines) > 1:
        axes.legend(fontsize=7, ncols=2)


def _values(series: Series, coordinate: str) -> list[int]:
    return sorted({getattr(point.place, coordinate) for point in series.points} - {0})


def series_chart(series: Series, trend: Trend | None) -> Chart | None:
    coordinates = [name for name in _AXES if len(_values(series, name)) > 1]

    def draw(figure: "Figure") -> None:
        panels = figure.subplots(1, len(coordinates), squeeze=False)[0]
        for axes, coordinate in zip(panels, coordinates, strict=True):
            _panel(axes, series, coordinate, trend)

    model = "; bands are the model's 90% intervals" if trend else ""
    return (
        Chart(f"Means, with the range of the repeats{model}.", draw, 3.2) if coordinates else None
    )


def advice_chart(advice: Advice) -> Chart:
    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        counts = [choice.place.stripe_count for choice in advice.curve]
        speeds = [choice.bytes_per_second for choice in advice.curve if choice.bytes_per_second]
        scale, unit = byte_unit(max(speed.high for speed in speeds))
        _band(axes, counts, speeds, scale, PALETTE[0])
        axes.axvline(advice.best.place.stripe_count, color=PALETTE[2], linestyle=":")
        _frame(axes, "stripe_count", counts, unit)

    where = place_text(replace(advice.best.place, stripe_count=0))
    return Chart(f"Expected bandwidth on {where}, with its 90% interval.", draw)
