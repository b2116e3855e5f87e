"""The scorecard's page."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from iotwin.features.results.offer import page_cautions, setting
from iotwin.features.scorecard import charts
from iotwin.features.scorecard.checkpoints import CheckpointErrors, checkpoint_errors
from iotwin.features.scorecard.estimates import CONFIDENCE, Estimate
from iotwin.features.scorecard.export import scorecard_json
from iotwin.features.scorecard.scores import Contest, Judged, Scorecard, Verdict, leaders
from iotwin.page.blocks import Block, Facts, Page, Section, Table, Tone, Toned
from iotwin.page.words import listed, names_by_text, per_second
from iotwin.running.results.stored import Results
from iotwin.support.units import counted, format_rate, format_seconds

_TONES: dict[Verdict, Tone] = {
    "pass": "good",
    "valid": "plain",
    "too close to call": "caution",
    "fail": "bad",
    "invalid": "bad",
}
_OUTCOMES: dict[Verdict, str] = {
    "pass": "Meets every threshold",
    "too close to call": "Too close to a threshold to call",
    "fail": "Misses a threshold",
    "invalid": "Has an invalid result",
}
_SPELLINGS: dict[str, Callable[[float], str]] = {
    "seconds": format_seconds,
    "metadata_rate": per_second,
    "calls": per_second,
    "utilisation": "{:.1%}".format,
    "score": lambda points: f"{points:,.0f}" if points >= 100 else f"{points:.3g}",
}
_PLATFORM = ("Started", "Nodes", "Kinds of node", "Storage", "Mounts", "MPI", "Libraries")
_MOST_CHARTS = 12
_HOW_TO_READ = (
    f"Each figure is a mean of repeats, with its {CONFIDENCE:.0%} interval in brackets. The score "
    "is the weighted geometric mean of a system's speeds, with the highest set to 100."
)


def scorecard_page(card: Scorecard, originals: Sequence[Path] = ()) -> Page:
    errors = [checkpoint_errors(card, log) for log in originals]
    entries = [list(same) for _, same in groupby(card.contests, lambda one: one.entry.name)]
    tuning = [chart for contest in card.contests for chart in charts.tuning_charts(contest)]
    scaling = [chart for contests in entries for chart in charts.scaling_charts(contests)]
    sections = [
        Section("Scorecard", [_scores_table(card), _HOW_TO_READ]),
        Section("Thresholds", _thresholds(card)),
        Section("Broken rules", list(_broken(card))),
        Section("Error of each checkpoint", _checkpoints(errors)),
        Section("Bandwidth over the run", charts.over_run_charts(card)),
        Section("Striping and interfaces", _first(tuning)),
        Section("Scaling", _first(scaling)),
        Section("What the Workloads lack", _lacks(card), in_terminal=False),
        Section("Platforms", [_platforms(card)], in_terminal=False),
    ]
    data = scorecard_json(card)
    if errors:
        data["checkpoint_errors"] = {one.title: one.errors.tolist() for one in errors}
    title = f"Scorecard of {card.suite.name}"
    return Page(title, _verdict(card), sections, _cautions(card), data, failed=not card.is_accepted)


def _spelt(name: str, figure: Estimate) -> str:
    spell = _SPELLINGS.get(name, format_rate)
    low, high = map(spell, figure.ends)
    return spell(figure.value) + ("" if figure.low is None else f" ({low} to {high})")


def _lead(estimates: Mapping[str, Estimate]) -> Toned:
    ahead = leaders(estimates)
    if len(estimates) < 2:
        return Toned("-")
    if len(ahead) > 1:
        return Toned(f"too close to call: {listed(ahead)}", "caution")
    return Toned(ahead[0])


def _verdict(card: Scorecard) -> Toned:
    sentences = []
    tone: Tone = "good"
    if len(card.scores) > 1:
        first, second = sorted(card.scores, key=lambda name: -card.scores[name].value)[:2]
        ahead = leaders(card.scores)
        sentences.append(
            f"{first} scores highest: 100, against {card.scores[second].value:.3g} for {second}"
            if len(ahead) == 1
            else f"The highest score is too close to call among {listed(ahead)}"
        )
        tone = "good" if len(ahead) == 1 else "caution"
    verdicts = {system: card.verdict(system) for system in card.systems}
    for verdict, outcome in _OUTCOMES.items():
        if systems := [system for system in verdicts if verdicts[system] == verdict]:
            sentences.append(f"{outcome}: {listed(systems)}")
    if not card.is_accepted:
        tone = "bad" if {"fail", "invalid"} & {*verdicts.values()} else "caution"
    sentences = sentences or ["Every result is valid, and the suite sets no threshold"]
    return Toned(". ".join(sentences) + ".", tone)


def _scores_table(card: Scorecard) -> Table:
    def pace(contest: Contest, one: Judged) -> str:
        if one.speed is None:
            return "invalid"
        text = _spelt(one.unit, one.speed)
        if one.unit == "runs":
            text = _spelt("seconds", one.figures["seconds"])
        tuning = one.results.setting.label_without(contest.values)
        return text + f" with {tuning}" * bool(tuning)

    def cell(contest: Contest, system: str) -> Toned:
        one, fastest = contest.best(system), contest.fastest(system)
        text = pace(contest, one) + f"; fastest: {pace(contest, fastest)}" * (fastest is not one)
        return Toned(f"{one.verdict}: " * bool(one.checks) + text, _TONES[one.verdict])

    total = sum(contest.weight for contest in card.contests)
    rows: list[list[str | Toned]] = [
        [
            contest.title,
            f"{contest.weight / (total or 1):.0%}",
            *(cell(contest, system) for system in card.systems),
            _lead(contest.speeds),
        ]
        for contest in card.contests
    ]
    scores = (
        _spelt("score", card.scores[system]) if system in card.scores else "none"
        for system in card.systems
    )
    columns = ["Workload", "Weight", *card.systems, "Fastest"]
    if len(card.systems) == 1:
        return Table(columns[:-1], [row[:-1] for row in rows], len(rows))
    return Table(columns, [["Score", "", *scores, _lead(card.scores)], *rows], len(rows) + 1)


def _thresholds(card: Scorecard) -> list[Block]:
    def cell(one: Judged, name: str) -> Toned:
        verdict = one.checks.get(name, "invalid")
        if name in one.figures:
            return Toned(f"{verdict}: {_spelt(name, one.figures[name])}", _TONES[verdict])
        return Toned(verdict + ": the Workload has no such figure" * bool(one.checks), "bad")

    rows: list[list[str | Toned]] = [
        [
            contest.title,
            ("time at most " if name == "seconds" else f"{name.replace('_', ' ')} at least ")
            + _spelt(name, Estimate(limit)),
            *(cell(contest.best(system), name) for system in card.systems),
        ]
        for contest in card.contests
        for name, limit in contest.entry.require
        if limit is not None
    ]
    return [Table(["Workload", "Threshold", *card.systems], rows, len(rows))] if rows else []


def _settings(card: Scorecard) -> Iterator[tuple[str, str, Judged]]:
    for system in card.systems:
        for contest in card.contests:
            for one in contest.by_system[system]:
                yield system, contest.entry.title(one.results.setting), one


def _broken(card: Scorecard) -> Iterator[Block]:
    for system, title, one in _settings(card):
        yield from (f"{system}, {title}: {rule}" for rule in one.results.broken)


def _cautions(card: Scorecard) -> list[str]:
    cautions = []
    if single := [entry.name for entry in card.suite.entries if entry.repeats < 2]:
        cautions.append(
            f"One repeat gives no interval, so no system is called faster, and thresholds are "
            f"judged by that one run: {listed(single)}."
        )
    cautions += [
        f"{system} has {counted(results.missing, 'run')} to go, so it may not count with its best."
        for system, results in card.systems.items()
        if results.missing
    ]
    said = names_by_text(
        (system, caution)
        for system, _, one in _settings(card)
        if one.results.results
        for caution in page_cautions(one.results.results)
    )
    return cautions + [f"{listed(systems)}: {text}" for text, systems in said.items()]


def _checkpoints(errors: Sequence[CheckpointErrors]) -> list[Block]:
    rows = [
        (one.title, str(one.log), *(f"{f(np.abs(one.errors)):.2%}" for f in (np.mean, np.max)))
        for one in errors
    ]
    columns = ("Workload", "Job", "Mean error", "Worst error")
    return [Table(columns, rows), charts.checkpoint_chart(errors)] if errors else []


def _first(blocks: Sequence[Block]) -> list[Block]:
    rest = (
        f"These are the first {_MOST_CHARTS} of {len(blocks):,} charts; --export has every figure."
    )
    return [*blocks[:_MOST_CHARTS], *[rest] * (len(blocks) > _MOST_CHARTS)]


def _lacks(card: Scorecard) -> list[Block]:
    pairs: dict[tuple[str, str], None] = {}
    for contest in card.contests:
        for one in (one for results in contest.by_system.values() for one in results):
            lacks = one.results.results.workload.lacks if one.results.results else []
            sentences = [*(lack.sentence for lack in lacks), *one.results.setting.losses]
            pairs |= dict.fromkeys((contest.entry.name, sentence) for sentence in sentences)
    return [Facts(list(pairs))] if pairs else []


def _platforms(card: Scorecard) -> Table:
    """Of each system's run on the most nodes."""
    runs: dict[str, list[Results]] = {system: [] for system in card.systems}
    for system, _, one in _settings(card):
        runs[system] += filter(None, [one.results.results])
    columns = {}
    for system, found in runs.items():
        widest = max(found, key=lambda run: len(run.manifest.hosts), default=None)
        facts = setting(widest.manifest) if widest else []
        columns[system] = {name: value for name, value in facts if name in _PLATFORM}
    return Table.side_by_side(columns)
