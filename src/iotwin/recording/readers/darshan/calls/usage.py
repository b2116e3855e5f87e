"""How some ranks use a file, apart from the sizes and places of their transfers."""

from dataclasses import dataclass, replace

import numpy as np

from iotwin.recording.calls import Ints
from iotwin.recording.readers.darshan.calls.operations import DIRECTIONS, compact, deal
from iotwin.recording.readers.darshan.calls.records import FileRecords, Record
from iotwin.recording.readers.darshan.counters import SHARED
from iotwin.recording.usage import Direction


@dataclass(frozen=True, slots=True)
class Window:
    """From the first call to the last, of which the slowest rank spent `busy` in calls."""

    begin: float
    end: float
    busy: float


@dataclass(frozen=True)
class Usage:
    """Counts have an entry for each of `ranks`. A time of zero is unknown."""

    ranks: Ints
    together: bool  # The ranks open the file as one communicator.
    creates: bool
    counts: dict[str, Ints]
    windows: dict[Direction, Window]
    opened: float
    closed: float
    metadata_time: float

    def of_rank(self, at: int) -> "Usage":
        counts = {name: row[at : at + 1] for name, row in self.counts.items()}
        return replace(self, ranks=self.ranks[at : at + 1], counts=counts)


def cohorts(file: FileRecords) -> list[list[Record]]:
    """The file's records, with those of ranks that opened it collectively as one group."""
    joint = [record for record in file.records if record.count("COLL_OPENS")]
    alone = [[record] for record in file.records if not record.count("COLL_OPENS")]
    return [joint, *alone] if joint else alone


def is_together(records: list[Record], job_ranks: int) -> bool:
    if records[0].rank == SHARED:
        return records[0].count("COLL_OPENS") >= job_ranks
    return records[0].count("COLL_OPENS") > 0 and (len(records) > 1 or job_ranks == 1)


def _counts(record: Record, together: bool) -> dict[str, int]:
    lone_opens = record.count("INDEP_OPENS") * together
    return {
        "opens": record.opens - lone_opens,
        "lone_opens": lone_opens,
        "stats": record.count("STATS"),
        "seeks": record.count("SEEKS"),
        "syncs": record.count("FSYNCS") + record.count("SYNCS") + record.count("FLUSHES"),
        "data_syncs": record.count("FDSYNCS"),
    }


def usage_of(
    records: list[Record], job_ranks: int, ranks: Ints, calls: dict[Direction, Ints]
) -> Usage:
    """`calls` says how many each of `ranks` makes; a summed record's counts follow them."""
    together = is_together(records, job_ranks)
    by_record = [_counts(record, together) for record in records]
    if records[0].rank != SHARED:
        counts = {name: np.array([own[name] for own in by_record]) for name in by_record[0]}
    else:
        even, writes = np.ones(len(ranks), np.int64), calls["write"]
        syncing = writes if writes.any() and not together else even
        if by_record[0]["syncs"] % len(ranks) == 0:
            syncing = even
        weights = {"seeks": writes + calls["read"], "syncs": syncing, "data_syncs": syncing}
        counts = {
            name: compact(deal(n, weights.get(name, even))) for name, n in by_record[0].items()
        }
    times = [_time_in_calls(record, job_ranks) for record in records]
    opened = _earliest(records, "OPEN")
    windows = {}
    for direction in DIRECTIONS:
        begin = _earliest(records, direction.upper()) or opened
        end = max(begin, _latest(records, direction.upper()))
        windows[direction] = Window(begin, end, max(own[direction.upper()] for own in times))
    return Usage(
        ranks=ranks,
        together=together,
        creates=any(record.layer != "posix" or record.count("MODE") for record in records),
        counts=counts,
        windows=windows,
        opened=opened,
        closed=_latest(records, "CLOSE"),
        metadata_time=max(own["META"] for own in times),
    )


def _earliest(records: list[Record], event: str) -> float:
    return min(filter(None, (r.real(f"{event}_START_TIMESTAMP") for r in records)), default=0.0)


def _latest(records: list[Record], event: str) -> float:
    return max(record.real(f"{event}_END_TIMESTAMP") for record in records)


def _time_in_calls(record: Record, job_ranks: int) -> dict[str, float]:
    """Of the record's rank, or of the slowest that it sums; never more than the file was in use."""
    times = {name: record.real(f"{name}_TIME") for name in ("READ", "WRITE", "META")}
    total = sum(times.values())
    own = total
    if record.rank == SHARED:
        own = min(max(record.real("SLOWEST_RANK_TIME"), total / job_ranks), total)
    last = max(_latest([record], event) for event in ("OPEN", "READ", "WRITE", "CLOSE"))
    if _latest([record], "CLOSE") or own > 2 * last + 60:
        own = min(own, max(last - _earliest([record], "OPEN"), 0))
    return {name: time * own / total if total else 0.0 for name, time in times.items()}
