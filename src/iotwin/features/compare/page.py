"""Two jobs side by side: an original and its twin, or a before and an after."""

from collections.abc import Sequence
from dataclasses import asdict
from math import isfinite
from typing import TYPE_CHECKING, Any

from iotwin.features.compare.differences import Amount, Comparison, Difference
from iotwin.features.compare.profile import Bounds, Profile
from iotwin.features.compare.storage import QUANTITIES, SPARE_REQUESTS, Storage
from iotwin.features.compare.timelines import timeline_charts
from iotwin.features.compare.verdict import (
    HISTOGRAMS,
    ORIGINAL_AND_TWIN,
    Titles,
    both_amounts,
    comparison_verdict,
    quantity_name,
)
from iotwin.page.blocks import PALETTE, Block, Chart, Facts, Page, Section, Table, Tone, Toned
from iotwin.page.lacks import lacks_json, lacks_section
from iotwin.page.words import listed
from iotwin.support.units import counted, format_bytes, format_seconds
from iotwin.workload.backends import LAYER_TITLES
from iotwin.workload.totals import BIN_TITLES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SOURCES = {
    "log": "Darshan log",
    "workload": "Workload",
    "results": "results of a run",
    "trace": "HDF5 trace",
    "recording": "recording",
}
_TONES: dict[str, Tone] = {"differs": "bad", "unknown": "caution", "within": "caution"}
_ORDER = ("differs", "unknown", "within", "consistent", "equal", "same")
_JUMP = " A jump is a read or write that does not begin where the one before ended."
_SHOWN_GROUPS = 3


def comparison_page(
    comparison: Comparison, titles: Titles = ("A", "B"), explanation: Sequence[Section] = ()
) -> Page:
    sides = [
        (title, f"{side.name} ({_SOURCES[side.source]})")
        for title, side in zip(titles, (comparison.a, comparison.b), strict=True)
    ]
    return Page(
        f"{comparison.a.name} beside {comparison.b.name}",
        comparison_verdict(comparison, titles),
        [
            lacks_section(comparison.lacks),
            Section("Compared", [Facts(sides)]),
            *explanation,
            *comparison_sections(comparison, titles),
        ],
        comparison_cautions(comparison),
        comparison_json(comparison),
    )


def comparison_cautions(comparison: Comparison) -> list[str]:
    return list(dict.fromkeys([*comparison.a.cautions, *comparison.b.cautions]))


def comparison_sections(
    comparison: Comparison, titles: Titles = ORIGINAL_AND_TWIN, *, of_storage: bool = True
) -> list[Section]:
    """The timelines, the tables of errors, the times, and a chart of sizes for each layer."""
    ordered = sorted(comparison.differences, key=lambda one: _ORDER.index(one.status))
    rows = [_row(one) for one in ordered if not _is_void(one)]
    table = Table(("Layer", "Quantity", *titles, "Error", "Result"), rows, len(rows))
    blocks: list[Block] = [table, *comparison.notes]
    if any(one.quantity == "active_ranks" for one in comparison.differences):
        blocks.append(
            "Darshan merged some files' records over all ranks, so bytes per rank are known only "
            "within bounds. Active ranks is the number of equally loaded ranks with that variance."
        )
    sections = [
        Section(f"{titles[0]} beside {titles[1].lower() if titles[1][1:] else titles[1]}", blocks)
    ]
    a, b, storage = comparison.a, comparison.b, comparison.storage
    if of_storage:
        is_first = storage.judgement == "differs" and not comparison.having("differs")
        sections.insert(0 if is_first else 1, _storage_section(storage, titles))
        sections.insert(0, Section("Over time", timeline_charts(a, b, titles), in_terminal=False))
    times = [
        (name, format_seconds(first), format_seconds(second))
        for name, first, second in (
            ("Run time", a.run_seconds, b.run_seconds),
            ("I/O time of the slowest rank", a.io_seconds, b.io_seconds),
        )
        if first is not None or second is not None
    ]
    if times:
        sections.append(Section("Times, which are not judged", [Table(("", *titles), times)]))
    if charts := _size_charts(comparison, titles):
        sections.append(Section("Sizes of calls", charts, in_terminal=False))
    return sections


def _storage_section(storage: Storage, titles: Titles) -> Section:
    rows: list[tuple[str | Toned, ...]] = [
        (
            LAYER_TITLES[one.layer],
            quantity_name(one),
            *both_amounts(one),
            Toned(one.status, _TONES.get(one.status, "good")),
        )
        for one in sorted(storage.counts, key=lambda one: _ORDER.index(one.status))
        if one.a or one.b
    ]
    blocks: list[Block] = []
    if rows and (storage.differing or not storage.hidden):
        compared = {one.quantity for one in storage.counts}
        missing = [name.replace("_", " ") for name in QUANTITIES if name not in compared]
        blocks += [
            Table(("Layer", "Quantity", *titles, "Result"), rows),
            f"Counts are the same within {100 * storage.tolerance:g}% or {SPARE_REQUESTS} requests."
            + f" One side does not count {', '.join(missing)}." * bool(missing)
            + _JUMP * ("jumps" in missing or any(row[1] == "jumps" for row in rows)),
        ]
    elif storage.hidden:
        blocks.append(
            f"Calls through {' or '.join(LAYER_TITLES[layer] for layer in storage.hidden)} may "
            "reach storage in any number and size. Darshan logs of both sides show what lies "
            "beneath MPI-IO, and recordings of both also what lies beneath stdio."
        )
    return Section(f"What storage sees: {storage.judgement}", blocks)


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    def side(profile: Profile) -> dict[str, Any]:
        names = ("name", "source", "ranks", "run_seconds", "io_seconds")
        return {name: getattr(profile, name) for name in names}

    return {
        "outcome": comparison.outcome,
        "storage": comparison.storage.judgement,
        "tolerance": comparison.tolerance,
        "a": side(comparison.a),
        "b": side(comparison.b),
        "quantities": [asdict(one) for one in comparison.differences],
        "storage_quantities": [one._asdict() for one in comparison.storage.counts],
        "lacks": lacks_json(comparison.lacks),
        "notes": list(comparison.notes),
        "cautions": comparison_cautions(comparison),
    }


def _is_void(one: Difference) -> bool:
    """Whether neither side has any of it."""

    def is_nothing(amount: Amount) -> bool:
        return not any(amount) if isinstance(amount, list) else amount in (0, {}, Bounds(0, 0))

    return one.status == "equal" and is_nothing(one.a) and is_nothing(one.b)


def _row(one: Difference) -> tuple[str | Toned, ...]:
    error = "-"
    if one.error is not None and isfinite(one.error):
        # Bounds come from a variance, whose last digits mean nothing.
        percent = round(100 * one.error, 2) if one.status == "consistent" else 100 * one.error
        sign = "+" if percent and (isinstance(one.a, int) or percent < 0) else "z"
        error = f"{percent:{sign},.0f}%" if abs(percent) >= 10 else f"{percent:{sign}.2g}%"
    a, b = (_amount(side, "bytes" in one.quantity) for side in (one.a, one.b))
    if a == b and one.error and isinstance(one.a, int):
        a, b = f"{one.a:,} B", f"{one.b:,} B"
    result = Toned(one.status, _TONES.get(one.status, "good"))
    return (LAYER_TITLES.get(one.layer, ""), quantity_name(one), a, b, error, result)


def _amount(amount: Amount, in_bytes: bool) -> str:
    def number(value: float) -> str:
        return format_bytes(value) if in_bytes else f"{round(value, 1):,}".removesuffix(".0")

    if amount is None:
        return "-"
    if isinstance(amount, Bounds):
        return " to ".join(dict.fromkeys((number(amount.low), number(amount.high))))
    if isinstance(amount, dict):
        groups = [f"{files:,} by {counted(ranks, 'rank')}" for ranks, files in amount.items()]
        return listed(groups, _SHOWN_GROUPS) or "0"
    if isinstance(amount, list):
        used = sum(calls > 0 for calls in amount)
        commonest = BIN_TITLES[amount.index(max(amount))]
        return (
            f"{used} bins, most {commonest}" if used > 1 else f"1 bin, {commonest}" if used else "0"
        )
    return number(amount)


def _size_charts(comparison: Comparison, titles: Titles) -> list[Chart]:
    by_layer: dict[str, list[Difference]] = {}
    for one in comparison.differences:
        if one.quantity in HISTOGRAMS and not _is_void(one):
            by_layer.setdefault(one.layer, []).append(one)

    def chart(layer: str, histograms: list[Difference]) -> Chart:
        def draw(figure: "Figure") -> None:
            panels = figure.subplots(1, len(histograms), squeeze=False)[0]
            for axes, one in zip(panels, histograms, strict=True):
                sides = zip((one.a, one.b), titles, (-0.2, 0.2), PALETTE, strict=False)
                for calls, title, shift, colour in sides:
                    if isinstance(calls, list):
                        places = [number + shift for number in range(len(calls))]
                        axes.bar(places, calls, 0.38, label=title, color=colour)
                axes.set_xticks(range(len(BIN_TITLES)), BIN_TITLES, rotation=40, ha="right")
                axes.set_title(quantity_name(one).capitalize(), loc="left")
                axes.set_ylabel("Calls")
                axes.locator_params(axis="y", integer=True)
                axes.yaxis.set_major_formatter("{x:,.0f}")
                axes.grid(axis="y")
            panels[-1].legend()

        return Chart(f"{LAYER_TITLES[layer]} calls in each of Darshan's size bins", draw, 2.8)

    return [chart(layer, histograms) for layer, histograms in by_layer.items()]
