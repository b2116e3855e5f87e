"""The page of a survey: conclusions first, then the evidence."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import polars as pl

from iotwin.features.stragglers.pages import charts
from iotwin.features.stragglers.pages.conclusions import (
    STAGE_NAMES,
    conclusions,
    headline,
    in_ranges,
)
from iotwin.features.stragglers.survey import Survey
from iotwin.page.blocks import Block, Facts, Page, Section, Table, Tone, Toned
from iotwin.page.words import listed
from iotwin.running.results.standing import ACCUSED
from iotwin.running.results.verdicts import STATISTICS
from iotwin.support.units import format_rate, format_seconds

_TONES: dict[str, Tone] = {
    "slow": "bad",
    "transient": "caution",
    "undecided": "plain",
    "normal": "good",
}
_FEW = 16
_COLUMNS_EXPLAINED = (
    "Speed is bandwidth as a share of healthy peers', once load and the other components are "
    "allowed for. Low is the share of measures well below those peers. LEB (lag effective "
    "bandwidth) is a write's bandwidth over that of the fastest write in the same burst, and PEB "
    "(pair effective bandwidth) over the fastest in any burst of the same setting. Both are "
    "medians, and allow for nothing: a healthy component with a heavy load scores low."
)


def survey_page(title: str, survey: Survey, cautions: Sequence[str]) -> Page:
    best = survey.settings.sort("bytes_per_second").row(-1, named=True)
    highest = f"{format_rate(best['bytes_per_second'])}: {best['setting']}"
    verdict = headline(survey) or Toned(f"The highest median bandwidth is {highest}")
    notes = [*cautions]
    for kind, names in survey.unmapped().items():
        notes.append(f"The map omits {len(names):,} of the measured {kind}s: {in_ranges(names)}.")
    targets = survey.components["target"]
    first = next((kind for kind, table in survey.components.items() if len(table) > 1), None)
    components = {
        kind: _component_section(kind, table, explains=kind == first)
        for kind, table in survey.components.items()
    }
    sections = [
        Section("Conclusions", [Facts(found)] if (found := conclusions(survey)) else []),
        components.pop("target"),
        Section("Targets through time", [charts.heat_map(survey)] if len(targets) > 1 else []),
        *components.values(),
        Section("Settings", _settings(survey)),
        Section("Reads", _reads(survey)),
        Section("Stages", _stages(survey)),
        Section("Stragglers", _stragglers(survey), in_terminal=False),
        Section("Time among the lowest measures", _sequences(survey), in_terminal=False),
        Section("Hours and weekdays", [charts.rhythms(survey)] if _spans_hours(survey) else []),
        Section("Node locality", _locality(survey)),
        Section("Write sharing", _sharing(survey)),
    ]
    return Page(title, verdict, sections, notes, _data(survey))


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def _between(low: float | None, high: float | None) -> str:
    return "-" if low is None else f"{_share(low)} to {_share(high)}"


def _spans_hours(survey: Survey) -> bool:
    return any(len(rhythm.scores) > 1 for rhythm in survey.rhythms)


def _component_section(kind: str, table: pl.DataFrame, *, explains: bool) -> Section:
    """All of a few components; of many, the worst of those accused or suspected."""
    is_suspect = pl.col("verdict").is_in(ACCUSED) | (pl.col("rival") != "")
    shown = table if len(table) <= _FEW else table.filter(is_suspect)
    shown = shown.sort(pl.col("verdict").cast(pl.Enum([*_TONES])), "speed", maintain_order=True)
    rows = [
        {
            kind.capitalize(): row["id"],
            "Verdict": Toned(row["verdict"], _TONES[row["verdict"]]),
            "Speed": _share(row["speed"]),
            "Interval": _between(row["speed_low"], row["speed_high"]),
            "Low": "-" if row["low_share"] is None else f"{row['low_share']:.0%}",
            "LEB": _share(row["leb_median"]),
            "PEB": _share(row["peb_median"]),
            "Measures": f"{row['measures']:,}",
            "": row["note"],
        }
        for row in shown.head(_FEW).iter_rows(named=True)
    ]
    blocks: list[Block] = [_COLUMNS_EXPLAINED] if explains else []
    blocks += [charts.speeds(table, kind)] if table["speed"].count() else []
    blocks += [Table.of(rows)] if rows and len(table) > 1 else []
    if len(shown) > _FEW:
        blocks.append(f"These are the worst {_FEW} of {len(shown):,}; --json lists all.")
    blocks += [charts.scores(table, kind)] if len(table) > 1 else []
    return Section(f"{kind.capitalize()}s", blocks)


def _aggregate_cells(row: dict[str, Any]) -> dict[str, str]:
    low, high = format_rate(row["lower_quartile"]), format_rate(row["upper_quartile"])
    return {
        "Setting": row["setting"],
        "Instances": f"{row['instances']:,}",
        "Aggregate": format_rate(row["bytes_per_second"]),
        "Quartiles": f"{low} to {high}",
    }


def _reads(survey: Survey) -> list[Block]:
    rows = list(map(_aggregate_cells, survey.read_settings.to_dicts()))
    return [Table.of(rows), "All other figures are of writes."] if rows else []


def _settings(survey: Survey) -> list[Block]:
    rows = [
        {
            **_aggregate_cells(row),
            "Per node": format_rate(row["node_bytes_per_second"]),
            "EB": _share(row["eb"]),
            "EAB": _share(row["eab"]),
        }
        for row in survey.settings.iter_rows(named=True)
    ]
    explained = (
        "Figures are medians over a setting's instances, which are its synchronised bursts. EB "
        "(effective bandwidth) is a node's bandwidth, and EAB (effective aggregate bandwidth) a "
        "whole burst's, over the peak of the targets that it wrote to."
    )
    return [explained, Table.of(rows), *_peak(survey), charts.boxes(survey)]


def _peak(survey: Survey) -> list[str]:
    if survey.peak is None:
        return []
    peak = f"A target's peak is {format_rate(survey.peak)}"
    if (estimate := survey.estimated_peak) is None:
        return [f"{peak}, as the map says."]
    cached = f" These settings were faster, but seem to show a cache: {listed(estimate.cached, 3)}."
    return [
        f"{peak}, estimated from the setting '{estimate.setting}'. That is too low unless the "
        "setting saturates a target; a map can give the true peak." + cached * bool(estimate.cached)
    ]


def _stages(survey: Survey) -> list[Block]:
    rows: list[list[str | Toned]] = [
        [
            STAGE_NAMES[stage],
            setting,
            format_rate(speed),
            Toned(_share(eab), "bad" if limits else "plain"),
        ]
        for stage, setting, _, speed, eab, limits in survey.stages.rows()
    ]
    return [Table(("Path", "Best setting", "Bandwidth", "EAB"), rows)] if len(rows) > 1 else []


def _stragglers(survey: Survey) -> list[Block]:
    rows = [
        [charts.GAIN_NAMES[gain].capitalize(), *(f"{value:+,.0%}" for value in quantiles.values())]
        for gain, quantiles in survey.gains.items()
    ]
    table = Table(("Without", "Median gain", "90th percentile", "99th"), rows)
    blocks: list[Block] = [table, charts.gains(survey)] if rows else []
    return blocks + ([charts.spread(survey)] if len(survey.relative) else [])


def _sequences(survey: Survey) -> list[Block]:
    rows = [
        {
            "Lowest share": f"{row['threshold']:.0%}",
            "Place": "in it" if row["low"] else "out of it",
            "Sequences": f"{row['count']:,}",
            "Median measures": f"{row['median_measures']:g}",
            "Longest": f"{row['longest_measures']:,}",
            "Median time": format_seconds(row["median_seconds"]),
            "90% within": format_seconds(row["p90_seconds"]),
        }
        for row in survey.sequence_summary.iter_rows(named=True)
    ]
    explained = (
        "Some measures are the lowest of their setting on any machine, however healthy, and a "
        "target that is always slow is not always among them. This shows how long a target stays "
        "there, and so how quickly conditions change. It is no verdict on any target."
    )
    return [explained, Table.of(rows), charts.sequences(survey)] if rows else []


def _locality(survey: Survey) -> list[Block]:
    rows = [
        (c.setting, c.measure, f"{c.sets:,}", f"{c.estimate:+.2f}", _between(c.low, c.high))
        for c in survey.correlations
    ]
    table = Table(("Setting", "Against", "Runs", "Rank correlation", "Interval"), rows)
    if survey.node_sets.is_empty():
        return []
    return [
        table if rows else "Too few runs differ in placement to test it.",
        charts.locality(survey),
    ]


def _sharing(survey: Survey) -> list[Block]:
    rows = [
        {
            "Setting": row["setting"],
            "Comparisons": f"{row['pairs']:,}",
            "Independent / shared": _share(row["estimate"]) if row["estimate"] else "undecided",
            "95% interval": _between(row["low"], row["high"]),
            # An undecided setting's single ratios may be those of its targets.
            "Quartiles": _between(row["estimate"] and row["lower_quartile"], row["upper_quartile"]),
            "At least 1.2": f"{row['share_above_1_2']:.0%}" if row["estimate"] else "-",
        }
        for row in survey.sharing_summary.iter_rows(named=True)
    ]
    explained = (
        "Bursts on the same targets are compared where there are such. Others are first divided by "
        "their targets' speed, where that is known."
    )
    if not rows:
        return []
    chart = [charts.sharing(survey)] if survey.sharing_summary["estimate"].count() else []
    return [Table.of(rows), explained, *chart]


def _component_data(table: pl.DataFrame) -> list[dict[str, Any]]:
    return table.select(
        "id",
        *(
            pl.struct(**{name: f"{score}_{name}" for name in STATISTICS}).alias(score)  # type: ignore[call-overload]
            for score in ("leb", "peb")
        ),
        "verdict",
        pl.struct(low="speed_low", estimate="speed", high="speed_high").alias("speed"),
        "low_share",
        "longest_spell",
        "measures",
        "note",
    ).to_dicts()


def _data(survey: Survey) -> dict[str, Any]:
    components = {f"{kind}s": _component_data(table) for kind, table in survey.components.items()}
    return (
        {"servers": []}
        | components
        | {
            "measures": len(survey.scored),
            "target_peak_bytes_per_second": survey.peak,
            "settings": survey.settings.to_dicts(),
            "reads": survey.read_settings.to_dicts(),
            "stages": survey.stages.to_dicts(),
            "straggler_gains": {gain.removeprefix("gain_"): v for gain, v in survey.gains.items()},
            "sequences": survey.sequence_summary.to_dicts(),
            "rhythms": {
                rhythm.period: {"differs": rhythm.differs, "peb": rhythm.scores.to_dicts()}
                for rhythm in survey.rhythms
            },
            "locality": [asdict(link) for link in survey.correlations],
            "sharing": survey.sharing_summary.to_dicts(),
        }
    )
