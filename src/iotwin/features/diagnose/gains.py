"""What a remedy gained when it was tried."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from iotwin.running.results.ratios import Estimate, paired_ratio

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Trial:
    """`change` says what was done to the twin or, for a remedy that was not tried, why not."""

    kind: str
    change: str
    verdict: Literal["gain", "loss", "undecided", "not_tried"] = "not_tried"
    speedup: Estimate | None = None
    seconds_before: Sequence[float] = ()
    seconds_after: Sequence[float] = ()


@dataclass(frozen=True)
class Trials:
    """The twin as it was run, and each remedy's outcome."""

    ranks: int
    bytes: int
    seed: int
    trials: Sequence[Trial]
    cautions: Sequence[str]


def judge_trial(kind: str, change: str, before: Sequence[float], after: Sequence[float]) -> Trial:
    speedup = paired_ratio(before, after, CONFIDENCE)
    if speedup.low <= 1 <= speedup.high:
        return Trial(kind, change, "undecided", speedup, before, after)
    return Trial(kind, change, "gain" if speedup.low > 1 else "loss", speedup, before, after)
