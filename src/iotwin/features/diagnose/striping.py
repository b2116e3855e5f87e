"""Files that many ranks share, on too few targets."""

from collections.abc import Iterator

import numpy as np

from iotwin.features.diagnose.activity import Activity, ratio
from iotwin.features.diagnose.advice import remedy_for
from iotwin.features.diagnose.costs import traffic
from iotwin.features.diagnose.findings import Estimate, worst_row
from iotwin.features.diagnose.layers import PLAIN_RATE, passage
from iotwin.page.findings import Finding
from iotwin.recording.usage import DIRECTIONS, Direction, Floats
from iotwin.support.units import counted, format_bytes, format_rate

# A client keeps this many requests in flight to one OST, so fewer stripes do not fill it.
_STRIPES_PER_TARGET = 8


def usable_stripes(activity: Activity) -> Floats:
    """For each file: no more than its ranks, its stripes of data, or its ranks' part of the file
    system's targets."""
    sharers = activity.sharers()
    fair = activity.system_targets * sharers / activity.ranks
    stripes = activity.extents / activity.stripe_sizes
    return np.floor(np.minimum(np.minimum(sharers, fair), stripes / _STRIPES_PER_TARGET))


def narrowest_file(activity: Activity) -> tuple[int, int]:
    """The stripe count of the file that loses most, and the count that it could use."""
    saved = _saved(activity)
    worst = activity.file[worst_row(activity, saved["read"] + saved["write"])]
    return int(activity.stripe_counts[worst]), int(usable_stripes(activity)[worst])


def _saved(activity: Activity) -> dict[Direction, Floats]:
    """The time spent moving bytes, as against making calls, shrinks as targets are added: by
    the root of their number, since clients, the network and other jobs set limits too."""
    counts, usable = activity.stripe_counts, usable_stripes(activity)
    # Less than a doubling is within what the unknown number of targets could undo.
    gain = np.where((counts > 0) & (usable >= 2 * counts), 1 - np.sqrt(ratio(counts, usable)), 0)
    saved = {}
    for way in DIRECTIONS:
        moved, through = traffic(activity, way), passage(activity, way)
        # More stripes bring more aggregators, which shortens the exchange but no other wait.
        time = activity.time[way] - np.maximum(through.collective - through.funnel / PLAIN_RATE, 0)
        saved[way] = np.minimum(time * moved.streaming * gain[activity.file], moved.ceiling)
    return saved


def check_striping(activity: Activity) -> Iterator[Estimate]:
    if not any(activity.recording.files.layouts):
        return
    saved = _saved(activity)
    if not (seconds := saved["read"] + saved["write"]).any():
        return
    row = worst_row(activity, seconds)
    worst = int(activity.file[row])
    volume, count = activity.per_file(activity.moved)[worst], activity.stripe_counts[worst]
    spent = activity.longest_per_file(activity.data_seconds)[worst]
    evidence = (
        f"{activity.sharers()[worst]:,.0f} ranks moved {format_bytes(volume)} through a file on "
        f"{counted(count, 'OST')}, at {format_rate(volume / spent)}."
    )
    layout = activity.files[worst].layout
    if is_progressive := bool(layout and len(layout.components) > 1):
        evidence += (
            f" Its progressive layout names {counted(len(activity.files[worst].targets), 'OST')}, "
            f"but one holds {max(activity.spreads[worst].values()):.0%} of its bytes."
        )
    aggregators = max(passage(activity, way).aggregators[row] for way in DIRECTIONS)
    if 0 < aggregators <= count:
        evidence += f" MPI-IO passed it all through {counted(aggregators, 'aggregator')}."
    if others := np.count_nonzero(activity.per_file(seconds)) - 1:
        evidence += f" The same goes for {counted(others, 'other file')}."
    remedy = remedy_for(
        "narrow_striping",
        activity,
        saved,
        *["progressive"] * is_progressive,
        count=f"{usable_stripes(activity)[worst]:.0f}",
    )
    finding = Finding(
        "narrow_striping", "A shared file on too few targets", evidence, remedy, "medium"
    )
    yield Estimate.of_rows(activity, finding, seconds)
