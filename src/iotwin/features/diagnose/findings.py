"""How what a check finds is turned into seconds lost."""

from dataclasses import dataclass, replace

import numpy as np

from iotwin.features.diagnose.activity import Activity
from iotwin.page.findings import Finding
from iotwin.recording.usage import Floats

_NAMED_FILES = 5


@dataclass(frozen=True)
class Estimate:
    """A finding, with the seconds that its remedy would save each rank."""

    finding: Finding
    saved: Floats
    # For each rank, the least and the most that it may save. The most is usually all the time
    # that the calls concerned were measured to take. Without them, the range is wide open: from
    # nothing to all of the rank's I/O time.
    least: Floats | None = None
    most: Floats | None = None

    def costed(self, activity: Activity) -> Finding:
        """The finding, with what the job would gain and the range of that."""
        least = 0 * self.saved if self.least is None else np.minimum(self.least, self.saved)
        most = activity.rank_seconds if self.most is None else np.maximum(self.most, self.saved)
        return replace(
            self.finding,
            seconds_lost=seconds_lost(activity, self.saved),
            least_seconds=seconds_lost(activity, least),
            most_seconds=seconds_lost(activity, most),
        )


def seconds_lost(activity: Activity, saved: Floats) -> float:
    """How much sooner the slowest rank would finish, which may then be another rank."""
    return float(activity.rank_seconds.max() - np.maximum(activity.rank_seconds - saved, 0).max())


def worst_files(activity: Activity, seconds: Floats) -> list[str]:
    """The files whose records have most of these seconds."""
    by_file = activity.most_per_file(activity.slowest_rank(seconds))
    worst = np.argsort(-by_file, kind="stable")[:_NAMED_FILES]
    return [activity.files[n].name for n in worst if by_file[n] > 0.1 * by_file[worst[0]]]
