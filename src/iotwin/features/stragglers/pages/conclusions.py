"""What a survey comes to, in sentences."""

from collections.abc import Sequence

import polars as pl

from iotwin.features.stragglers.pages.charts import WEEKDAYS
from iotwin.features.stragglers.survey import Survey
from iotwin.features.stragglers.through_time import Rhythm
from iotwin.page.blocks import Toned
from iotwin.page.words import listed
from iotwin.support.units import format_rate, format_seconds

STAGE_NAMES = {
    "pipeline": "One node to one target",
    "target": "Many nodes to one target",
    "node": "One node to many targets",
    "server": "Many nodes to one server",
    "system": "Many nodes to many targets",
}
_LIMITS = {
    "pipeline": "A single node cannot fill a target",
    "node": "The node limits its own writes",
    "server": "The server limits its targets",
    "system": "Stragglers or a shared stage limit wide bursts",
}


def in_ranges(names: Sequence[str]) -> str:
    """Names, with three or more consecutive numbers as a range."""
    spans: list[list[str]] = []
    for name in names:
        last = spans[-1][-1] if spans else ""
        if last.isdecimal() and len(last) < 12 and name == str(int(last) + 1):
            spans[-1].append(name)
        else:
            spans.append([name])
    parts = [p for span in spans for p in (span if len(span) < 3 else [f"{span[0]}–{span[-1]}"])]
    return listed(parts)


def _with_verdict(table: pl.DataFrame, verdict: str) -> list[str]:
    return table.filter(verdict=verdict)["id"].to_list()


def headline(survey: Survey) -> Toned | None:
    """None if the measures allow no comparison of components."""
    for verdict in ("slow", "transient"):
        parts = [
            f"{len(names):,} of {len(table):,} {kind}s {'is' if len(names) == 1 else 'are'} "
            f"{'slow' if verdict == 'slow' else 'slow at times'}: {in_ranges(names)}"
            for kind, table in survey.components.items()
            if (names := _with_verdict(table, verdict))
        ]
        if parts:
            return Toned("; ".join(parts), "bad" if verdict == "slow" else "caution")
    targets = survey.components["target"]
    if not any(table["speed"].count() for table in survey.components.values()):
        return None
    if undecided := len(_with_verdict(targets, "undecided")):
        return Toned(
            f"Nothing is shown to be slow, but {undecided:,} of {len(targets):,} targets are "
            "undecided",
            "caution",
        )
    return Toned(
        f"All {len(targets):,} targets are normal, and no node is shown to be slow", "good"
    )


def conclusions(survey: Survey) -> list[tuple[str, str]]:
    found = [
        (f"{kind.capitalize()}s", _tally(table))
        for kind, table in survey.components.items()
        if len(table) > 1
    ]
    for stage in survey.stages.filter("limits").iter_rows(named=True):
        share = f"{format_rate(stage['bytes_per_second'])}, {stage['eab']:.0%} of the targets' peak"
        found.append(("Limit", f"{_LIMITS[stage['stage']]}: at best {share}."))
    if gains := survey.gains:
        found.append(
            (
                "Stragglers",
                f"The median instance would gain {gains['gain_one']['median']:.0%} without its "
                f"slowest pair, and {gains['gain_all']['median']:.0%} without any straggler.",
            )
        )
    for low in survey.sequence_summary.filter(threshold=0.1, low=True).iter_rows(named=True):
        time = (
            "" if low["median_seconds"] is None else f" ({format_seconds(low['median_seconds'])})"
        )
        measures = "measure" if low["median_measures"] == 1 else "measures"
        found.append(
            (
                "Low spells",
                f"A target stays in the lowest tenth for a median of {low['median_measures']:g} "
                f"{measures}{time}, and at most for {low['longest_measures']:,}.",
            )
        )
    found += [(r.period.capitalize(), _rhythm(r)) for r in survey.rhythms if r.differs is not None]
    for link in survey.correlations:
        if link.low > 0 or link.high < 0:
            what = "more scattered nodes" if link.measure == "distance" else "more routers"
            pace = "faster" if link.low > 0 else "slower"
            found.append(("Locality", f"Runs with {what} are {pace} in {link.setting}."))
    if len(survey.sharing):
        ratio = survey.sharing.select(pl.col("ratio").median()).item()
        found.append(
            ("Sharing", f"Independent files are {ratio:.2f} times as fast as a shared one.")
        )
    return found


def _tally(table: pl.DataFrame) -> str:
    parts = []
    for verdict in ("slow", "transient", "normal", "undecided"):
        if names := _with_verdict(table, verdict):
            which = f" ({in_ranges(names)})" if verdict in ("slow", "transient") else ""
            parts.append(f"{len(names):,} {verdict}{which}")
    return ", ".join(parts) + "."


def _rhythm(rhythm: Rhythm) -> str:
    if not rhythm.differs:
        return f"No {rhythm.period} is reliably slower than another."
    ordered = rhythm.tested.sort("median")
    worst, best = (
        f"{f'{slot}:00' if rhythm.period == 'hour' else WEEKDAYS[slot - 1]} (PEB {median:.2f})"
        for slot, median in ordered.select("slot", "median")[[0, -1]].rows()
    )
    return f"Bandwidth depends on the {rhythm.period}: lowest {worst}, highest {best}."
