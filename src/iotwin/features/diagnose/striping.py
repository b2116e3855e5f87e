"""Files that many ranks share, on too few targets."""

from collections.abc import Iterator

import numpy as np

from iotwin.features.diagnose.activity import Activity, ratio
from iotwin.features.diagnose.costs import CALL, LARGE_CALL, traffic
from iotwin.features.diagnose.findings import Estimate, worst_files
from iotwin.page.findings import Finding
from iotwin.recording.usage import DIRECTIONS, Floats
from iotwin.support.units import counted, format_bytes, format_rate

# A log names only the OSTs that its job used. A file system is taken to have at least this many.
_LEAST_TARGETS = 16
# A client keeps this many requests in flight to one OST, so fewer stripes do not fill it.
_STRIPES_PER_TARGET = 8


def _stripe_counts(activity: Activity) -> tuple[Floats, Floats]:
    """For each file, its stripe count (0 if unknown) and the count that it could use: no more than
    its ranks, its stripes of data, or its ranks' part of the file system's targets."""
    files = activity.files
    counts = np.array([len(file.targets) for file in files], np.float64)
    known: dict[tuple[str, str], int] = {}
    for file in files:
        known[file.mount] = max(
            known.get(file.mount, _LEAST_TARGETS), max(file.targets, default=0) + 1
        )
    sharers = activity.sharers()
    fair = np.array([known[file.mount] for file in files]) * sharers / activity.ranks
    stripes = activity.extents / np.array([file.stripe_size or LARGE_CALL for file in files])
    return counts, np.floor(np.minimum(np.minimum(sharers, fair), stripes / _STRIPES_PER_TARGET))


def narrowest_file(activity: Activity) -> tuple[int, int]:
    """The two counts of the file that loses most."""
    counts, usable = _stripe_counts(activity)
    worst = activity.file[np.argmax(activity.slowest_rank(_saved(activity, counts, usable)))]
    return int(counts[worst]), int(usable[worst])


def _saved(activity: Activity, counts: Floats, usable: Floats) -> Floats:
    """The time spent moving bytes, as against making calls, shrinks as targets are added: by
    the root of their number, since clients, the network and other jobs set limits too."""
    # Less than a doubling is within what the unknown number of targets could undo.
    gain = np.where((counts > 0) & (usable >= 2 * counts), 1 - np.sqrt(ratio(counts, usable)), 0)
    seconds = np.zeros(len(activity.file))
    for direction in DIRECTIONS:
        moved = traffic(activity, direction)
        streaming = ratio(moved.bytes + (moved.calls - moved.surplus) * CALL, moved.weight)
        saved = activity.time[direction] * streaming * gain[activity.file]
        seconds += np.minimum(saved, moved.ceiling)
    return seconds


def check_striping(activity: Activity) -> Iterator[Estimate]:
    if not any(activity.recording.files.layouts):
        return
    counts, usable = _stripe_counts(activity)
    seconds = _saved(activity, counts, usable)
    if not seconds.any():
        return
    worst = int(activity.file[np.argmax(activity.slowest_rank(seconds))])
    volume = activity.per_file(activity.moved)[worst]
    spent = activity.most_per_file(activity.slowest_rank(activity.data_seconds))[worst]
    others = np.count_nonzero(activity.per_file(seconds)) - 1
    finding = Finding(
        "narrow_striping",
        "A shared file on too few targets",
        f"{activity.sharers()[worst]:,.0f} ranks moved {format_bytes(volume)} through a file on "
        f"{counted(counts[worst], 'OST')}, at {format_rate(volume / spent)}."
        + f" The same goes for {counted(others, 'other file')}."
        * bool(others),
        f"Stripe wider before the file is created: 'lfs setstripe -c {usable[worst]:.0f} DIR', "
        f"or the MPI hint striping_factor={usable[worst]:.0f}.",
        "medium",
        files=worst_files(activity, seconds),
    )
    yield Estimate(finding, activity.by_rank(seconds))
