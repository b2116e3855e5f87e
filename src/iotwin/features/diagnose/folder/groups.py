"""Sums over the jobs of each user, program, file system and period."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Literal

from iotwin.features.diagnose.folder.entries import Entry
from iotwin.support.errors import InputError, did_you_mean
from iotwin.support.grouping import grouped

Direction = Literal["rising", "falling", "unclear"]

UNDATED = "(no date)"
# For each period: its first day, given any other, and the most days of logs that it suits.
_PERIODS: dict[str, tuple[Callable[[date], date], float]] = {
    "day": (lambda day: day, 45),
    "week": (lambda day: day - timedelta(day.weekday()), 26 * 7),
    "month": (lambda day: day.replace(day=1), 4 * 366),
    "year": (lambda day: day.replace(month=1, day=1), float("inf")),
}
_NAMES: dict[str, Callable[[Entry], str]] = {
    "user": lambda entry: entry.user,
    "program": lambda entry: entry.job.program,
    "file_system": lambda entry: entry.counted[0].mount,
}
KEYS = (*_NAMES, "period")
# A folder has many groups, so a trend must be unlikely by chance. Fewer periods cannot show that.
_CHANCE, _LEAST_PERIODS = 0.01, 6


@dataclass(frozen=True)
class Grouping:
    """The keys of each table. Without a `period`, the dates of the logs decide it."""

    tables: Sequence[tuple[str, ...]] = tuple((key,) for key in _NAMES)
    period: str | None = None

    @classmethod
    def parse(cls, texts: Sequence[str]) -> "Grouping":
        """Each text, such as "user,month", asks for a table."""
        tables, periods = [], set()
        known = [key.replace("_", "-") for key in (*_NAMES, "date", *_PERIODS)]
        for text in texts:
            words = [word.strip().replace("_", "-") for word in text.split(",")]
            for word in (word for word in words if word not in known):
                remedy = did_you_mean(word, known)
                raise InputError(f"jobs have no '{word}'", place="--by", remedy=remedy)
            periods |= _PERIODS.keys() & words
            keys = (word.replace("-", "_") for word in words)
            tables.append(tuple(dict.fromkeys(key if key in _NAMES else "period" for key in keys)))
        if len(periods) > 1:
            raise InputError(f"takes one of {' and '.join(sorted(periods))}", place="--by")
        return cls(list(dict.fromkeys(tables)), min(periods, default=None)) if texts else cls()

    def period_for(self, entries: Sequence[Entry]) -> str:
        days = [started.toordinal() for entry in entries if (started := entry.started)] or [0]
        span = max(days) - min(days)
        return self.period or next(name for name, (_, most) in _PERIODS.items() if span <= most)


@dataclass(frozen=True)
class Sums:
    jobs: int
    jobs_losing: int
    jobs_unexplained: int
    # Those whose nodes the log does not give.
    jobs_with_assumed_nodes: int
    bytes_read: int
    bytes_written: int
    seconds_lost: float
    node_hours: float
    io_node_hours: float
    node_hours_lost: float
    unexplained_node_hours: float
    # The kind of finding that loses most node-hours.
    worst: str | None

    @property
    def share_lost(self) -> float:
        return self.node_hours_lost / self.node_hours if self.node_hours else 0.0


@dataclass(frozen=True)
class Group:
    # Its value of each key of its table. A period is named by its first day.
    names: dict[str, str]
    sums: Sums
    # Of its share of node-hours lost. None for too few periods.
    trend: Direction | None


def sums_of(entries: Sequence[Entry]) -> Sums:
    parts = [part for entry in entries for part in entry.counted]
    return Sums(
        jobs=len(entries),
        jobs_losing=sum(entry.seconds_lost > 0 for entry in entries),
        jobs_unexplained=sum(entry.mostly_unexplained for entry in entries),
        jobs_with_assumed_nodes=sum(entry.nodes.source != "log" for entry in entries),
        bytes_read=sum(part.bytes_read for part in parts),
        bytes_written=sum(part.bytes_written for part in parts),
        seconds_lost=sum(entry.seconds_lost for entry in entries),
        node_hours=sum(one.nodes.hours(one.job.run_seconds) for one in entries),
        io_node_hours=sum(one.nodes.hours(one.io_seconds) for one in entries),
        node_hours_lost=sum(entry.node_hours_lost for entry in entries),
        unexplained_node_hours=sum(one.nodes.hours(one.unexplained_seconds) for one in entries),
        worst=next(iter(losses_by_kind(entries)), None),
    )


def losses_by_kind(entries: Sequence[Entry]) -> dict[str, list[tuple[float, float]]]:
    """Each job's seconds and node-hours, and the kind that loses most node-hours first."""
    losses = defaultdict(list)
    for entry in entries:
        for kind, seconds in entry.faults.items():
            losses[kind].append((seconds, entry.nodes.hours(seconds)))
    return dict(sorted(losses.items(), key=lambda item: -sum(hours for _, hours in item[1])))


def groups_of(entries: Sequence[Entry], keys: Sequence[str], period: str) -> list[Group]:
    """Those that lose most node-hours first; periods stay in order, under each of the others."""
    found = []
    plain = [key for key in keys if key != "period"]
    for members in grouped(_split(entries, keys), lambda e: tuple(_NAMES[k](e) for k in plain)):
        names = {key: _NAMES[key](members[0]) for key in plain}
        periods, sums = _by_period(members, period), sums_of(members)
        if "period" in keys:
            own = [Group(names | {"period": day}, sums_of(e), None) for day, e in periods.items()]
        else:
            own = [Group(names, sums, _direction(periods))]
        found.append((sums, own))
    found.sort(key=lambda one: (-one[0].node_hours_lost, -one[0].io_node_hours))
    return [group for _, own in found for group in own]


def _split(entries: Sequence[Entry], keys: Sequence[str]) -> Iterator[Entry]:
    """By file system, a job counts under each that it used, with its part alone."""
    for entry in entries:
        if "file_system" in keys:
            yield from (replace(entry, counted=[part]) for part in entry.counted)
        else:
            yield entry


def _by_period(entries: Sequence[Entry], period: str) -> dict[str, list[Entry]]:
    periods = defaultdict(list)
    for entry in entries:
        started = entry.started
        periods[str(_PERIODS[period][0](started.date())) if started else UNDATED].append(entry)
    return dict(sorted(periods.items()))


def _direction(periods: dict[str, list[Entry]]) -> Direction | None:
    """By Kendall's rank correlation with time, which one bad week does not sway."""
    shares = [
        round(sum(entry.node_hours_lost for entry in own) / held, 4)
        for day, own in periods.items()
        if day != UNDATED and (held := sum(one.nodes.hours(one.job.run_seconds) for one in own))
    ]
    if len(shares) < _LEAST_PERIODS:
        return None
    if len(set(shares)) == 1:
        return "unclear"
    from scipy.stats import kendalltau

    tau, chance = kendalltau(range(len(shares)), shares)
    return "unclear" if chance >= _CHANCE else "rising" if tau > 0 else "falling"
