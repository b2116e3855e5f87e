"""Divides the time that reads and writes took among its causes.

A row of usage has one time for all its reads and one for its writes. Each cause gets a share
of that time by its weight.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from iotwin.features.diagnose.activity import Activity, ratio, remembered
from iotwin.features.diagnose.layers import passage
from iotwin.features.diagnose.weights import (
    CALL,
    JUMP,
    LARGE_CALL,
    LOCK,
    MEMORY_RATE,
    SYNC,
    TARGET_RATE,
)
from iotwin.recording.usage import UNKNOWN, Direction, Floats, Ints, Transfers, Usage
from iotwin.workload.totals import BIN_LIMITS


@dataclass(frozen=True)
class Traffic:
    """One direction of each row as storage saw it. All but `seconds` count bytes or calls."""

    bytes: Floats
    calls: Floats
    # Calls beyond those that large ones would need.
    surplus: Floats
    # Calls that do not continue the one before: in no order, or forward over a gap.
    random: Floats
    strided: Floats
    # Calls of a block or more that start inside a block.
    misaligned: Floats
    # Writes that land between those of other ranks, or on them.
    contended: Floats
    # Beyond one for each open.
    syncs: Floats
    # The time that a remedy can act on, and the most that any could save.
    seconds: Floats
    ceiling: Floats
    # The share of the time that a shared file's OSTs need for the bytes, whatever the calls.
    saturation: Floats

    @property
    def alignment_weight(self) -> Floats:
        """A call that continues the last only spills into one more block."""
        apart = ratio(self.random + self.strided, self.calls)
        return self.misaligned * (JUMP * apart + CALL * (1 - apart))

    @property
    def weight(self) -> Floats:
        calls = self.calls * CALL + self.random * JUMP + self.alignment_weight
        return self.bytes + calls + self.contended * LOCK + self.syncs * SYNC

    @property
    def streaming(self) -> Floats:
        """The share of the time that large calls in order would take too."""
        plain = self.bytes + (self.calls - self.surplus) * CALL
        return np.maximum(ratio(plain, self.weight), self.saturation)

    def saved(self, removed: Floats) -> Floats:
        """The seconds of each row that go with this much weight."""
        share = np.minimum(ratio(removed, self.weight), 1 - self.saturation)
        return np.minimum(self.seconds * share, self.ceiling)


@remembered
def traffic(activity: Activity, direction: Direction) -> Traffic:
    volume = activity.storage(lambda usage: usage[direction].bytes)
    calls = activity.storage(lambda usage: usage[direction].calls)
    # Each open's first call has nothing to continue.
    later = np.maximum(calls - activity.opens, 0)

    def breaking(order: Callable[[Transfers], Ints]) -> Floats:
        def kept(usage: Usage) -> Ints:
            counts = order(usage[direction])
            return np.where(counts == UNKNOWN, usage[direction].calls, counts)

        return np.maximum(later - activity.storage(kept), 0)

    apart = breaking(lambda moved: moved.consecutive)
    # In a random order, every other call goes backward.
    random = np.minimum(apart, 2 * breaking(lambda moved: moved.sequential))
    strided = apart - random
    nothing = np.zeros(len(calls))
    contended, syncs, misaligned = nothing, nothing, nothing
    if direction == "write":
        # Collective calls leave the layout of requests to the library's aggregators.
        own = 1 - collective_share(activity, direction)
        contended = _contended(activity, volume, later, strided) * own
        misaligned = activity.storage(_misaligned_writes) * own
        durable = activity.storage(lambda usage: usage.syncs * (usage.layer != "stdio"))
        syncs = np.maximum(durable - activity.opens, 0)

    # A single stalled call says nothing about the pattern. One call of MPI-IO may make many.
    time = activity.time[direction]
    beneath, files, is_above = activity.beneath
    stalls = np.zeros(len(activity.used))
    np.maximum.at(stalls, files, beneath[direction].longest)
    longest = np.where(is_above, stalls[activity.file], activity.top[direction].longest)
    steady = time * np.clip(1 - ratio(longest, activity.slowest_rank(time)), 0, 1)
    # Nor does the time in which a collective call waits for other ranks.
    steady = np.minimum(steady, time - passage(activity, direction).collective)
    return Traffic(
        bytes=volume,
        calls=calls,
        surplus=np.minimum(later, np.maximum(calls - volume / LARGE_CALL, 0)),
        random=random,
        strided=strided,
        misaligned=misaligned,
        contended=contended,
        syncs=syncs,
        seconds=steady,
        ceiling=np.maximum(time - activity.bytes[direction] / MEMORY_RATE, 0),
        saturation=_saturation(activity, direction, volume),
    )


def _saturation(activity: Activity, direction: Direction, volume: Floats) -> Floats:
    moved = activity.per_file(volume / activity.copies)
    if direction == "read":
        # What is read again may come from the clients' caches.
        moved = np.minimum(moved, activity.extents)
    longest = activity.longest_per_file(activity.time[direction])
    share = ratio(moved, activity.stripe_counts * TARGET_RATE * longest)
    # OSTs that did better than that have a limit which is not known.
    return np.where((activity.sharers(direction) > 1) & (share <= 1), share, 0)[activity.file]


def times_written(activity: Activity, volume: Floats) -> Floats:
    """For each file, how often these bytes of its rows cover it; 0 if its size is unknown.
    Reopening a file to write it anew does not count."""
    opens = np.maximum(activity.opens / activity.copies, activity.top.opens)
    once = volume / np.maximum(opens / activity.top.members, 1)
    return ratio(activity.per_file(once), activity.reach("write"))


def collective_share(activity: Activity, direction: Direction) -> Floats:
    """Of each row's calls."""
    moved = activity.top[direction]
    return ratio(moved.collective.clip(min=0), moved.calls)


def _contended(activity: Activity, volume: Floats, later: Floats, strided: Floats) -> Floats:
    others = activity.sharers("write") - 1
    unit = activity.stripe_sizes[activity.file]
    interleaved = strided * (ratio(volume, strided + activity.opens) < unit)
    again = np.maximum(times_written(activity, activity.bytes["write"]) - 1, 0)
    # Ranks collide if most of them write the same bytes, not if the job makes two passes.
    overlapping = (again / (again + 1) * (2 * again >= others))[activity.file]
    return np.where(others[activity.file] > 0, np.maximum(interleaved, later * overlapping), 0)


def _misaligned_writes(usage: Usage) -> Floats:
    """`unaligned` counts both directions together, and calls too small to be aligned among them."""
    block = usage.alignment
    floors = np.array((0, *BIN_LIMITS))
    ceilings = np.array((*BIN_LIMITS, np.inf))
    large_on_average = ratio(usage.write.bytes, usage.write.calls) >= block
    is_large = (floors >= block[:, None]) | (
        (ceilings >= block[:, None]) & large_on_average[:, None]
    )
    large = (usage.write.histogram * is_large).sum(axis=1)
    others = usage.calls - large
    certain: Floats = np.clip(usage.unaligned - others, 0, large) * (block > 0)
    return certain
