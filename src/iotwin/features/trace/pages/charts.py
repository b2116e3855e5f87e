"""The charts of a trace's report."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import polars as pl

from iotwin.page.blocks import PALETTE, Chart
from iotwin.recording.readers.hdf5.summary import READ_OPERATIONS, WRITE_OPERATIONS
from iotwin.support.units import format_seconds

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_OPERATIONS = 12
DATA_COLOUR, METADATA_COLOUR = PALETTE[0], PALETTE[4]
_DATA = (*READ_OPERATIONS, *WRITE_OPERATIONS)


def _colour(operation: str) -> str:
    return DATA_COLOUR if operation in _DATA else METADATA_COLOUR


def hot_operations(operations: pl.DataFrame) -> Chart:
    def draw(figure: "Figure") -> None:
        for axes, column in zip(figure.subplots(1, 2), ("count", "seconds"), strict=True):
            top = operations.sort(column).tail(MOST_OPERATIONS)
            names, values = top["operation"].to_list(), top[column].to_list()
            bars = axes.barh(names, values, color=list(map(_colour, names)))
            labels = [f"{v:,}" if column == "count" else format_seconds(v) for v in values]
            axes.bar_label(bars, labels, padding=3, fontsize=8)
            axes.margins(x=0.2, y=0.02)
            axes.set_xlabel("Calls" if column == "count" else "Seconds, summed over processes")

    return Chart("Hot operations by count and by time. Data is blue, metadata purple.", draw)


def draw_latencies(axes: "Axes", rows: pl.DataFrame, labels: Sequence[str]) -> None:
    """A box for each row of an operation table, the first on top."""
    for position, row in enumerate(rows.iter_rows(named=True)):
        colour = _colour(row["operation"])
        low, first, median, third, high, longest = (
            max(row[name], 1e-9) for name in ("p05", "p25", "median", "p75", "p95", "longest")
        )
        axes.plot([low, high], [position] * 2, color=colour, linewidth=1)
        axes.barh(position, third - first, 0.55, first, color=colour, alpha=0.45)
        axes.plot(median, position, "|", color=colour, markersize=11, markeredgewidth=2)
        axes.plot(longest, position, ".", color=PALETTE[3])
    axes.use_sticky_edges = False
    axes.set_xscale("log")
    # Whole decades, so that there are always two labels.
    low, high = (math.log10(limit) for limit in axes.get_xlim())
    powers = range(math.floor(low), math.ceil(high) + 1)
    axes.set_xlim(10.0 ** powers[0], 10.0 ** powers[-1])
    ticks = [10.0**power for power in powers[:: 1 + len(powers) // 7]]
    axes.set_xticks(ticks, list(map(format_seconds, ticks)))
    axes.tick_params(which="minor", labelbottom=False)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.grid(axis="x")


LATENCY_KEY = "Boxes hold half of the calls and lines 90%; the dot is the slowest call."


def latencies(operations: pl.DataFrame) -> Chart:
    top = operations.head(MOST_OPERATIONS)
    return Chart(
        f"Latency of the costliest operations. {LATENCY_KEY}",
        lambda figure: draw_latencies(figure.subplots(), top, top["operation"].to_list()),
        height=0.9 + 0.22 * top.height,
    )


def rank_times(ranks: pl.DataFrame, unit: str) -> Chart:
    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        every = pl.DataFrame({"rank": range(ranks["rank"][-1] + 1)})
        filled = every.join(ranks, on="rank", how="left", maintain_order="left").fill_null(0)
        edges = [rank - 0.5 for rank in range(filled.height + 1)]
        axes.stairs(filled["seconds"], edges, fill=True, color=METADATA_COLOUR, label="Metadata")
        axes.stairs(filled["data_seconds"], edges, fill=True, color=DATA_COLOUR, label="Data")
        axes.locator_params(axis="x", integer=True)
        axes.set(xlabel=unit, ylabel="Seconds in HDF5")
        figure.legend(loc="outside upper right", ncols=2)

    return Chart(f"Time in HDF5 for each {unit.lower()}.", draw, height=2.4)
