"""The box plots, distributions and heat map of a survey."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from iotwin.features.stragglers.locality import MEASURES
from iotwin.features.stragglers.survey import GAINS, Survey
from iotwin.features.stragglers.through_time import THRESHOLDS
from iotwin.page.axes import byte_unit, plain_log_labels
from iotwin.page.blocks import IDLE_COLOUR, PALETTE, Chart
from iotwin.page.words import shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

MOST_BOXES = 60
GAIN_NAMES = dict(zip(GAINS, ("the slowest", "the two slowest", "all stragglers"), strict=True))
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_COLOURS = {
    "normal": PALETTE[0],
    "undecided": PALETTE[7],
    "transient": PALETTE[1],
    "slow": PALETTE[3],
}


def _name_ticks(axis: "Axis", names: list[str]) -> None:
    places = range(0, len(names), -(-len(names) // 14))
    axis.set_ticks(places, [shortened(names[place], 14) for place in places])


def _cdfs(axes: "Axes", series: Mapping[str, pl.Series], label: str) -> None:
    shares = np.linspace(0, 1, 301)
    shown = [(name, values.drop_nulls().to_numpy()) for name, values in series.items()]
    shown = [(name, values) for name, values in shown if len(values)][: len(PALETTE)]
    for name, values in shown:
        steps = np.quantile(values, shares, method="inverted_cdf")
        axes.step(steps, shares, where="pre", label=" " + shortened(name, 40))
    if shown:
        axes.legend(loc="lower right", fontsize=7)
        least, most = min(v.min() for _, v in shown), max(v.max() for _, v in shown)
        if least > 0 and most > 30 * least:
            axes.set_xscale("log")
            plain_log_labels(axes.xaxis)
    axes.set(xlabel=label, ylabel="Share at or below")
    axes.grid()


def _by_setting(rows: pl.DataFrame, column: str, order: list[str]) -> dict[str, pl.Series]:
    parts = rows.select("setting", column).partition_by("setting", as_dict=True)
    return {name: parts[name,][column] for name in order if (name,) in parts}


def speeds(table: pl.DataFrame, kind: str) -> Chart:
    def draw(figure: "Figure") -> None:
        axes, placed = figure.subplots(), table.with_row_index("place")
        for verdict, colour in _COLOURS.items():
            rows = placed.filter(pl.col("verdict") == verdict).drop_nulls("speed")
            if len(rows):
                style: dict[str, Any] = {"color": colour, "rasterized": len(table) > 500}
                axes.vlines(
                    rows["place"], rows["speed_low"], rows["speed_high"], alpha=0.3, **style
                )
                axes.scatter(
                    rows["place"],
                    rows["speed"],
                    s=6 if len(table) > 60 else 24,
                    label=verdict,
                    **style,
                )
        axes.axhline(1, color=IDLE_COLOUR, zorder=0)
        axes.set(ylabel="Speed, healthy peers = 1", ylim=(0, min(axes.get_ylim()[1], 2)))
        _name_ticks(axes.xaxis, table["id"].to_list())
        figure.legend(loc="outside upper right", ncols=4)

    return Chart(f"Each {kind}'s speed beside its healthy peers, with its interval.", draw, 2.6)


def scores(table: pl.DataFrame, kind: str) -> Chart:
    def draw(figure: "Figure") -> None:
        for axes, score in zip(figure.subplots(2, sharex=True), ("leb", "peb"), strict=True):
            for statistic in ("max", "median", "mean", "min"):
                values = table[f"{score}_{statistic}"]
                axes.plot(
                    values,
                    ".",
                    ms=3 if len(table) > 60 else 8,
                    label=statistic,
                    rasterized=len(table) > 200,
                )
            axes.set(ylabel=score.upper(), ylim=(0, 1.05))
            _name_ticks(axes.xaxis, table["id"].to_list())
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=4)

    return Chart(
        f"Each {kind}'s bandwidth over the fastest in the same burst (LEB), and over the fastest "
        "in any burst of that setting (PEB).",
        draw,
        3.4,
    )


def heat_map(survey: Survey) -> Chart:
    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        grid = survey.heat_map()
        # One freak measure sets a PEB of 1, and would leave all the others dark.
        least, most = np.nanquantile(grid, (0.01, 0.99))
        image = axes.imshow(
            grid,
            aspect="auto",
            cmap="viridis",
            vmin=min(least, most / 2),
            vmax=most,
            interpolation="nearest",
        )
        figure.colorbar(image, label="Median PEB")
        _name_ticks(axes.yaxis, survey.components["target"]["id"].to_list())
        axes.set(xlabel="Instances, in order of time", ylabel="Target", xticks=[])

    return Chart(
        "Each target's bandwidth over the fastest of its setting (PEB), through time. A dark row "
        "is a slow target, a dark column a busy moment, and white was not measured.",
        draw,
        3.2,
    )


def boxes(survey: Survey) -> Chart:
    names = survey.settings["setting"].to_list()[:MOST_BOXES]

    def draw(figure: "Figure") -> None:
        scale, unit = byte_unit(survey.bursts["bytes_per_second"].to_numpy().max())
        panels = [("bytes_per_second", scale, f"Aggregate bandwidth, {unit}/s"), ("eab", 1, "EAB")]
        panels = panels[: 2 if survey.bursts["eab"].count() else 1]
        for axes, (column, divisor, label) in zip(
            figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
        ):
            values = _by_setting(survey.bursts, column, names).values()
            axes.boxplot(
                [found.drop_nulls().to_numpy() / divisor for found in values],
                orientation="horizontal",
                widths=0.6,
                tick_labels=[shortened(name, 48) if column != "eab" else "" for name in names],
                flierprops={"markersize": 2, "rasterized": len(survey.bursts) > 5000},
            )
            axes.invert_yaxis()
            axes.set(xlabel=label, xlim=(0, None))
            axes.grid(axis="x")

    some = f" The first {MOST_BOXES} are shown." if len(survey.settings) > MOST_BOXES else ""
    return Chart(f"The instances of each setting.{some}", draw, 1 + 0.2 * len(names))


def gains(survey: Survey) -> Chart:
    def draw(figure: "Figure") -> None:
        factors = {GAIN_NAMES[gain]: survey.pair_instances[gain] + 1 for gain in survey.gains}
        _cdfs(figure.subplots(), factors, "Times as fast")

    return Chart("What each instance would gain if its stragglers kept up.", draw, 2.4)


def spread(survey: Survey) -> Chart:
    def draw(figure: "Figure") -> None:
        names = survey.settings["setting"].to_list()
        names = names[:: -(-len(names) // len(PALETTE))]
        times, relative = figure.subplots(1, 2)
        _cdfs(times, _by_setting(survey.relative, "seconds", names), "Completion time, s")
        _cdfs(relative, _by_setting(survey.relative, "relative", names), "Bandwidth, slowest = 1")

    return Chart("Writers within their instances, for up to eight settings.", draw, 2.8)


def sequences(survey: Survey) -> Chart:
    def draw(figure: "Figure") -> None:
        length = "seconds" if survey.sequences["seconds"].count() else "measures"
        for axes, low in zip(figure.subplots(1, 2), (True, False), strict=True):
            lengths = {
                f"t = {t}": survey.sequences.filter(threshold=t, low=low)[length]
                for t in THRESHOLDS
            }
            _cdfs(axes, lengths, f"{'In' if low else 'Out of'} the lowest share, {length}")

    return Chart(
        "How long a target stays in the lowest share t of its setting, or out of it.", draw, 2.5
    )


def rhythms(survey: Survey) -> Chart:
    def draw(figure: "Figure") -> None:
        hours, days = figure.subplots(1, 2, width_ratios=(2, 1), sharey=True)
        for axes, rhythm in zip((hours, days), survey.rhythms, strict=True):
            axes.bar(rhythm.scores["slot"], rhythm.scores["median"])
        hours.set(xlabel="Hour", ylabel="Median PEB", xlim=(-1, 24), xticks=range(0, 24, 3))
        days.set_xticks(range(1, 8), WEEKDAYS)

    return Chart(
        "Bandwidth over the fastest of its setting (PEB), by hour and by weekday.", draw, 2.2
    )


def locality(survey: Survey) -> Chart:
    def draw(figure: "Figure") -> None:
        labels = ("Mean distance between nodes, hops", "Routers in use")
        scale, unit = byte_unit(survey.node_sets["bytes_per_second"].to_numpy().max())
        panels = figure.subplots(1, 2, sharey=True)
        for axes, measure, label in zip(panels, MEASURES, labels, strict=True):
            for runs in survey.node_sets.partition_by("setting")[: len(PALETTE)]:
                name = " " + shortened(runs["setting"][0], 40)
                axes.plot(runs[measure], runs["bytes_per_second"] / scale, "o", ms=4, label=name)
            axes.set(xlabel=label)
        panels[0].set(ylabel=f"Median bandwidth, {unit}/s", ylim=(0, None))
        panels[0].legend(fontsize=7)

    return Chart("Each run's bandwidth against the placement of its nodes.", draw, 2.6)


def sharing(survey: Survey) -> Chart:
    def draw(figure: "Figure") -> None:
        decided = survey.sharing_summary.drop_nulls("estimate")["setting"].to_list()
        ratios = _by_setting(survey.sharing, "ratio", decided)
        _cdfs(figure.subplots(), ratios, "Independent over shared bandwidth")

    return Chart("The cost of write sharing, for up to eight settings.", draw, 2.5)
