"""All that is said of a folder, apart from how it is shown."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from iotwin.features.diagnose.fleet import TargetScore, score_targets
from iotwin.features.diagnose.folder.entries import Entry, settle
from iotwin.features.diagnose.folder.groups import Group, Grouping, Sums, groups_of, sums_of
from iotwin.features.diagnose.folder.selection import Filtered, Selection
from iotwin.features.diagnose.job import Diagnosis

# Each log that was left out, with the reason.
Unreadable = Sequence[tuple[Path, str]]


@dataclass(frozen=True)
class View:
    """What the user asks to see of a folder."""

    selection: Selection = field(default_factory=Selection)
    grouping: Grouping = field(default_factory=Grouping)
    ranks_per_node: int | None = None


@dataclass(frozen=True)
class Survey:
    view: View
    # The chosen logs, those that lose most seconds first.
    entries: Sequence[Entry]
    # The same without copies, those that lose most node-hours first. All sums are of these.
    ranked: Sequence[Entry]
    filtered: Sequence[Filtered]
    total: Group
    groups: dict[tuple[str, ...], list[Group]]
    period: str
    periods: Sequence[Group]
    targets: Sequence[TargetScore]
    unreadable: Unreadable
    cautions: Sequence[str]

    @property
    def jobs(self) -> list[Diagnosis]:
        return [entry.job for entry in self.entries]

    @property
    def sums(self) -> Sums:
        return self.total.sums


def survey(found: Sequence[Entry], unreadable: Unreadable, view: View) -> Survey:
    # Before the filters, so that no choice of jobs changes what one of them cost.
    settled = settle(found, view.ranks_per_node)
    entries, filtered = view.selection.apply(settled)
    entries.sort(key=lambda entry: -entry.job.seconds_lost)
    ranked = sorted((e for e in entries if not e.copy_of), key=lambda e: -e.node_hours_lost)
    period = view.grouping.period_for(ranked)
    (total,) = groups_of(ranked, (), period) or [Group({}, sums_of([]), None)]
    return Survey(
        view,
        entries,
        ranked,
        filtered,
        total,
        {keys: groups_of(ranked, keys, period) for keys in view.grouping.tables},
        period,
        groups_of(ranked, ("period",), period),
        score_targets([_with_counted_rates(entry) for entry in entries]),
        unreadable,
        list(view.selection.cautions(settled)),
    )


def _with_counted_rates(entry: Entry) -> Diagnosis:
    if len(entry.counted) == len(entry.parts):
        return entry.job
    chosen = {name for part in entry.counted for name in (part.mount, part.type)}
    return replace(entry.job, rates=[rates for rates in entry.job.rates if rates.system in chosen])
