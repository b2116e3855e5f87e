"""What a survey comes to, in sentences."""

from collections.abc import Sequence

import polars as pl

from iotwin.features.stragglers.pages.charts import WEEKDAYS
from iotwin.features.stragglers.sharing import LEAST_COMPARISONS
from iotwin.features.stragglers.survey import Survey
from iotwin.features.stragglers.through_time import Rhythm
from iotwin.page.blocks import Toned
from iotwin.page.words import listed
from iotwin.running.results.evidence import NORMAL_ABOVE
from iotwin.running.results.standing import CONFOUNDED
from iotwin.support.units import counted, format_rate

STAGE_NAMES = {
    "pipeline": "One node to one target",
    "target": "Many nodes to one target",
    "node": "One node to many targets",
    "server": "Many nodes to one server",
    "system": "Many nodes to many targets",
}
_SPELLS_TOLD = 3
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
    if ties := _ties(survey):
        return Toned(f"Something is slow, but these measures cannot tell {listed(ties, 3)}", "bad")
    targets = survey.components["target"]
    if not any(table["speed"].count() for table in survey.components.values()):
        return None
    if undecided := len(_with_verdict(targets, "undecided")):
        return Toned(
            f"Nothing is shown to be slow, but {undecided:,} of {counted(len(targets), 'target')} "
            f"{'is' if undecided == 1 else 'are'} undecided",
            "caution",
        )
    is_open = (pl.col("note") == CONFOUNDED) | (pl.col("speed_high") < NORMAL_ABOVE)
    if suspects := [
        f"{kind} {name}"
        for kind, table in survey.components.items()
        for name in table.filter(is_open).sort("speed")["id"]
    ]:
        return Toned(
            f"Nothing is shown to be slow, but these measures cannot clear {listed(suspects, 3)}",
            "caution",
        )
    return Toned(
        f"All {len(targets):,} targets are normal, and no node is shown to be slow", "good"
    )


def _ties(survey: Survey) -> list[str]:
    """Each two components of which one is slow, and the measures cannot say which."""
    ties: dict[frozenset[str], str] = {}
    for kind, table in survey.components.items():
        for name, rival in table.filter(pl.col("rival") != "").select("id", "rival").rows():
            ties.setdefault(frozenset((f"{kind} {name}", rival)), f"{kind} {name} from {rival}")
    return list(ties.values())


def conclusions(survey: Survey) -> list[tuple[str, str]]:
    found = [
        (f"{kind.capitalize()}s", _tally(table))
        for kind, table in survey.components.items()
        if len(table) > 1
    ]
    if ties := _ties(survey):
        found.append(
            (
                "Undecided",
                f"Something is slow, but the measures cannot tell {listed(ties, 3)}. Let each node "
                "write to several targets, and measure two or more targets of each server, as "
                "'iotwin study run slow-targets' does.",
            )
        )
    for stage in survey.stages.filter("limits").iter_rows(named=True):
        share = f"{format_rate(stage['bytes_per_second'])}, {stage['eab']:.0%} of the targets' peak"
        found.append(("Limit", f"{_LIMITS[stage['stage']]}: at best {share}."))
    if gains := survey.gains:
        found.append(
            (
                "Stragglers",
                f"The median burst would be {gains['gain_one']['median']:.0%} faster without its "
                f"slowest writer, and {gains['gain_all']['median']:.0%} faster if all kept "
                "up with the fastest.",
            )
        )
    if spells := _spells(survey):
        found.append(("Low spells", spells))
    found += [(r.period.capitalize(), _rhythm(r)) for r in survey.rhythms if r.differs is not None]
    for link in survey.correlations:
        if link.low > 0 or link.high < 0:
            what = "more scattered nodes" if link.measure == "distance" else "more routers"
            pace = "faster" if link.low > 0 else "slower"
            found.append(("Locality", f"Runs with {what} are {pace} in {link.setting}."))
    if len(survey.sharing):
        found.append(("Sharing", _sharing(survey.sharing_summary)))
    return found


def _spells(survey: Survey) -> str:
    """From the very measures that made a verdict transient, so the two cannot disagree."""
    sentences = [
        f"{kind.capitalize()} {name} was low in {share:.0%} of its measures, and for at most "
        f"{counted(longest, 'measure')} in a row."
        for kind, table in survey.components.items()
        for name, share, longest in table.filter(verdict="transient")
        .sort("low_share", descending=True, maintain_order=True)
        .select("id", "low_share", "longest_spell")
        .rows()
    ]
    rest = len(sentences) - _SPELLS_TOLD
    return " ".join(sentences[:_SPELLS_TOLD] + [f"--json has {rest:,} more."] * (rest > 0))


def _sharing(summary: pl.DataFrame) -> str:
    known = summary.drop_nulls("estimate").sort("estimate")
    if known.is_empty():
        return (
            "The cost of sharing a file is undecided. It takes at least "
            f"{LEAST_COMPARISONS} bursts of each kind on the same targets."
        )
    least, most = (
        f"{estimate:.2f} times as fast as a shared one (95% interval {low:.2f} to {high:.2f})"
        for low, estimate, high in known.select("low", "estimate", "high")[[0, -1]].rows()
    )
    if len(summary) == 1:
        return f"Independent files are {most}."
    others = f" In {known['setting'][0]} they are {least}." * (len(known) > 1)
    return f"In {known['setting'][-1]}, independent files are {most}.{others}"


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

    def when(slot: int) -> str:
        return f"at {slot}:00" if rhythm.period == "hour" else f"on {WEEKDAYS[slot - 1]}"

    worst, best = (
        f"{when(slot)} ({median:.0%})"
        for slot, median in ordered.select("slot", "median")[[0, -1]].rows()
    )
    return (
        f"Bandwidth depends on the {rhythm.period}. As a share of the fastest like write, it is "
        f"lowest {worst} and highest {best}."
    )
