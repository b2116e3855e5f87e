"""What a check finds, and how that is turned into seconds lost."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from iotwin.features.diagnose.activity import Activity
from iotwin.recording.by_rank import Floats

# high: the log measures the loss. medium: it shows the cause, and a model apportions the time.
# low: the cause is likely, or the loss depends much on the storage.
Confidence = Literal["high", "medium", "low"]
Target = int | str

_NAMED_FILES = 5


@dataclass(frozen=True)
class Finding:
    kind: str
    title: str
    evidence: str
    remedy: str
    confidence: Confidence
    # A caution costs none.
    seconds_lost: float = 0.0
    targets: Sequence[Target] = ()
    # Those that lose most.
    files: Sequence[str] = ()


@dataclass(frozen=True)
class Estimate:
    """A finding, with the seconds that its remedy would save each rank."""

    finding: Finding
    saved: Floats


def seconds_lost(activity: Activity, saved: Floats) -> float:
    """How much sooner the slowest rank would finish, which may then be another rank."""
    return float(activity.rank_seconds.max() - np.maximum(activity.rank_seconds - saved, 0).max())


def worst_files(activity: Activity, seconds: Floats) -> list[str]:
    """The files whose records have most of these seconds."""
    by_file = activity.most_per_file(activity.slowest_rank(seconds))
    worst = np.argsort(-by_file, kind="stable")[:_NAMED_FILES]
    return [activity.files[n].name for n in worst if by_file[n] > 0.1 * by_file[worst[0]]]
