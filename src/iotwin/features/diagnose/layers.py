"""What MPI-IO made of the program's calls, and how much of their time it spent on storage."""

from dataclasses import dataclass

import numpy as np

from iotwin.features.diagnose.activity import Activity, ratio, remembered
from iotwin.features.diagnose.weights import CALL, MIB
from iotwin.recording.usage import DIRECTIONS, UNKNOWN, Direction, Floats

# Bytes per second. Storage that gives a stream less than the first is not just streaming; nor is
# a library that takes longer than the second to pack and pass on its data.
PLAIN_RATE, PLAIN_COPY_RATE = 50 * MIB, 500 * MIB


@dataclass(frozen=True)
class Passage:
    """One direction of each row, on its way through MPI-IO. All zero for other layers."""

    # Of the row's file: the bytes that the program asked for, those that POSIX calls moved the
    # same way, and those that they read in order to write.
    asked: Floats
    moved: Floats
    filled: Floats
    # The ranks that made the file's POSIX calls.
    aggregators: Floats
    # The row's seconds in MPI-IO while it was not waiting for a POSIX call of the rank or of an
    # aggregator, and the part of those that fell in collective calls.
    inside: Floats
    collective: Floats
    # Of the rest of its seconds, the share spent on bytes that nobody asked for.
    unasked: Floats
    # The seconds that the row would take if each aggregator passed on one byte a second.
    funnel: Floats


@remembered
def passage(activity: Activity, direction: Direction) -> Passage:
    beneath, files, is_above = activity.beneath
    if not is_above.any():
        return Passage(*np.zeros((8, len(activity.file))))

    def below(values: Floats) -> Floats:
        return np.bincount(files, values, len(activity.used)).astype(np.float64)

    asked = {way: activity.per_file(activity.bytes[way] * is_above) for way in DIRECTIONS}
    moved = {way: below(beneath[way].bytes.astype(np.float64)) for way in DIRECTIONS}
    spent = {way: below(beneath[way].seconds) for way in DIRECTIONS}
    # To write around holes, MPI-IO first reads: that is the writes' cost, not the reads'.
    has_holes = moved["write"] > asked["write"]
    filled = np.clip(moved["read"] - asked["read"], 0, moved["write"]) * has_holes
    reads, writes = (below(beneath[way].calls.astype(np.float64)) for way in DIRECTIONS)
    weight = filled + np.minimum(reads, writes) * CALL * (filled > 0)
    share = np.where(asked["read"] > 0, ratio(weight, moved["read"] + reads * CALL), has_holes)
    fill = share * spent["read"]
    if direction == "read":
        own, wanted = moved["read"] - filled, spent["read"] - fill
        storage, filled = wanted, 0 * filled
    else:
        own, wanted, storage = moved["write"], spent["write"], spent["write"] + fill
    wanted = wanted * np.minimum(ratio(asked[direction], own), 1)

    squares = beneath.bytes**2 / beneath.members + beneath.members * np.fmax(beneath.variance, 0)
    aggregators = ratio(below(beneath.bytes) ** 2, below(squares)).round().clip(1, activity.ranks)
    # The busiest rank's seconds in reads and writes. Opens are taken to cost all ranks alike.
    both, busiest = spent["read"] + spent["write"], np.zeros(len(activity.used))
    slowest = beneath.deal("seconds", activity.ranks).amounts[0]
    slowest = slowest - beneath.meta_seconds / beneath.members
    is_unnamed = beneath.is_summed & (beneath.extremes[:, 0] == UNKNOWN)
    np.maximum.at(busiest, files, np.where(is_unnamed, (both / aggregators)[files], slowest))
    busiest *= ratio(storage, both)

    time, calls = activity.time[direction] * is_above, activity.top[direction]
    longest = activity.longest_per_file(time)
    together = calls.collective.clip(min=0)
    # In a collective call, every rank waits for the busiest aggregator.
    waited = ratio(busiest, longest) * (activity.per_file(together) > 0)
    on_storage = np.maximum(ratio(storage, activity.per_file(time)), waited).clip(max=1)
    # Where POSIX calls are missing from the log, their time must not pass for MPI-IO's own.
    is_partial = "files" in activity.recording.missed.at("posix")
    needed = 0.9 * asked[direction] * (is_partial or direction == "write")
    is_seen = (own > needed)[activity.file] & is_above
    inside = time * (1 - on_storage[activity.file]) * is_seen
    return Passage(
        asked=asked[direction][activity.file] * is_seen,
        moved=own[activity.file] * is_seen,
        filled=filled[activity.file] * is_seen,
        aggregators=aggregators[activity.file] * is_seen,
        inside=inside,
        collective=np.minimum(inside, together * calls.longest),
        unasked=ratio(storage - wanted, storage)[activity.file] * is_seen,
        funnel=time * ratio(asked[direction] / aggregators, longest)[activity.file] * is_seen,
    )
