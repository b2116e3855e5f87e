"""The difference between two jobs' diagnoses."""

from dataclasses import dataclass

import numpy as np

from iotwin.features.diagnose.activity import Activity, Column
from iotwin.features.diagnose.job import Diagnosis, diagnose_activity, worth_fixing
from iotwin.page.findings import Finding
from iotwin.recording.model import Recording


@dataclass(frozen=True)
class Habits:
    """How a job goes about its I/O. None stands for what does not apply or is not known."""

    read_seconds: float
    write_seconds: float
    metadata_seconds: float
    bytes_per_second: float | None
    calls: int
    mean_size: float | None
    collective_share: float | None
    syncs: int
    stripes: int | None


@dataclass(frozen=True)
class Change:
    before: Diagnosis
    after: Diagnosis
    habits: tuple[Habits, Habits]
    # By kind, the largest change first.
    losses: dict[str, tuple[float, float]]
    # Whether the I/O time rose (1), fell (-1) or stayed within what runs vary by (0).
    direction: int
    # The slower job's finding that accounts for most of the change, if one does.
    cause: Finding | None


def explain_change(first: Recording, second: Recording) -> Change:
    activities = Activity(first), Activity(second)
    before, after = map(diagnose_activity, activities)
    lost = [{f.kind: f.seconds_lost for f in job.faults} for job in (before, after)]
    pairs = {kind: (lost[0].get(kind, 0.0), lost[1].get(kind, 0.0)) for kind in lost[0] | lost[1]}
    losses = dict(sorted(pairs.items(), key=lambda item: -abs(item[1][1] - item[1][0])))

    rise = after.io_seconds - before.io_seconds
    slower = after if rise > 0 else before
    direction = int(np.sign(rise)) * (abs(rise) >= worth_fixing(slower.io_seconds, 0))

    def accounts_for(finding: Finding) -> float:
        was, now = losses[finding.kind]
        return (now - was) / rise

    def is_stronger(finding: Finding) -> bool:
        """A loss that merely kept its share of the time, as when more is written, is no cause."""
        was, now = losses[finding.kind]
        faster = before if slower is after else after
        had_share = (was if slower is after else now) / max(faster.io_seconds, 1e-9)
        return finding.seconds_lost / slower.io_seconds > 1.1 * had_share

    causes = [f for f in slower.faults if direction and accounts_for(f) > 0.5 and is_stronger(f)]
    habits = _habits(activities[0]), _habits(activities[1])
    return Change(
        before, after, habits, losses, direction, max(causes, key=accounts_for, default=None)
    )


def _habits(activity: Activity) -> Habits:
    def at_storage(column: Column) -> int:
        return round((activity.storage(column) / activity.copies).sum())

    slowest = int(np.argmax(activity.rank_seconds))
    read, write, meta = (float(activity.by_rank(time)[slowest]) for time in activity.time.values())
    calls, volume = at_storage(lambda usage: usage.calls), at_storage(lambda usage: usage.bytes)
    mpiio = activity.top.at("mpiio").totals()
    asked = mpiio.reads + mpiio.writes
    collective = mpiio.collective_reads + mpiio.collective_writes
    moved, seconds = activity.per_file(activity.moved), read + write + meta
    return Habits(
        read_seconds=read,
        write_seconds=write,
        metadata_seconds=meta,
        bytes_per_second=float(moved.sum()) / seconds if seconds else None,
        calls=calls,
        mean_size=volume / calls if calls else None,
        collective_share=collective / asked if asked else None,
        syncs=at_storage(lambda usage: usage.syncs),
        stripes=int(activity.stripe_counts[np.argmax(moved)]) or None if len(moved) else None,
    )
