"""The views of Dickson et al. (2017), section V, and Chowdhury et al. (2020), figures 5 and 6."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Final

import numpy as np
import polars as pl

from iotwin.features.scorecard.checkpoints import CheckpointErrors
from iotwin.features.scorecard.estimates import Estimate
from iotwin.features.scorecard.scores import Contest, Judged, Scorecard
from iotwin.page.axes import byte_unit, plain_log_labels
from iotwin.page.blocks import PALETTE, Chart
from iotwin.page.words import shortened
from iotwin.running.results.timeline import phase_instances

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_POINTS = 100
_ACROSS = 3
_STYLES: Final = ("-", "--", ":", "-.")
_NAMES = {
    "write_bandwidth": "Write bandwidth",
    "read_bandwidth": "Read bandwidth",
    "write_seconds": "Write latency",
    "read_seconds": "Read latency",
    "metadata_rate": "Metadata rate",
}
_SCALING = {
    "weak": "weak scaling: each rank keeps its bytes, so the total grows with the job",
    "strong": "strong scaling: the total stays, and is split over more ranks",
    None: "the same job, with its ranks placed differently",
}


def _colour(number: int) -> str:
    return PALETTE[number % len(PALETTE)]


def _panels(figure: "Figure", count: int, across: int, *, share: bool = False) -> list["Axes"]:
    across = min(count, across)
    grid = figure.subplots(-(-count // across), across, sharey=share, squeeze=False).ravel()
    for axes in grid:
        axes.grid(axis="y")
    for axes in grid[count:]:
        axes.set_visible(False)
    return list(grid[:count])


def _legend(figure: "Figure", colours: Iterable[str], styles: Sequence[str] = ()) -> None:
    from matplotlib.lines import Line2D

    keys = [(name, Line2D([], [], color=_colour(n), linewidth=5)) for n, name in enumerate(colours)]
    keys += [
        (name, Line2D([], [], color="black", linestyle=_STYLES[n % len(_STYLES)]))
        for n, name in enumerate(styles)
        if name
    ]
    names = [shortened(name, 32) for name, _ in keys]
    figure.legend([line for _, line in keys], names, loc="outside upper left", ncols=4)


def _unit(figure: str, estimates: Iterable[Estimate | None]) -> tuple[float, str]:
    if not figure.endswith("bandwidth"):
        return 1, "calls/s" if figure == "metadata_rate" else "seconds"
    divisor, unit = byte_unit(max((one.value for one in estimates if one), default=0))
    return divisor, f"{unit}/s"


def _points(estimates: Sequence[Estimate | None], divisor: float) -> np.ndarray:
    """Values and standard errors. What is missing leaves a gap."""
    pairs = [(one.value, one.standard_error) if one else (None, None) for one in estimates]
    return np.asarray(np.array(pairs, float).T / divisor)


def _measured(results: Iterable[Judged], *, latencies: bool = False) -> list[str]:
    found = {name for one in results for name in one.figures}
    moving = [n for n in list(_NAMES)[: 4 if latencies else 2] if n in found]
    return moving or ["metadata_rate"] * ("metadata_rate" in found)


def checkpoint_chart(found: Sequence[CheckpointErrors]) -> Chart:
    def draw(figure: "Figure") -> None:
        (axes,) = _panels(figure, 1, 1)
        for number, one in enumerate(found):
            places = np.arange(1, len(one.errors) + 1)
            axes.plot(places, 100 * one.errors, marker=".", color=_colour(number))
        axes.axhline(0, color="black", linewidth=0.6)
        axes.set(xlabel="checkpoint", ylabel="error, %")
        axes.locator_params(axis="x", integer=True)
        _legend(figure, [one.title for one in found])

    caption = (
        "The data that the twin wrote in each checkpoint, against the size of the job's files. "
        "Those include HDF5's own structures, which the twin also writes but does not count."
    )
    return Chart(caption, draw, 2.4)


def over_run_charts(card: Scorecard) -> list[Chart]:
    """Of each entry's first setting. Runs differ in length, so time is a share of the run."""
    firsts = {contest.entry.name: contest for contest in reversed(card.contests)}
    contests = [firsts[entry.name] for entry in card.suite.entries][: len(PALETTE)]

    def curve(one: Judged) -> pl.DataFrame | None:
        if one.speed is None or one.results.results is None:
            return None
        volume = pl.col("bytes").sum().over("phase")
        visits = phase_instances(one.results.results.rows).filter(volume == volume.max())
        share = 100 * (pl.col("start") + pl.col("seconds") / 2) / one.figures["seconds"].value
        return (
            visits.group_by((share * _MOST_POINTS / 100).floor().alias("bin"))
            .agg(share=share.mean(), rate=pl.col("bytes").sum() / pl.col("seconds").sum())
            .sort("share")
        )

    def draw(figure: "Figure") -> None:
        from matplotlib.ticker import LogLocator

        panels = _panels(figure, len(card.systems), _ACROSS, share=True)
        for axes, system in zip(panels, card.systems, strict=True):
            for number, points in enumerate(curve(contest.best(system)) for contest in contests):
                if points is not None:
                    axes.plot(points["share"], points["rate"] / 2**20, ".-", color=_colour(number))
            axes.set(title=shortened(system, 32), xlabel="% of the run", xlim=(0, 100))
        panels[0].set(ylabel="MiB/s", yscale="log")
        panels[0].yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        plain_log_labels(panels[0].yaxis)
        _legend(figure, [contest.title for contest in contests])

    results = (contest.best(system) for contest in contests for system in card.systems)
    if not any(name.endswith("bandwidth") for name in _measured(results)):
        return []
    caption = (
        "The bandwidth of a Workload's largest phase each time that it ran, as at checkpoints."
    )
    if len(contests) < len(firsts):
        caption += f" These are the first {len(contests)} of {len(firsts):,} Workloads."
    return [Chart(caption, draw, 0.6 + 2.3 * -(-len(card.systems) // _ACROSS))]


def tuning_charts(contest: Contest) -> list[Chart]:
    """Systems against stripes, stripe sizes and interfaces."""
    by_system = contest.by_system
    settings = [one.results.setting for one in next(iter(by_system.values()))]
    figures = _measured(one for results in by_system.values() for one in results)

    def draw(figure: "Figure") -> None:
        width = 0.8 / len(settings)
        for axes, name in zip(_panels(figure, len(figures), 2), figures, strict=True):
            table = [[one.figures.get(name) for one in found] for found in by_system.values()]
            divisor, unit = _unit(name, (one for row in table for one in row))
            for number, column in enumerate(zip(*table, strict=True)):
                values, errors = _points(column, divisor)
                places = np.arange(len(table)) + (number - (len(settings) - 1) / 2) * width
                axes.bar(places, values, width, yerr=errors, color=_colour(number))
            axes.set_xticks(range(len(table)), [shortened(system, 20) for system in by_system])
            axes.set(title=_NAMES[name], ylabel=unit, xlim=(-0.5, len(table) - 0.5))
        _legend(figure, [setting.label_without(contest.values) for setting in settings])

    caption = f"{contest.title}, with standard errors. An invalid or skipped setting has no bar."
    return [Chart(caption, draw, 2.8)] if len(settings) > 1 and figures else []


def scaling_charts(contests: Sequence[Contest]) -> list[Chart]:
    """Of one entry's contests, by nodes or else by ranks on each."""
    entry = contests[0].entry
    across = next((n for n in ("nodes", "ranks_per_node") if n in contests[0].values), "")
    lines: dict[tuple[str, str], list[Judged]] = {}
    for contest in contests:
        for system, results in contest.by_system.items():
            for one in results:
                others = one.results.setting.label_without([across])
                lines.setdefault((system, others), []).append(one)
    systems, styles = (list(dict.fromkeys(names)) for names in zip(*lines, strict=True))
    figures = _measured((one for line in lines.values() for one in line), latencies=True)

    def size(one: Judged) -> int:
        return int(getattr(one.results.setting.shape, across))

    def draw(figure: "Figure") -> None:
        sizes = sorted({size(one) for line in lines.values() for one in line})
        for axes, name in zip(_panels(figure, len(figures), 2), figures, strict=True):
            table: Mapping[tuple[str, str], list[Estimate | None]] = {
                key: [one.figures.get(name) for one in sorted(line, key=size)]
                for key, line in lines.items()
            }
            divisor, unit = _unit(name, (one for row in table.values() for one in row))
            for (system, others), row in table.items():
                style = "." + _STYLES[styles.index(others) % len(_STYLES)]
                values, errors = _points(row, divisor)
                axes.errorbar(sizes, values, errors, fmt=style, c=_colour(systems.index(system)))
            axes.set(title=_NAMES[name], xlabel=across.replace("_", " "), ylabel=unit, xscale="log")
            axes.set_ylim(0, axes.get_ylim()[1] * 1.05)
            axes.set_xticks(sizes, [f"{one:,}" for one in sizes])
            axes.minorticks_off()
        _legend(figure, systems, styles)

    caption = f"{entry.name}, with standard errors. This is {_SCALING[entry.scaling]}."
    return [Chart(caption, draw, 0.6 + 2.3 * -(-len(figures) // 2))] if across and figures else []
