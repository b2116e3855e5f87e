"""The charts of runs."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from iotwin.page.axes import byte_unit
from iotwin.page.blocks import IDLE_COLOUR, PALETTE, READ_COLOUR, WRITE_COLOUR, Chart
from iotwin.page.words import shortened
from iotwin.running.results.phases import PhaseSummary
from iotwin.running.results.timeline import activity, cumulative_bytes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_BARS = 24
_KIND_COLOURS = {"read": READ_COLOUR, "write": WRITE_COLOUR, "wait": IDLE_COLOUR}
_LABEL_LENGTH = 32


def _short(name: str) -> str:
    return shortened(name, _LABEL_LENGTH)


def timeline_chart(rows: pl.DataFrame, ranks: int) -> Chart:
    def draw(figure: "Figure") -> None:
        from matplotlib.colors import to_rgb
        from matplotlib.patches import Patch

        found = activity(rows, ranks, len(PALETTE))
        taken = {_KIND_COLOURS.get(label) for label in found.labels}
        spare = iter(colour for colour in PALETTE if colour not in taken)
        colours = [_KIND_COLOURS.get(label) or next(spare) for label in found.labels]
        axes = figure.subplots()
        pixels = np.array([*map(to_rgb, colours), (1, 1, 1)])[found.grid]
        extent = (0, found.seconds, ranks - 0.5, -0.5)
        axes.imshow(pixels, extent=extent, aspect="auto", interpolation="nearest")
        if ranks <= 32:
            axes.hlines(np.arange(ranks - 1) + 0.5, 0, found.seconds, color="white", linewidth=2)
        axes.set(xlabel="seconds", ylabel="rank")
        axes.locator_params(axis="y", integer=True, min_n_ticks=1)
        patches = [Patch(color=colour) for colour in colours]
        figure.legend(patches, list(map(_short, found.labels)), loc="outside upper left", ncols=4)

    height = min(4.0, 1.6 + 0.18 * ranks)
    return Chart("What each rank did. White is compute time or a barrier.", draw, height)


def bandwidth_chart(runs: Mapping[str, Sequence[PhaseSummary]]) -> Chart:
    """A bar for each of the phases that moved most, in each run."""
    volumes = {p.name: p.bytes for phases in runs.values() for p in phases if p.bytes_per_second}
    largest = set(
        sorted(volumes, key=lambda name: -volumes[name])[: max(MOST_BARS // len(runs), 1)]
    )
    names = [name for name in volumes if name in largest]

    def draw(figure: "Figure") -> None:
        from matplotlib.patches import Patch

        axes = figure.subplots()
        fastest = max(p.bytes_per_second or 0 for phases in runs.values() for p in phases)
        divisor, unit = byte_unit(fastest)
        thickness = 0.7 / len(runs)
        bars = []
        for number, phases in enumerate(runs.values()):
            shown = [p for p in phases if p.name in largest and p.bytes_per_second]
            rates = [(p.bytes_per_second or 0) / divisor for p in shown]
            places = [
                names.index(p.name) + (number - (len(runs) - 1) / 2) * thickness for p in shown
            ]
            errors = np.array([p.bytes_per_second_standard_error for p in shown], float) / divisor
            axes.barh(places, rates, thickness, xerr=errors, color=PALETTE[number % len(PALETTE)])
            bars.append(Patch(color=PALETTE[number % len(PALETTE)]))
        axes.set_yticks(range(len(names)), list(map(_short, names)))
        axes.set(xlabel=f"{unit}/s", ylim=(len(names) - 0.5, -0.5))
        axes.grid(axis="x")
        if len(runs) > 1:
            figure.legend(bars, list(map(_short, runs)), loc="outside upper left", ncols=3)

    caption = "Bandwidth by phase, with the standard error where the run was repeated."
    if len(names) < len(volumes):
        caption += f" These are the {len(names)} of {len(volumes):,} phases that moved most."
    return Chart(caption, draw, 1.1 + 0.25 * len(names) * len(runs))


def cumulative_chart(curves: Mapping[str, tuple[pl.DataFrame, str]]) -> Chart:
    """`curves` gives each line's rows, and the column of bytes to add up."""

    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        points = [cumulative_bytes(rows, column) for rows, column in curves.values()]
        divisor, unit = byte_unit(max(curve["bytes"][-1] for curve in points))
        lines = [
            axes.plot(curve["seconds"], curve["bytes"] / divisor, color=_KIND_COLOURS.get(name))[0]
            for name, curve in zip(curves, points, strict=True)
        ]
        axes.set(xlabel="seconds", ylabel=unit, xlim=(0, None), ylim=(0, None))
        axes.grid(axis="y")
        figure.legend(lines, list(map(_short, curves)), loc="outside upper left", ncols=3)

    return Chart("Cumulative bytes over time.", draw, 2.6)


def instances_chart(phase: str, runs: Mapping[str, pl.DataFrame]) -> Chart:
    """The size and bandwidth of each instance of one phase, such as each checkpoint."""

    def draw(figure: "Figure") -> None:
        sizes, rates = figure.subplots(1, 2)
        every = pl.concat(runs.values()).fill_null(0)
        size_divisor, size_unit = byte_unit(every["bytes"].to_numpy().max())
        rate_divisor, rate_unit = byte_unit(every["bytes_per_second"].to_numpy().max())
        lines = []
        for frame in (instances.sort("instance") for instances in runs.values()):
            lines += sizes.plot(frame["instance"], frame["bytes"] / size_divisor, marker=".")
            rate, error = (
                frame[c].to_numpy() / rate_divisor for c in ("bytes_per_second", "standard_error")
            )
            rates.errorbar(frame["instance"], rate, error, marker=".")
        for axes, unit in ((sizes, size_unit), (rates, f"{rate_unit}/s")):
            axes.set(xlabel=_short(phase), ylabel=unit, ylim=(0, axes.get_ylim()[1] * 1.05))
            axes.locator_params(axis="x", integer=True)
            axes.grid(axis="y")
        if len(runs) > 1:
            figure.legend(lines, list(map(_short, runs)), loc="outside upper left", ncols=3)

    return Chart(f"Size and bandwidth of the phase '{phase}', each time that it ran.", draw, 2.4)
