"""The report on sweeps, from IOR's output or a study."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from iotwin.features.tune.advice import fit_series
from iotwin.features.tune.measurements import Point, Series
from iotwin.features.tune.model import Trend
from iotwin.features.tune.pages.curves import series_chart
from iotwin.features.tune.pages.words import factor_text, place_text
from iotwin.features.tune.rules import check_collective_rule, check_rules, derived, transfers
from iotwin.page.blocks import Block, Facts, Page, Section, Table, Tone, Toned
from iotwin.page.findings import Finding
from iotwin.support.units import counted, format_bytes, format_rate

MOST_SECTIONS = 24
_TONES: dict[str, Tone] = {
    "holds": "good",
    "fails": "bad",
    "mixed": "caution",
    "undecided": "plain",
}


def trends_page(title: str, series: Sequence[Series], cautions: Sequence[str]) -> Page:
    series = sorted(series, key=lambda one: (one.operation != "write", -len(one.points)))
    notes = list(cautions)
    if len({one.label for one in series}) > 1:
        count = len({one.label for one in series})
        notes.append(f"These are {count} sets of options. Each is shown apart, and none is pooled.")
    if cached := sum(point.cached for one in series for point in one.points):
        notes.append(
            f"Suspected cache hits, marked below, overstate {counted(cached, 'setting')}: "
            "data was read on a node that may have held it, or written briefly and never synced."
        )
    if len(series) > MOST_SECTIONS:
        notes.append(
            f"{MOST_SECTIONS} of {len(series):,} series are shown; --json and --export have all."
        )

    sections, described = [], []
    for index, one in enumerate(series):
        trend, findings = fit_series(one), check_rules(one)
        if index < MOST_SECTIONS:
            sections.append(
                Section(one.name[0].upper() + one.name[1:], _blocks(one, trend, findings))
            )
        described.append(
            {
                "operation": one.operation,
                "options": dict(one.options),
                "settings": [_point_data(point, one) for point in one.points],
                "model": trend and {name: asdict(value) for name, value in trend.shape().items()},
                "rules": _rules_json(findings),
            }
        )
    across = [finding] if (finding := check_collective_rule(series)) else []
    carried = transfers(series)
    rows = [
        {
            "Application": one.other,
            "Probe": one.probe,
            "Settings": str(one.settings),
            "Rank correlation": _figure(one.rank_correlation),
            "Of its best, at the probe's": f"{one.share_of_best:.0%}",
        }
        for one in carried
    ]
    sections += [
        Section("Independent and collective", [_rules(across)] if across else []),
        Section("From probe to application", [Table.of(rows)] if rows else []),
    ]
    data = {
        "series": described,
        "rules": _rules_json(across),
        "transfers": [asdict(transfer) for transfer in carried],
    }
    verdict = _headline(series[0])
    if wrong := sum(point.has_data_errors for one in series for point in one.points):
        verdict = Toned(f"IOR found incorrect data in {counted(wrong, 'result')}", "bad")
    return Page(title, verdict, sections, notes, data)


def _headline(series: Series) -> Toned:
    best = max([p for p in series.points if not p.cached] or series.points, key=lambda p: p.mean)
    where = f" with {text}" if (text := place_text(best.place)) else ""
    which = series.label and "the series with the most settings"
    highest = (f"In {which}, the" if which else "The") + " highest" * (len(series.points) > 1)
    return Toned(
        f"{highest} mean {series.operation} bandwidth is {format_rate(best.mean)}{where}",
        "caution" if best.cached else "plain",
    )


def _count(value: int | None) -> str:
    return f"{value:,}" if value else "-"


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3g}"


def _point_data(point: Point, series: Series) -> dict[str, Any]:
    low, high = point.interval() or (None, None)
    slowest, typical = point.rank_bandwidths()
    return {
        "nodes": point.place.nodes or None,
        "ranks": point.ranks or None,
        "ranks_per_node": point.place.ranks_per_node or None,
        "stripe_count": point.place.stripe_count or None,
        "bytes": point.place.bytes or round(point.repeats[0].bytes),
        "repeats": len(point.repeats),
        "bytes_per_second": {"low": low, "estimate": point.mean, "high": high},
        "slowest_rank_bytes_per_second": slowest,
        "mean_rank_bytes_per_second": typical,
        **derived(point, series),
        "suspected_cache_hit": point.cached,
        "has_data_errors": point.has_data_errors,
        "sources": sorted({repeat.source for repeat in point.repeats}),
    }


def _points_table(series: Series) -> Table:
    rows = []
    for point in series.points:
        data = _point_data(point, series)
        low, _, high = data["bytes_per_second"].values()
        rows.append(
            {
                "Nodes": _count(data["nodes"]),
                "Ranks": _count(data["ranks"]),
                "Stripes": _count(data["stripe_count"]),
                "Repeats": _count(data["repeats"]),
                "Volume": format_bytes(data["bytes"]),
                "Bandwidth": format_rate(point.mean) + " (incorrect data)" * point.has_data_errors,
                "±90%": "-" if low is None else f"±{high / point.mean - 1:.0%}",
                "By slowest rank": format_rate(data["slowest_rank_bytes_per_second"]),
                "By mean rank time": format_rate(data["mean_rank_bytes_per_second"]),
                "Per rank": format_bytes(data["bytes_per_rank"]) if data["bytes_per_rank"] else "-",
                "Targets/rank": _figure(data["targets_per_rank"]),
                "Aggregators/node": _figure(data["aggregators_per_node"]),
                "Cache": "suspected" if point.cached else "-",
            }
        )
    columns = [title for title in rows[0] if any(row[title] != "-" for row in rows)]
    return Table(columns, [[row[title] for title in columns] for row in rows], terminal_rows=40)


def _rules_json(findings: Sequence[Finding]) -> list[dict[str, str]]:
    return [{"rule": f.title, "status": f.kind, "evidence": f.evidence} for f in findings]


def _rules(findings: Sequence[Finding]) -> Table:
    return Table(
        ("Rule of Sung et al.", "Here", "Evidence"),
        [(f.title, Toned(f.kind, _TONES[f.kind]), f.evidence) for f in findings],
    )


def _blocks(series: Series, trend: Trend | None, findings: Sequence[Finding]) -> list[Block]:
    blocks: list[Block] = [chart] if (chart := series_chart(series, trend)) else []
    blocks += [_rules(findings)] if findings else []
    if trend is not None:
        shape = trend.shape()
        peak = shape["peak"]
        facts = [
            (
                "Gain",
                f"below the peak, as stripes to the power {factor_text(shape['rise'])}",
            ),
            ("Loss", f"beyond it, as stripes to the power minus {factor_text(shape['fall'])}"),
            ("Peak", f"{peak.estimate:,.0f} stripes ({peak.low:,.0f} to {peak.high:,.0f})"),
        ]
        if len({point.place.nodes for point in series.points}) > 1:
            growth = f"growing as nodes to the power {factor_text(shape['growth'])}"
            facts[-1] = ("Peak", f"{facts[-1][1]} at {trend.middle_nodes:,.0f} nodes, {growth}")
        blocks.append(Facts(facts))
    return [*blocks, _points_table(series)]
