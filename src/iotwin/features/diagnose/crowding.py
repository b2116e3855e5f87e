"""Many files that ranks use side by side, on one target of several."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from iotwin.features.diagnose.activity import Activity, ratio
from iotwin.features.diagnose.advice import remedy_for
from iotwin.features.diagnose.costs import traffic
from iotwin.features.diagnose.findings import Estimate
from iotwin.features.diagnose.targets import like_files
from iotwin.features.diagnose.weights import LARGE_CALL
from iotwin.page.findings import Finding, Target
from iotwin.recording.usage import DIRECTIONS, Floats
from iotwin.support.units import counted, format_bytes, format_rate

# A target is crowded with this many files, ranks' worth of time and times its fair share of bytes.
_LEAST_FILES, _LEAST_STREAMS, _LEAST_EXCESS = 3, 2, 2


@dataclass(frozen=True)
class _Crowd:
    target: Target
    files: NDArray[np.intp]
    # The share of their streaming time that even loads would save.
    gain: float
    evidence: str
    # Whether files on other targets show what these would get.
    is_measured: bool


def check_crowding(activity: Activity) -> Iterator[Estimate]:
    if len(activity.used) < _LEAST_FILES or activity.ranks < _LEAST_STREAMS:
        return
    crowds = [crowd for files in _rivals(activity) for crowd in _crowds(activity, files)]
    if not crowds:
        return
    gains = np.zeros(len(activity.used))
    for crowd in crowds:
        gains[crowd.files] = np.maximum(gains[crowd.files], crowd.gain)
    saved = {}
    for way in DIRECTIONS:
        moved = traffic(activity, way)
        seconds = activity.time[way] * moved.streaming * gains[activity.file]
        saved[way] = np.minimum(seconds, moved.ceiling)
    longest = activity.longest_per_file(activity.data_seconds)
    crowds.sort(key=lambda crowd: -crowd.gain * longest[crowd.files].sum())
    targets = list(dict.fromkeys(crowd.target for crowd in crowds))
    finding = Finding(
        "crowded_target",
        "Many files on one target",
        crowds[0].evidence
        + f" The same goes for {counted(len(targets) - 1, 'other target')}." * (len(targets) > 1),
        remedy_for("crowded_target", activity, saved),
        "medium" if crowds[0].is_measured else "low",
        targets=targets,
    )
    yield Estimate.of_rows(activity, finding, saved["read"] + saved["write"])


def _rivals(activity: Activity) -> list[NDArray[np.intp]]:
    """Sets of files that could trade places: those of one Lustre, or like files on mounts of one
    type. Files that differ may lie on different mounts for good reasons."""
    has_layout = activity.stripe_counts > 0
    is_large = has_layout & (activity.per_file(activity.moved) >= LARGE_CALL)
    systems = np.unique(activity.mounts[is_large])
    return [
        *(np.flatnonzero(is_large & (activity.mounts == system)) for system in systems),
        *(files for files in like_files(activity).values() if not has_layout[files[0]]),
    ]


def _crowds(activity: Activity, files: NDArray[np.intp]) -> Iterator[_Crowd]:
    volume, seconds = activity.per_file(activity.moved), activity.per_file(activity.data_seconds)
    held: dict[Target, dict[int, float]] = defaultdict(dict)
    for file in files.tolist():
        for place, share in (
            activity.spreads[file] or {activity.files[file].mount.path: 1}
        ).items():
            held[place][file] = share * volume[file]
    loads = {target: sum(own.values()) for target, own in held.items()}
    is_lustre = bool(activity.spreads[files[0]])
    # One rank's stream keeps no more than its file's stripes busy.
    streams = activity.ranks * max(activity.stripe_counts[files].max(), 1)
    room = min(activity.system_targets[files[0]] if is_lustre else len(held), streams)
    # No placement gets a target below the largest piece.
    fair = max(sum(loads.values()) / room, *(max(own.values()) for own in held.values()))
    crowded = [t for t, load in loads.items() if load >= _LEAST_EXCESS * fair]
    calm = np.setdiff1d(files, [file for target in crowded for file in held[target]])
    for target in crowded:
        own = np.array(list(held[target]))
        by_rank = activity.by_rank(activity.data_seconds * np.isin(activity.file, own))
        if len(own) < _LEAST_FILES or by_rank.sum() <= _LEAST_STREAMS * by_rank.max():
            continue
        # As with stripes, the gain goes by the root unless other targets show how much there is.
        kept, compared = np.sqrt(fair / loads[target]), ""
        if len(calm):
            rate, usual = (_rate(volume[some], seconds[some]) for some in (own, calm))
            kept = max(fair / loads[target], rate / usual if usual else 1)
            compared = (
                f" A rank got {format_rate(rate)} there, and {format_rate(usual)} from files on "
                "other targets."
            )
        if kept < 1:
            evidence = (
                f"{'OST ' * is_lustre}{target} holds {len(own):,} of {len(files):,} files, and "
                f"moved {format_bytes(loads[target])} where an even share of "
                f"{counted(room, 'target')} is {format_bytes(fair)}.{compared}"
            )
            yield _Crowd(target, own, 1 - kept, evidence, bool(len(calm)))


def _rate(volume: Floats, seconds: Floats) -> float:
    return float(np.median(ratio(volume, seconds)))
