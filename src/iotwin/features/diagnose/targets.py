"""Slow storage targets, found by comparing files that were used alike."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from math import log

import numpy as np
from numpy.typing import NDArray

from iotwin.features.diagnose.activity import Activity, ratio
from iotwin.features.diagnose.findings import Estimate
from iotwin.features.diagnose.weights import LARGE_CALL
from iotwin.page.findings import Confidence, Finding, Target
from iotwin.recording.usage import Floats
from iotwin.support.units import counted, format_seconds

Indices = NDArray[np.intp]

# A target is slow at half its peers' speed, or at a quarter if one file is all the evidence; and
# only if that is this many standard errors, which allows for trying some thousands of targets.
_SLOW, _SLOW_ALONE, _STANDARD_ERRORS = log(2), log(4), 4
# With fewer places, there is no majority to say which is the odd one.
_LEAST_PLACES = 3
# Of the bytes that a file has on its busiest OST.
_SLIVER = 0.25


@dataclass(frozen=True)
class Peers:
    """Files of one file system with like volumes, directions, call sizes and sharing."""

    system: str
    likeness: str
    targets: Sequence[Target]
    files: Indices
    # An entry for each target of each file: positions in `files` and in `targets`.
    file_of: Indices
    target_of: Indices
    # Of the usual file: bytes per second of one rank, and the time of one rank.
    usual_rate: float
    usual_seconds: float
    # The log of each file's time per byte over the usual, less what crowding explains.
    lag: Floats

    def lags(self, without: NDArray[np.bool_] | None = None) -> tuple[Floats, Indices]:
        """For each target, the lag that three quarters of its files reach, and their number.
        A healthy target shares only some of its files with a slow one."""
        kept = np.ones(len(self.file_of), bool) if without is None else ~without[self.file_of]
        target, lag = self.target_of[kept], self.lag[self.file_of[kept]]
        counts = np.bincount(target, minlength=len(self.targets))
        ordered = np.append(lag[np.lexsort((lag, target))], 0)
        quartile = np.cumsum(counts) - counts + np.maximum(counts - 1, 0) // 4
        return ordered[quartile] * (counts > 0), counts


def like_files(activity: Activity) -> dict[tuple[str, str], Indices]:
    """By file system and likeness. Without Lustre's layouts, mounts of one type count as one."""
    volume, seconds = activity.per_file(activity.moved), activity.per_file(activity.data_seconds)
    calls = activity.per_file(activity.top.calls)
    written = (2 * ratio(activity.per_file(activity.bytes["write"]), volume)).round()
    sizes = np.stack([volume, ratio(volume, calls), activity.sharers()])
    likenesses = np.vstack([np.log2(np.maximum(sizes, 1)).round(), written]).astype(int).T.tolist()
    groups: dict[tuple[str, str], list[int]] = defaultdict(list)
    for number in np.flatnonzero((volume >= LARGE_CALL) & (seconds > 0)).tolist():
        mount, stripes = activity.files[number].mount, int(activity.stripe_counts[number])
        if system := (mount.path or "lustre") if stripes else mount.type:
            groups[system, f"{likenesses[number]} {stripes}"].append(number)
    return {key: np.array(numbers) for key, numbers in groups.items()}


def find_peers(activity: Activity) -> list[Peers]:
    volume, seconds = activity.per_file(activity.moved), activity.per_file(activity.data_seconds)
    sharers, found = activity.sharers(), []
    for (system, likeness), files in like_files(activity).items():
        places = [_places(activity, file) for file in files.tolist()]
        if len(set(places)) < _LEAST_PLACES:
            continue
        widths = np.array(list(map(len, places)))
        targets, target_of = np.unique(np.concatenate(places), return_inverse=True)
        file_of = np.repeat(np.arange(len(files)), widths)
        loads = np.bincount(target_of, (volume[files] / widths)[file_of])
        crowding = np.ones(len(files))
        np.maximum.at(crowding, file_of, (loads / np.median(loads))[target_of])
        cost = seconds[files] / volume[files] / crowding
        usual = float(np.quantile(cost, 0.5, method="lower"))
        time = float(np.median(seconds[files] / sharers[files]))
        lag = np.log(cost / usual)
        found.append(
            Peers(
                system, likeness, targets.tolist(), files, file_of, target_of, 1 / usual, time, lag
            )
        )
    return found


def _places(activity: Activity, file: int) -> tuple[Target, ...]:
    """An OST with only a sliver of a file, as in a progressive layout, cannot set its pace."""
    if not (spread := activity.spreads[file]):
        return (activity.files[file].mount.path,)
    least = _SLIVER * max(spread.values())
    return tuple(sorted(target for target, share in spread.items() if share >= least))


@dataclass(frozen=True)
class Accusation:
    """`targets` holds several if they have all their slow files in common."""

    peers: Peers
    targets: Sequence[Target]
    files: NDArray[np.bool_]


def accuse(peers: Peers) -> Iterator[Accusation]:
    """The clearest case first; its files then count against no other target."""
    spread = 1.4826 * float(np.median(np.abs(peers.lag)))
    explained = np.zeros(len(peers.files), bool)
    while True:
        lags, counts = peers.lags(explained)
        noise = _STANDARD_ERRORS * spread / np.sqrt(np.maximum(counts, 1))
        is_slow = lags > np.maximum(np.where(counts > 1, _SLOW, _SLOW_ALONE), noise)
        if not is_slow.any():
            return
        worst = np.argmax(lags * counts * is_slow)
        files = np.zeros(len(peers.files), bool)
        files[peers.file_of[peers.target_of == worst]] = True
        files &= ~explained
        common = np.bincount(peers.target_of, files[peers.file_of], len(counts)) == files.sum()
        yield Accusation(peers, list(compress(peers.targets, common & is_slow)), files)
        explained |= files


def check_targets(activity: Activity, accusations: Sequence[Accusation]) -> Iterator[Estimate]:
    """The files on a slow target would have taken as long as their peers."""
    excess, costs = np.zeros(len(activity.used)), []
    longest = activity.longest_per_file(activity.data_seconds)
    for one in accusations:
        files = one.peers.files[one.files]
        excess[files] = np.maximum(1 - np.exp(-one.peers.lag[one.files]), 0)
        costs.append(float((longest * excess)[files].max()))
    if not costs:
        return
    # Beside the worst, a target whose files lose under a tenth as much is not worth naming.
    named = [one for one, cost in zip(accusations, costs, strict=True) if cost >= max(costs) / 10]
    worst = accusations[int(np.argmax(costs))]
    files = worst.peers.files[worst.files]
    ranks = np.unique(activity.dealt_seconds.named[0][np.isin(activity.file, files)])
    confidence: Confidence = "high" if len(ranks) > 3 else "medium" if len(ranks) > 1 else "low"
    targets = list(dict.fromkeys(target for one in named for target in one.targets))
    is_lustre = isinstance(worst.targets[0], int)
    place = ("OST " * is_lustre) + " or ".join(map(str, worst.targets))
    evidence = (
        f"On {place}, {counted(len(files), 'file')} took "
        f"{format_seconds(float(np.median(longest[files])))} at the median and up to "
        f"{format_seconds(float(longest[files].max()))}, where like files on "
        f"{counted(len(worst.peers.targets) - len(worst.targets), 'other target')} usually took "
        f"{format_seconds(worst.peers.usual_seconds)}."
    )
    if len(ranks) == 1:
        evidence += " One rank used it, so that rank's node may be the cause instead."
    if others := [str(target) for target in targets if target not in worst.targets]:
        evidence += f" Also slow: {', '.join(others)}."
    remedy = f"Report {place} to the administrators. Meanwhile, put the files on the other mounts."
    if is_lustre:
        remedy = (
            f"Report {place} of {worst.peers.system} to the administrators. Meanwhile, keep new "
            "files off it with a pool or a list of OSTs: 'lfs setstripe -o LIST DIRECTORY'."
        )
    seconds = activity.data_seconds * excess[activity.file]
    finding = Finding(
        "slow_target",
        "A slow storage target",
        evidence,
        remedy,
        "low" if len(worst.targets) > 1 else confidence,
        targets=targets,
    )
    yield Estimate.of_rows(activity, finding, seconds)
