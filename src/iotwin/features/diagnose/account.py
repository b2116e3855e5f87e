"""The slowest rank's I/O time, divided among layers and, in each, among causes.

Findings and plain streaming each claim what their own evidence allows, and no second is given out
twice. Neither is stretched to fill the time: what they leave is unexplained.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from iotwin.features.diagnose.activity import Activity, ratio
from iotwin.features.diagnose.findings import Estimate, Part
from iotwin.features.diagnose.layers import PLAIN_COPY_RATE, PLAIN_RATE, passage
from iotwin.recording.usage import DIRECTIONS, Floats

# The first bytes of a file may take a seek and a round trip.
_FIRST_CALL_SECONDS = 0.005


@dataclass(frozen=True)
class LayerAccount:
    """Seconds in one layer itself, without those beneath it. The last four add up to `seconds`."""

    layer: str
    # Opens, closes, stats and seeks are told from reads and writes only beneath the libraries.
    calls: str
    seconds: float
    findings: float
    streaming: float
    # Known causes whose remedies would gain too little to be reported.
    minor: float
    unexplained: float


class _Ledger:
    """The slowest rank's seconds that nothing has claimed yet, by part and row."""

    def __init__(self, activity: Activity) -> None:
        self.rank = rank = int(np.argmax(activity.rank_seconds))
        dealt, top = activity.dealt_seconds, activity.top
        is_member = (top.rank <= rank) & (rank < top.rank + top.members)
        named = ((dealt.amounts - dealt.others) * (dealt.named == rank)).sum(axis=0)
        self.share = ratio(named + dealt.others * is_member, activity.seconds) / activity.overlap
        inside = passage(activity, "read").inside + passage(activity, "write").inside
        meta = storage_metadata(activity)
        parts: dict[Part, Floats] = {
            "mpiio_data": inside,
            "mpiio_meta": activity.time["meta"] - meta,
            "data": activity.data_seconds - inside,
            "meta": meta,
        }
        self.left = {part: np.maximum(rows * self.share, 0) for part, rows in parts.items()}

    def take(self, parts: Sequence[Part], rows: Floats, most: float = np.inf) -> float:
        """Up to so many seconds of each row, and `most` in all."""
        free = np.sum([self.left[part] for part in parts], axis=0)
        taken = np.minimum(rows * self.share, free)
        if taken.sum() > most:
            taken *= most / taken.sum()
        for part in parts:
            self.left[part] = self.left[part] * (1 - ratio(taken, free))
        return float(taken.sum())

    def claim(self, activity: Activity, estimate: Estimate, most: float = np.inf) -> float:
        if estimate.rows is not None:
            return self.take(estimate.parts, estimate.rows, most)
        return self.take(estimate.parts, activity.seconds, min(estimate.saved[self.rank], most))


def storage_metadata(activity: Activity) -> Floats:
    """MPI-IO's own metadata time includes waiting for other ranks, so POSIX's bounds it."""
    beneath = activity.storage(lambda usage: usage.meta_seconds)
    return np.minimum(activity.time["meta"], beneath / activity.copies)


def account_for(
    activity: Activity, reported: Sequence[Estimate], minor: Sequence[tuple[Estimate, float]]
) -> tuple[list[float], list[LayerAccount]]:
    """The seconds that each reported estimate explains, where earlier ones have first claim, and
    the layers from the top down. A minor estimate explains no more than the loss given with it."""
    ledger = _Ledger(activity)
    stages = [dict(ledger.left)]
    explained = [ledger.claim(activity, estimate) for estimate in reported]
    stages.append(dict(ledger.left))
    ledger.take(["data"], _streaming(activity))
    funnel = passage(activity, "read").funnel + passage(activity, "write").funnel
    ledger.take(["mpiio_data"], funnel / PLAIN_COPY_RATE)
    stages.append(dict(ledger.left))
    for estimate, lost in minor:
        ledger.claim(activity, estimate, lost)
    stages.append(ledger.left)

    lines = [_library_account(activity, name, ledger.rank) for name in activity.libraries]
    # Storage's time goes to the lowest layer in which the log shows the file's bytes.
    is_seen = passage(activity, "read").asked + passage(activity, "write").asked > 0
    is_idle = activity.beneath[2] & (activity.per_file(activity.moved) == 0)[activity.file]
    lowest = np.where(is_seen | is_idle, "posix", activity.top.layer)
    kinds: tuple[tuple[str, Part, Part], ...] = (
        ("data", "data", "mpiio_data"),
        ("metadata", "meta", "mpiio_meta"),
    )
    for layer in ("mpiio", "posix", "stdio"):
        for calls, part, above in kinds:
            left = [
                float(stage[part] @ (lowest == layer) + stage[above].sum() * (layer == "mpiio"))
                for stage in stages
            ]
            found, streamed, slight = (before - after for before, after in pairwise(left))
            lines.append(LayerAccount(layer, calls, left[0], found, streamed, slight, left[-1]))
    return explained, [line for line in lines if line.seconds > 0]


def _library_account(activity: Activity, name: str, rank: int) -> LayerAccount:
    seconds = float(activity.library_seconds[name][rank])
    volume = activity.libraries[name].deal("bytes", activity.ranks).by_rank()[rank]
    copying = min(float(volume) / PLAIN_COPY_RATE, seconds)
    return LayerAccount(name, "all", seconds, 0.0, copying, 0.0, seconds - copying)


def _streaming(activity: Activity) -> Floats:
    """Each row's seconds if the bytes asked for went at the plain rate, which holds for each rank
    that moves them and for each target that they share."""
    streams = activity.sharers()
    for way in DIRECTIONS:
        aggregators = activity.most_per_file(passage(activity, way).aggregators)
        streams = np.where(aggregators > 0, np.minimum(streams, aggregators), streams)
    widths = np.where(activity.stripe_counts > 0, activity.stripe_counts, activity.system_targets)
    on_system = np.bincount(activity.mounts, streams).clip(max=activity.ranks)[activity.mounts]
    crowd = np.maximum(np.maximum(streams / widths, on_system / activity.system_targets), 1)
    firsts = activity.per_file(np.minimum(activity.top.opens, activity.top.calls))
    work = activity.per_file(activity.moved) * crowd / PLAIN_RATE + firsts * _FIRST_CALL_SECONDS
    longest = activity.longest_per_file(activity.data_seconds)
    return activity.data_seconds * ratio(ratio(work, streams), longest)[activity.file]
