"""Judges each system's results against a suite's thresholds, and against the other systems."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Literal, get_args

from iotwin.features.scorecard.estimates import Estimate, mean_of, mean_rate, weighted
from iotwin.running.results.bandwidth import METADATA_CALLS, MOVED
from iotwin.running.results.stored import Results
from iotwin.running.rules import has_deadline
from iotwin.running.suites.description import DescribedEntry, Setting, Suite
from iotwin.running.suites.figures import Figures
from iotwin.running.suites.results import SettingResults, SuiteResults
from iotwin.support.errors import InputError

# From best to worst. `valid` is for an entry without thresholds.
Verdict = Literal["pass", "valid", "too close to call", "fail", "invalid"]
_BEST_FIRST = get_args(Verdict)
# These change how the same work is done, so each system counts with its best.
TUNING = ("stripes", "stripe_size", "api")
RATES = ("write_bandwidth", "read_bandwidth", "metadata_rate")
FIGURES = tuple(field.name for field in fields(Figures))


@dataclass(frozen=True)
class Judged:
    """One setting on one system."""

    results: SettingResults
    figures: dict[str, Estimate]
    # By figure, for each threshold. Empty if the result is invalid.
    checks: dict[str, Verdict]
    # Runs a second; but bytes or calls a second where a deadline fixes the time, not the work.
    speed: Estimate | None
    unit: Literal["runs", "bytes", "calls"] = "runs"

    @property
    def verdict(self) -> Verdict:
        if self.speed is None:
            return "invalid"
        return max(self.checks.values(), key=_BEST_FIRST.index, default="valid")


@dataclass(frozen=True)
class Contest:
    """One piece of work: the settings of an entry that differ only in their tuning."""

    entry: DescribedEntry
    # What sets it apart from the entry's other contests.
    values: dict[str, str]
    weight: float
    by_system: dict[str, list[Judged]]

    @property
    def title(self) -> str:
        return " ".join([self.entry.name, *(f"{k}={v}" for k, v in self.values.items())])

    def best(self, system: str) -> Judged:
        """The setting by which thresholds are judged."""
        return min(self._by_speed(system), key=lambda one: _BEST_FIRST.index(one.verdict))

    def fastest(self, system: str) -> Judged:
        """The setting that is ranked and scored, so that no threshold can change an order."""
        return self._by_speed(system)[0]

    def _by_speed(self, system: str) -> list[Judged]:
        def slowness(one: Judged) -> tuple[bool, float]:
            return one.results.is_skipped, -one.speed.value if one.speed else 0

        return sorted(self.by_system[system], key=slowness)

    @property
    def speeds(self) -> dict[str, Estimate]:
        found = {system: self.fastest(system).speed for system in self.by_system}
        return {system: speed for system, speed in found.items() if speed}


@dataclass(frozen=True)
class Scorecard:
    suite: Suite
    systems: dict[str, SuiteResults]
    contests: list[Contest]
    # The highest is 100. A system has none if a result that carries weight is invalid.
    scores: dict[str, Estimate]

    def verdict(self, system: str) -> Verdict:
        found = {contest.best(system).verdict for contest in self.contests}
        worst = max(found, key=_BEST_FIRST.index)
        return "pass" if worst == "valid" and "pass" in found else worst

    @property
    def is_accepted(self) -> bool:
        return all(self.verdict(system) in ("pass", "valid") for system in self.systems)


def leaders(estimates: Mapping[str, Estimate]) -> list[str]:
    """The highest, and after it those that are not clearly lower."""
    ranked = sorted(estimates, key=lambda name: -estimates[name].value)
    return [name for name in ranked if not estimates[ranked[0]].is_clearly_above(estimates[name])]


def score(given: Sequence[SuiteResults]) -> Scorecard:
    suite = given[0].suite
    for one in given:
        if one.suite.digest != suite.digest:
            raise InputError(
                f"answers another suite than {given[0].directory}: {_difference(suite, one.suite)}",
                place=one.directory,
                remedy="Run the same suite on every system.",
            )
    uses = Counter(one.label for one in given)
    systems = {one.label + f" ({one.directory})" * (uses[one.label] > 1): one for one in given}
    contests = [
        contest
        for position, entry in enumerate(suite.entries)
        for contest in _contests(
            entry, {name: one.entries[position].settings for name, one in systems.items()}
        )
    ]
    return Scorecard(suite, systems, contests, _scores(contests, list(systems)))


def _difference(first: Suite, second: Suite) -> str:
    for one, other in zip(first.entries, second.entries, strict=False):
        if keys := [key for key, value in one if value != getattr(other, key)]:
            what = "Workload or settings" if keys[0] == "settings" else f"'{keys[0]}'"
            return f"the entry '{one.name}' differs in its {what}"
    return f"it differs in its {next(key for key, value in first if value != getattr(second, key))}"


def work_of(setting: Setting) -> dict[str, str]:
    return {name: value for name, value in setting.values.items() if name not in TUNING}


def _contests(entry: DescribedEntry, found: Mapping[str, list[SettingResults]]) -> list[Contest]:
    works = list(map(dict, dict.fromkeys((*work_of(one).items(),) for one in entry.settings)))

    def tunings(settings: list[SettingResults], work: dict[str, str]) -> list[Judged]:
        alike = [one for one in settings if work_of(one.setting) == work]
        return [_judged(entry, one, sum(not one.broken for one in alike) or 1) for one in alike]

    return [
        Contest(
            entry,
            work,
            entry.weight / len(works),
            {system: tunings(settings, work) for system, settings in found.items()},
        )
        for work in works
    ]


def _judged(entry: DescribedEntry, found: SettingResults, best_of: int) -> Judged:
    if found.broken or found.results is None:
        return Judged(found, {}, {}, None)
    figures = {
        name: (mean_rate if name in RATES else mean_of)(values, best_of)
        for name in FIGURES
        if all(values := [getattr(repeat, name) for repeat in found.repeats])
    }
    if (busy := figures.get("utilisation")) and busy.high:
        figures["utilisation"] = replace(busy, high=min(busy.high, 1))
    checks = {
        name: _check(figures.get(name), limit, is_ceiling=name == "seconds")
        for name, limit in entry.require
        if limit is not None
    }
    if not has_deadline(found.results.workload):
        return Judged(found, figures, checks, figures["seconds"].inverse())
    unit, amounts = _amounts(found.results)
    rates = [amount / one.seconds for amount, one in zip(amounts, found.repeats, strict=True)]
    return Judged(found, figures, checks, mean_rate(rates, best_of), unit)


def _amounts(results: Results) -> tuple[Literal["bytes", "calls"], list[int]]:
    sums = results.rows.group_by("repeat").agg(bytes=MOVED.sum(), calls=METADATA_CALLS.sum())
    unit: Literal["bytes", "calls"] = "bytes" if sums["bytes"].sum() else "calls"
    return unit, sums.sort("repeat")[unit].clip(lower_bound=1).to_list()


def _check(figure: Estimate | None, limit: float, *, is_ceiling: bool) -> Verdict:
    if figure is None:
        return "fail"
    met = [end <= limit if is_ceiling else end >= limit for end in figure.ends]
    return "pass" if all(met) else "too close to call" if any(met) else "fail"


def _scores(contests: Sequence[Contest], systems: Sequence[str]) -> dict[str, Estimate]:
    counted = [(contest.speeds, contest.weight) for contest in contests if contest.weight]
    raw = {
        system: weighted([speeds[system] for speeds, _ in counted], [w for _, w in counted])
        for system in systems
        if counted and all(system in speeds for speeds, _ in counted)
    }
    highest = max((one.value for one in raw.values()), default=1)
    return {system: one.inverse().inverse(100 / highest) for system, one in raw.items()}
