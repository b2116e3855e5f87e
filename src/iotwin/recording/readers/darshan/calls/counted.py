"""A file's transfers, fitted to its counters."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from iotwin.recording.calls import Ints
from iotwin.recording.readers.darshan.calls.bursts import (
    MOST_BURSTS,
    Anchors,
    Burst,
    Heat,
    evenly,
    is_sparse,
)
from iotwin.recording.readers.darshan.calls.offsets import (
    Pattern,
    confine,
    end_of,
    pattern_of,
    place,
)
from iotwin.recording.readers.darshan.calls.operations import DIRECTIONS, Operation, plain
from iotwin.recording.readers.darshan.calls.records import FileRecords, Record
from iotwin.recording.readers.darshan.calls.shares import Load, own_loads, summed_loads
from iotwin.recording.readers.darshan.calls.usage import (
    Usage,
    Window,
    cohorts,
    is_together,
    usage_of,
)
from iotwin.recording.readers.darshan.calls.views import View, Views
from iotwin.recording.readers.darshan.counters import SHARED
from iotwin.recording.usage import Direction

# A file may be this many times its bytes moved, plus the allowance, before its holes are left out.
SPARSEST = 4
HOLE_ALLOWANCE = 8 << 20
_MOST_SPLIT_TRANSFERS = 100_000


@dataclass(frozen=True)
class Cohort:
    """Ranks whose use of a file is fitted as one."""

    records: list[Record]
    usage: Usage
    loads: list[Load]


@lru_cache(maxsize=4)
def _first_ranks(count: int) -> Ints:
    return np.arange(count)


def cohorts_of(file: FileRecords, job_ranks: int) -> list[Cohort]:
    found = []
    for records in cohorts(file):
        if records[0].rank == SHARED:
            # Darshan also sums a file that some ranks only asked about.
            ranks = _first_ranks(min(records[0].opens or job_ranks, job_ranks))
            loads = summed_loads(records[0], job_ranks, len(ranks), is_together(records, job_ranks))
        else:
            ranks, loads = np.array([record.rank for record in records]), own_loads(records)
        calls = {
            way: sum((load.calls for load in loads if load.direction == way), 0 * ranks)
            for way in DIRECTIONS
        }
        found.append(Cohort(records, usage_of(records, job_ranks, ranks, calls), loads))
    return found


class CountedFit:
    """Fits the untraced files of one log, and marks each with what it went by."""

    def __init__(self, heat: Heat, all_cohorts: list[Cohort], quiet: float) -> None:
        windows = [
            (cohort.usage.windows[load.direction], int(load.volumes.sum()))
            for cohort in all_cohorts
            for load in cohort.loads
        ]
        self.heat = heat
        peers: dict[Hashable, list[Window]] = defaultdict(list)
        for cohort in all_cohorts:
            for way in {load.direction for load in cohort.loads}:
                peers[_likeness(cohort, way)].append(cohort.usage.windows[way])
        self.common_windows = {likeness: _common(own) for likeness, own in peers.items()}
        self.anchors = Anchors(windows, quiet)
        self.quiet = quiet
        sparse = sum(is_sparse(window, quiet) for window, _ in windows)
        self.most_bursts = min(MOST_BURSTS, _MOST_SPLIT_TRANSFERS // max(sparse, 1))

    def transfers(
        self, file: FileRecords, own: list[Cohort], views: Views
    ) -> list[tuple[Usage, list[Operation]]]:
        everything = file.records + file.beneath
        extents = {way: max(record.extent(way) for record in everything) for way in DIRECTIONS}
        moved = sum(map(file.volume, DIRECTIONS))
        # MPI-IO's aggregators leave no clue to where each rank's own data went.
        unplaced = (
            file.layer == "mpiio"
            and len(own) > 1
            and any(record.collective_calls(way) for record in file.records for way in DIRECTIONS)
        )
        longest = SPARSEST * moved + HOLE_ALLOWANCE
        too_sparse = max(extents.values()) > longest
        is_shared_input = not extents["write"] and (file.is_summed or len(own) > 1)
        if too_sparse:
            file.marks.add("packed")
        fitted: list[tuple[Usage, list[Operation]]] = [(cohort.usage, []) for cohort in own]
        written = 0
        for direction in DIRECTIONS:
            end = 0
            for cohort, (_, transfers) in zip(own, fitted, strict=True):
                if not any(load.direction == direction for load in cohort.loads):
                    continue
                pattern = self.pattern(file, cohort, direction, views[direction])
                # Reads that jump about a shared file keep doing so, in a shorter one.
                if shrinks := too_sparse and is_shared_input and pattern.jumps > 0:
                    pattern = replace(pattern, extent=pattern.extent * longest // extents["read"])
                packs = (
                    (too_sparse and not shrinks)
                    or unplaced
                    or not pattern.extent
                    or (len(own) == 1 and file.layer == "mpiio" and not pattern.is_observed)
                )
                unplaced_transfers = self.in_bursts(file, cohort, direction, pattern)
                for transfer in place(unplaced_transfers, pattern, end if packs else None):
                    if direction == "read" and written and extents["read"] <= extents["write"]:
                        confine(transfer, written)
                    end = max(end, end_of(transfer))
                    transfers.append(transfer)
            written = end
        return fitted

    def pattern(
        self, file: FileRecords, cohort: Cohort, direction: Direction, view: View
    ) -> Pattern:
        calls = sum(load.calls for load in cohort.loads if load.direction == direction)
        passes = int(np.minimum(calls, self.openings(cohort)).sum())
        pattern = pattern_of(file, cohort.records, direction, passes, view)
        file.marks.add("patterned" if pattern.is_observed else "unpatterned")
        return pattern

    def openings(self, cohort: Cohort) -> int:
        """How often each rank opens the file for one direction."""
        directions = len({load.direction for load in cohort.loads})
        return max(int(cohort.usage.counts["opens"].min()) // directions, 1)

    def in_bursts(
        self, file: FileRecords, cohort: Cohort, direction: Direction, pattern: Pattern
    ) -> list[Operation]:
        loads = [load for load in cohort.loads if load.direction == direction]
        bursts = self.bursts(file, cohort, loads, pattern)
        weights = [weight for _, weight in bursts]
        divided = [load.divide(weights) if len(bursts) > 1 else [load] for load in loads]
        transfers = []
        for (window, _), *parts in zip(bursts, *divided, strict=True):
            present = [part for part in parts if part.counts.any()]
            for part in present:
                first = part is present[0]  # It stands for the whole burst's time.
                runs = zip(part.sizes, part.counts, strict=True)
                transfers.append(
                    Operation(
                        direction,
                        plain(cohort.usage.ranks),
                        begin=window.begin if first else window.end,
                        end=window.end,
                        busy=window.busy * first,
                        turn=window.begin,
                        runs=[(plain(size), plain(count)) for size, count in runs if count.any()],
                        collective=part.collective,
                        begins_burst=first,
                    )
                )
        return transfers

    def bursts(
        self, file: FileRecords, cohort: Cohort, loads: list[Load], pattern: Pattern
    ) -> list[Burst]:
        usage, direction = cohort.usage, loads[0].direction
        window = usage.windows[direction]
        calls = max(int(load.calls.max()) for load in loads)
        volume = sum(int(load.volumes.sum()) for load in loads)
        limit = min(calls, self.most_bursts)
        if limit < 2:
            return [(window, 1.0)]
        if window.end - window.begin - window.busy > self.quiet:
            rank = int(usage.ranks[0]) if len(usage.ranks) == 1 else None
            if bursts := self.heat.bursts(file.layer, direction, rank, window, limit):
                file.marks.add("heat")
                return bursts
        # Ranks that do the same at the same time keep in step, whatever their own timestamps say.
        common = self.common_windows[_likeness(cohort, direction)] or window
        sparse, openings = is_sparse(window, self.quiet), self.openings(cohort)
        syncs = int((usage.counts["syncs"] + usage.counts["data_syncs"]).max())
        rewrites = pattern.extent and volume >= 1.5 * pattern.extent
        # A rank that reads and writes by turns has a burst of each for every turn.
        turns = cohort.records[0].count("RW_SWITCHES") // 2 * (len(usage.ranks) == 1)
        if sparse and min(turns, limit) > 2 * max(openings, syncs):
            return evenly(window, min(turns, limit))
        if 1 < openings <= limit and (sparse or rewrites):
            return evenly(common, openings)
        if sparse and direction == "write" and 1 < syncs <= limit:
            return evenly(common, syncs)
        return (sparse and self.anchors.bursts(window, volume, limit)) or [(window, 1.0)]


def _likeness(cohort: Cohort, direction: Direction) -> Hashable:
    record = cohort.records[0]
    return record.layer, direction, record.calls(direction), record.opens, len(cohort.usage.ranks)


def _common(windows: list[Window]) -> Window | None:
    """The window that holds them all, if each covers most of it."""
    begins, ends = [window.begin for window in windows], [window.end for window in windows]
    if min(ends) - max(begins) < (max(ends) - min(begins)) / 2:
        return None
    return Window(min(begins), max(ends), max(window.busy for window in windows))
