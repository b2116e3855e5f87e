"""The page of `burst`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from iotwin.features.burst.model import Bursts
from iotwin.page.blocks import IDLE_COLOUR, Chart, Facts, Page, Section, Table, Toned
from iotwin.support.units import format_bytes, format_rate, format_seconds

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def burst_page(
    bursts: Bursts,
    interval: float | None,
    wanted: float,
    sources: Mapping[str, str],
    cautions: Sequence[str],
) -> Page:
    modes = {"synchronous": replace(bursts, buffer=0)} | (
        {"buffered": bursts} if bursts.buffer else {}
    )
    figures = {
        name: {
            "stall_seconds": None if interval is None else mode.stall_seconds(interval),
            "efficiency": None if interval is None else mode.efficiency(interval),
            "shortest_interval_seconds": mode.shortest_interval(wanted),
        }
        for name, mode in modes.items()
    }
    shortest, goal = bursts.shortest_interval(wanted), f"{wanted * 100:g}%"
    advice = "No interval gives 100% efficiency: every burst stalls"
    if shortest is not None:
        gap = format_seconds(shortest)
        advice = f"For {goal} efficiency, compute at least {gap} between bursts"
    verdict = Toned(advice)
    if interval is not None:
        reached = bursts.efficiency(interval)
        stall = format_seconds(bursts.stall_seconds(interval))
        text = f"Each burst stalls for {stall}, so cores are {reached:.1%} efficient. {advice}"
        verdict = Toned(text, "good" if reached >= wanted else "caution")

    def draw(figure: "Figure") -> None:
        axes = figure.subplots()
        longest = 1.5 * max(interval or 0, 10 * bursts.size / bursts.bytes_per_second)
        intervals = [longest * step / 300 for step in range(1, 301)]
        for name, mode in modes.items():
            axes.plot(intervals, [100 * mode.efficiency(one) for one in intervals], label=name)
        axes.axhline(100 * wanted, color=IDLE_COLOUR, zorder=0)
        axes.set(xlabel="Computation between bursts, s", ylabel="Core efficiency, %", ylim=(0, 102))
        axes.legend()

    rows = [
        {
            "Writes": name.capitalize(),
            "Stall": format_seconds(own["stall_seconds"]),
            "Efficiency": "-" if own["efficiency"] is None else f"{own['efficiency']:.1%}",
            f"Shortest interval for {goal}": format_seconds(own["shortest_interval_seconds"]),
        }
        for name, own in figures.items()
    ]
    facts = [
        ("Burst", f"{format_bytes(bursts.size)}, {sources['size']}"),
        ("Bandwidth", f"{format_rate(bursts.bytes_per_second)}, {sources['bandwidth']}"),
        *([("Interval", f"{format_seconds(interval)}, {sources['interval']}")] if interval else []),
        ("Buffer", format_bytes(bursts.buffer)),
    ]
    section = Section("Model", [Table.of(rows), Facts(facts), Chart("In the steady state.", draw)])
    data: dict[str, Any] = {
        "bytes": bursts.size,
        "bytes_per_second": bursts.bytes_per_second,
        "buffer_bytes": bursts.buffer,
        "interval_seconds": interval,
        "wanted_efficiency": wanted,
        "sources": dict(sources),
        "buffered": None,
        **figures,
    }
    return Page("Cost of output bursts", verdict, [section], cautions, data)
