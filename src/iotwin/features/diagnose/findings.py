"""How what a check finds is turned into seconds lost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from iotwin.features.diagnose.activity import Activity
from iotwin.page.findings import Finding
from iotwin.recording.usage import Direction, Floats

# The parts of a row's time: reads and writes, and other calls, on storage and inside MPI-IO.
Part = Literal["data", "meta", "mpiio_data", "mpiio_meta"]
DATA: tuple[Part, ...] = ("data", "mpiio_data")

_NAMED_FILES = 5
# The share of an estimate that its remedy should gain at least. Remedies have costs of their own,
# and the next limit may lie close behind the one that they remove.
_SURE_SHARE = {"high": 0.5, "medium": 0.25, "low": 0.0, None: 0.0}


@dataclass(frozen=True)
class Estimate:
    """A finding, with the seconds that its remedy would save each rank."""

    finding: Finding
    saved: Floats
    # For each rank, the least and the most that it may save. By default, the least follows from
    # the finding's confidence, and the most is all of the rank's I/O time.
    least: Floats | None = None
    most: Floats | None = None
    # The time that it explains: in which parts, and how many seconds of each row. Without
    # `rows`, it explains `saved`, wherever in those parts that lies.
    parts: Sequence[Part] = ("data", "meta", "mpiio_data", "mpiio_meta")
    rows: Floats | None = None
    # Widens the most, for a remedy that also spares the program its own work around the calls.
    margin: float = 1.0

    @classmethod
    def of_rows(
        cls, activity: Activity, finding: Finding, seconds: Floats, parts: Sequence[Part] = DATA
    ) -> "Estimate":
        """From the seconds that each row would save, which is at most all its time."""
        most = activity.by_rank(activity.seconds * (seconds > 0))
        named = replace(finding, files=worst_files(activity, seconds))
        return cls(named, activity.by_rank(seconds), None, most, parts, seconds)

    def costed(self, activity: Activity) -> Finding:
        """The finding, with what the job would gain and the range of that."""
        lost = seconds_lost(activity, self.saved)
        least = lost * _SURE_SHARE[self.finding.confidence]
        if self.least is not None:
            least = min(seconds_lost(activity, self.least), lost)
        most = seconds_lost(activity, activity.rank_seconds if self.most is None else self.most)
        return replace(
            self.finding,
            seconds_lost=lost,
            least_seconds=least,
            most_seconds=max(most, lost) * self.margin,
        )


def seconds_lost(activity: Activity, saved: Floats) -> float:
    """How much sooner the slowest rank would finish, which may then be another rank."""
    return float(activity.rank_seconds.max() - np.maximum(activity.rank_seconds - saved, 0).max())


def worst_files(activity: Activity, seconds: Floats) -> list[str]:
    """The files whose records have most of these seconds."""
    by_file = activity.longest_per_file(seconds)
    worst = np.argsort(-by_file, kind="stable")[:_NAMED_FILES]
    return [activity.files[n].name for n in worst if by_file[n] > 0.1 * by_file[worst[0]]]


def worst_row(activity: Activity, seconds: Floats) -> int:
    return int(np.argmax(activity.slowest_rank(seconds)))


def worst_loss(activity: Activity, saved: Mapping[Direction, Floats]) -> tuple[Direction, int]:
    """The direction that loses most, and its worst row."""
    way = max(saved, key=lambda way: saved[way].sum())
    return way, worst_row(activity, saved[way])
