"""The one reader of what `suite run` or a suite's kit left. docs/suites.md describes the files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from iotwin.running.platform import Platform
from iotwin.running.results.doubts import CHANGED_KIT, MISCOUNTED
from iotwin.running.results.kit import read_conditions
from iotwin.running.results.records import COMPLETION
from iotwin.running.results.stored import WORKLOAD, Results, join_results, read_results
from iotwin.running.rules import broken_rules
from iotwin.running.studies.store import digest_of, open_study
from iotwin.running.suites.description import (
    DESCRIPTION,
    FORMAT,
    FORMAT_VERSION,
    DescribedEntry,
    Setting,
    Suite,
)
from iotwin.running.suites.figures import Figures, figures_of
from iotwin.support.errors import InputError, refuse_newer
from iotwin.support.text import read_json, read_text
from iotwin.support.units import counted
from iotwin.workload.validation import validate

# Lines of `name=value`: the label, the storage, and whether striped settings were skipped.
CONDITIONS = "suite.txt"
STUDY = "study"
_KIT_REPEATS = "repeats"


@dataclass(frozen=True)
class SettingResults:
    setting: Setting
    # Of each finished repeat, in order.
    repeats: list[Figures]
    # The same repeats as one run's Results, or None without any. Its rows serve `phase_instances`
    # (each checkpoint's size, time and bandwidth), `cumulative_bytes` and `summarise_phases`.
    results: Results | None
    # A sentence for each, which begins with the rule's name and a colon.
    broken: list[str]
    # By --skip-striping. Such a setting is invalid, but the results can be whole without it.
    is_skipped: bool = False

    @property
    def verdict(self) -> Literal["valid", "invalid"]:
        return "invalid" if self.broken else "valid"


@dataclass(frozen=True)
class EntryResults:
    entry: DescribedEntry
    settings: list[SettingResults]


@dataclass(frozen=True)
class SuiteResults:
    """Results answer the same suite if and only if they have the same `suite.digest`."""

    directory: Path
    label: str
    suite: Suite
    # Of the repeat with the most nodes; None if none recorded one.
    platform: Platform | None
    entries: list[EntryResults]

    @property
    def missing(self) -> int:
        """The repeats that have yet to finish."""
        return sum(
            one.entry.repeats - len(setting.repeats)
            for one in self.entries
            for setting in one.settings
            if not setting.is_skipped
        )

    @property
    def is_whole(self) -> bool:
        return not self.missing


def is_suite_results(path: Path) -> bool:
    return (path / DESCRIPTION).is_file() and (path / CONDITIONS).is_file()


def read_description(directory: Path) -> Suite:
    data = read_json(directory / DESCRIPTION) if is_suite_results(directory) else None
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise InputError(
            "holds no results of a suite",
            place=directory,
            remedy="Name the directory that 'iotwin suite run' or a suite's run.sh made.",
        )
    refuse_newer("suite results", data.get("version"), FORMAT_VERSION, directory)
    return validate(Suite, data, str(directory / DESCRIPTION))


def read_suite_results(directory: Path) -> SuiteResults:
    suite, conditions = read_description(directory), read_conditions(directory / CONDITIONS)
    if not conditions.get("label"):
        raise InputError("is damaged: it has no label", place=directory / CONDITIONS)
    if "targets" not in conditions:
        raise InputError("is cut short", place=directory / CONDITIONS)
    skips = conditions.get("skip_striping") == "true"
    finished: dict[int, list[Path]] = {}
    for setting, path in _finished(directory, suite, skips):
        finished.setdefault(setting.number, []).append(path)
    entries = [
        EntryResults(
            entry,
            [
                SettingResults(setting, [], None, ["complete: skipped by --skip-striping."], True)
                if skips and setting.is_striped
                else _read_setting(suite, entry, setting, finished.get(setting.number, []))
                for setting in entry.settings
            ],
        )
        for entry in suite.entries
    ]
    platforms = (
        repeat.observation.platform
        for entry in entries
        for setting in entry.settings
        for repeat in (setting.results.manifest.repeats if setting.results else ())
        if repeat.observation and repeat.observation.platform
    )
    platform = max(platforms, key=lambda one: len(one.nodes), default=None)
    return SuiteResults(directory, conditions["label"], suite, platform, entries)


def _finished(directory: Path, suite: Suite, skips: bool) -> Iterator[tuple[Setting, Path]]:
    """The results directory of each finished repeat, round by round."""
    study = open_study(directory / STUDY) if (directory / STUDY).is_dir() else None
    for round_ in range(1, suite.rounds + 1):
        settings = [setting for _, setting in suite.settings(round_, skip_striping=skips)]
        if study is None:
            paths = (directory / _KIT_REPEATS / f"{round_}-{one.number}" for one in settings)
            pairs = zip(settings, paths, strict=True)
            yield from (pair for pair in pairs if (pair[1] / "run1" / COMPLETION).exists())
        elif settings:
            plan, done = (run := study.run(round_)).plan(), set(run.finished())
            if len(plan.conditions) != len(settings):
                raise InputError(f"was planned for another {DESCRIPTION}", place=run.directory)
            for number, instance in enumerate(plan.instances, start=1):
                if number in done:
                    yield settings[instance.condition], run.results_path(number)


def _read_setting(
    suite: Suite, entry: DescribedEntry, setting: Setting, paths: Sequence[Path]
) -> SettingResults:
    broken = []
    if len(paths) < entry.repeats:
        broken.append(f"complete: {len(paths)} of {entry.repeats} repeats have finished.")
    if not paths:
        return SettingResults(setting, [], None, broken)
    first = read_results(paths[0])
    repeats = [first, *(read_results(path, first.workload) for path in paths[1:])]
    for path, repeat in zip(paths, repeats, strict=True):
        if not repeat.is_complete or len(repeat.manifest.repeats) != 1:
            raise InputError("is damaged: it should hold one finished repeat", place=path)
        broken += (f"unchanged: {cause}" for cause in _changes(suite, setting, path, repeat))
    # A copy would pass for perfect agreement, and narrow every interval.
    if len({_mark(repeat) for repeat in repeats}) < len(repeats):
        broken.append("complete: a repeat is a copy of another.")
    results = join_results(repeats)
    observed = [repeat.observation for repeat in results.manifest.repeats if repeat.observation]
    broken += broken_rules(entry.rules, observed, first.workload, setting.shape.binding({}))
    return SettingResults(
        setting, list(map(figures_of, repeats)), results, [*dict.fromkeys(broken)]
    )


def _mark(repeat: Results) -> tuple[float, int]:
    return repeat.manifest.repeats[0].seconds, int(repeat.rows.hash_rows().sum())


def _changes(suite: Suite, setting: Setting, path: Path, repeat: Results) -> Iterator[str]:
    """How a repeat differs from what the suite asked for."""
    manifest, shape = repeat.manifest, setting.shape
    if digest_of(read_text(path / WORKLOAD)) != setting.digest:
        yield "another Workload was run than the suite's."
    if manifest.time_scale != suite.time_scale:
        yield f"compute gaps were scaled by {manifest.time_scale:g}, not {suite.time_scale:g}."
    found = repeat.manifest.repeats[0].observation
    counts = sorted(Counter(found.node_of if found else ()).values())
    if counts != [shape.ranks_per_node] * shape.nodes:
        yield (
            f"the ranks lay on {counted(len(counts), 'node')}, up to {max(counts, default=0):,} "
            f"on each, not {shape.ranks_per_node:,} on each of {shape.nodes:,}."
        )
    for warning in manifest.warnings:
        if warning.startswith((CHANGED_KIT, MISCOUNTED)):
            yield warning[0].lower() + warning[1:]
