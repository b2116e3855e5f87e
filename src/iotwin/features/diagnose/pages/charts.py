"""The charts of one job's page."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from iotwin.features.diagnose.activity import Activity
from iotwin.features.diagnose.detail import Heat
from iotwin.features.diagnose.job import TargetRates
from iotwin.page.axes import byte_unit
from iotwin.page.blocks import BAD_COLOUR, IDLE_COLOUR, PALETTE, READ_COLOUR, WRITE_COLOUR, Chart
from iotwin.workload.backends import LAYER_TITLES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_BARS = 512
_PARTS = (
    ("read", "Read", READ_COLOUR),
    ("write", "Write", WRITE_COLOUR),
    ("meta", "Metadata", PALETTE[4]),
)


def rank_chart(activity: Activity) -> Chart:
    width = -(-activity.ranks // _MOST_BARS)

    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        edges = np.append(np.arange(0, activity.ranks, width), activity.ranks)
        padded = np.pad(activity.rank_seconds, (0, -activity.ranks % width))
        shown = edges[:-1] + padded.reshape(-1, width).argmax(axis=1)
        floor = np.zeros(len(shown))
        parts = [
            (activity.by_rank(activity.time[part]), label, colour) for part, label, colour in _PARTS
        ]
        for name, seconds in activity.library_seconds.items():
            parts.append((seconds, f"{LAYER_TITLES[name]} itself", PALETTE[6]))
        for seconds, label, colour in parts:
            top = floor + seconds[shown]
            axes.stairs(top, edges - 0.5, baseline=floor, fill=True, color=colour, label=label)
            floor = top
        axes.set(xlabel="Rank", ylabel="Seconds in I/O", xlim=(-0.5, activity.ranks - 0.5))
        axes.set_ylim(0, 1.05 * floor.max() or 1)
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        axes.grid(axis="y")
        figure.legend(loc="outside upper right", ncols=len(parts))

    caption = "Each rank's time in I/O calls."
    caption += f" A bar is the slowest of {width} ranks." * (width > 1)
    if activity.top.is_summed.any():
        caption += " Of a file that all ranks opened, the log names only the slowest and the "
        caption += "fastest rank; the others are drawn at their mean."
    return Chart(caption, draw, 2.6)


def target_chart(system: str, loads: Mapping[int, float], rates: TargetRates | None) -> Chart:
    def draw(figure: "Figure") -> None:
        series = [("Moved", "", loads)]
        if rates is not None:
            speeds = zip(rates.targets.tolist(), rates.bytes_per_second.tolist(), strict=True)
            series.insert(0, ("Rate per rank", "/s", dict(speeds)))
        panels = figure.subplots(len(series), sharex=True, squeeze=False)[:, 0]
        slow = [target for target in rates.slow if isinstance(target, int)] if rates else []
        for axes, (title, suffix, values) in zip(panels, series, strict=True):
            divisor, unit = byte_unit(max(values.values()))
            healthy = READ_COLOUR if suffix else IDLE_COLOUR
            colours = [BAD_COLOUR if target in slow else healthy for target in values]
            axes.bar(list(values), [v / divisor for v in values.values()], 0.8, color=colours)
            axes.set_ylabel(f"{title} ({unit}{suffix})")
            axes.grid(axis="y")
            for target in slow[:8] if suffix else ():
                place = (target, values.get(target, 0) / divisor)
                style = {"ha": "center", "va": "bottom", "rotation": 90, "color": BAD_COLOUR}
                axes.annotate(f" OST {target}", place, **style)
        panels[-1].set(xlabel="OST", xlim=(min(loads) - 2, max(loads) + 2))
        panels[-1].locator_params(axis="x", integer=True)

    compared = ", and the rate that like files got from each" * (rates is not None)
    return Chart(f"The bytes on each OST of {system}{compared}.", draw, 3.6 if rates else 2.0)


def heat_chart(heat: Heat, ranks: int, seconds: float) -> Chart:
    def draw(figure: "Figure") -> None:
        from matplotlib import colormaps
        from matplotlib.colors import ListedColormap

        ways = [
            way
            for way in (("reads", heat.read, "Blues"), ("writes", heat.written, "Oranges"))
            if way[1].any()
        ]
        panels = figure.subplots(1, len(ways), sharey=True, squeeze=False)[0]
        for axes, (name, grid, colours) in zip(panels, ways, strict=True):
            rates = grid / (heat.seconds / grid.shape[1]) / heat.ranks_per_row
            divisor, unit = byte_unit(float(rates.max()))
            # The palest shade still stands out from idle white.
            shades = colormaps[colours](np.linspace(0.25, 1, 64))
            image = axes.imshow(
                np.ma.masked_less_equal(rates / divisor, 0),
                cmap=ListedColormap(shades),
                vmin=0,
                origin="lower",
                aspect="auto",
                interpolation="none",
                extent=(0, heat.seconds, -0.5, len(grid) * heat.ranks_per_row - 0.5),
            )
            axes.set(xlabel="Seconds", xlim=(0, seconds), ylim=(-0.5, ranks - 0.5))
            axes.set_title(f"{LAYER_TITLES[heat.layer]} {name}", loc="left")
            axes.locator_params(axis="y", integer=True, min_n_ticks=1)
            figure.colorbar(image, label=f"{unit}/s per rank", pad=0.02)
        panels[0].set_ylabel("Rank")

    rows = f"; a row is the mean of {heat.ranks_per_row} ranks" * (heat.ranks_per_row > 1)
    return Chart(f"{LAYER_TITLES[heat.layer]} over time, from {heat.source}{rows}.", draw, 3.0)
