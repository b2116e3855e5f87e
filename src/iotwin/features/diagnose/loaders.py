"""Threads and processes that read in the background, and whether their consumer waits for them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from iotwin.features.diagnose.activity import Activity
from iotwin.features.diagnose.findings import Estimate, worst_files
from iotwin.features.diagnose.single_calls import (
    MOVES_DATA,
    ON_FILE,
    by_row,
    has,
    in_manner,
    is_verb,
)
from iotwin.page.findings import MARGIN, Finding
from iotwin.recording.calls import NONE, Flag, Thread
from iotwin.recording.spans import stretches
from iotwin.support.units import counted, format_bytes, format_seconds

# Fewer waits are the start and end of a job that was handed over, and no stream of batches.
_LEAST_WAITS = 5
# Of a loader's time: the least that a starved consumer waits, and the least spent in I/O calls
# for storage to be the cause.
_WAITING_SHARE, _IO_SHARE = 0.1, 0.25
_READS_PER_WRITE = 4
_SLEEPS = is_verb("wait") & ~in_manner("interpreter", "launch")
_SPAN = pl.col("end") - pl.col("begin")


@dataclass(frozen=True)
class Loader:
    """All that reads for one consumer. Times are seconds between its first call and its last."""

    rank: int
    threads: Sequence[int]
    span: float
    # Of the time in which its threads were not asleep.
    io_share: float
    # Of the time in which any of them did I/O, the share in which the consumer could not compute.
    exposed: float
    # The consumer's waits for it, after the first: their number, their time, and how much of that
    # faster storage could take away.
    waits: int
    waited: float
    avoidable: float

    @property
    def is_late(self) -> bool:
        return self.waits >= _LEAST_WAITS and self.waited >= _WAITING_SHARE * self.span

    @property
    def starves(self) -> bool:
        return self.is_late and self.io_share >= _IO_SHARE


def find_loaders(threads: Sequence[Thread], calls: pl.DataFrame) -> Iterator[Loader]:
    if calls.filter(_SLEEPS).is_empty():
        return  # The source may not record waits at all.
    volume = pl.col("count") * pl.col("size")
    sums = calls.group_by("thread").agg(
        read=(volume * is_verb("read")).sum(), written=(volume * is_verb("write")).sum()
    )
    readers = sums.filter(pl.col("read") > _READS_PER_WRITE * pl.col("written"))["thread"]
    consumers = _consumers(threads, calls)
    groups: dict[int, list[int]] = defaultdict(list)
    for thread in sorted(readers):
        groups[consumers[thread]].append(thread)
    groups.pop(NONE, None)
    by_rank = calls.partition_by("rank", as_dict=True) if groups else {}
    for consumer, own in groups.items():
        if loader := _measure(threads, by_rank[threads[consumer].rank,], consumer, own):
            yield loader


def _consumers(threads: Sequence[Thread], calls: pl.DataFrame) -> list[int]:
    """For each thread, the topmost ancestor that runs beside it. One that only waits for a child
    to end, as a script does, has called it."""
    waits = calls.filter(_SLEEPS | is_verb("join")).group_by("thread", "peer")
    once = waits.agg(_SPAN.sum(), pl.len()).filter(pl.col("len") < _LEAST_WAITS)
    waited = {(parent, child): seconds for parent, child, seconds, _ in once.iter_rows()}

    def consumer_of(number: int) -> int:
        found = NONE
        while (thread := threads[number]).parent != NONE:
            if waited.get((thread.parent, number), 0) < 0.9 * (thread.end - thread.begin):
                found = thread.parent
            number = thread.parent
        return found

    return list(map(consumer_of, range(len(threads))))


def _measure(
    threads: Sequence[Thread], calls: pl.DataFrame, consumer: int, readers: list[int]
) -> Loader | None:
    theirs, own = calls.filter(pl.col("thread").is_in(readers)), calls.filter(thread=consumer)
    io, asleep = theirs.filter(ON_FILE), theirs.filter(_SLEEPS)
    # A parent that polls for the end of its processes seems to compute, so these must be fed.
    if asleep.height < _LEAST_WAITS and all(threads[number].is_process for number in readers):
        return None
    # A batch may come through a reader's own thread, and then through one that passes it on.
    family = set(readers)
    family |= {n for n in calls["thread"].unique() if threads[n].parent in family}
    family |= set(calls.filter(_SLEEPS, pl.col("peer").is_in(family))["thread"]) - {consumer}
    # A wait that ran out was for whoever ended the next one.
    peer = pl.when(~has(Flag.FAILED)).then("peer").backward_fill().over("object")
    waits = own.filter(_SLEEPS).filter(peer.is_in(family), pl.col("end") > io["begin"][0])[1:]

    first, last = io.select(pl.min("begin"), pl.max("end")).row(0)
    within = pl.col("end").clip(first, last) - pl.col("begin").clip(first, last)
    lives = pl.DataFrame([threads[number] for number in readers])
    awake = lives.select(within.sum()).item() - asleep.select(within.sum()).item()
    io_share = min(float(io["busy"].sum()) / max(awake, 1e-9), 1)
    blocked = own.filter(_SLEEPS | is_verb("join") | ON_FILE)
    return Loader(
        rank=threads[consumer].rank,
        threads=readers,
        span=last - first,
        io_share=io_share,
        exposed=_overlap(io, blocked) / max(_covered(io), 1e-9),
        waits=waits.height,
        waited=waits.select(_SPAN.sum()).item(),
        avoidable=min(_overlap(io, waits), io_share * (last - first)),
    )


def _covered(calls: pl.DataFrame) -> float:
    """The seconds that lie within any of these calls."""
    if calls.is_empty():
        return 0.0
    begins, ends = stretches(calls["begin"].to_numpy(), calls["end"].to_numpy(), 0)
    return float((ends - begins).sum())


def _overlap(some: pl.DataFrame, others: pl.DataFrame) -> float:
    """The seconds that lie within a call of each table."""
    return max(_covered(some) + _covered(others) - _covered(pl.concat([some, others])), 0)


def check_starvation(
    activity: Activity, calls: pl.DataFrame, loaders: Sequence[Loader]
) -> Iterator[Estimate]:
    if not (starving := [loader for loader in loaders if loader.starves]):
        return
    ranks = [loader.rank for loader in starving]
    saved, most = (
        np.bincount(ranks, [getattr(one, name) for one in starving], activity.ranks).astype(float)
        for name in ("avoidable", "waited")
    )
    worst = max(starving, key=lambda loader: loader.avoidable)
    io = calls.filter(ON_FILE, pl.col("thread").is_in([n for one in starving for n in one.threads]))
    reads = io.filter(is_verb("read"), pl.col("size") > 0)
    mean = reads.select((pl.col("count") * pl.col("size")).sum() / pl.sum("count")).item()
    opening = io.select((pl.col("busy") * ~MOVES_DATA).sum() / pl.sum("busy")).item()
    rows = by_row(activity, io, pl.col("busy"))
    finding = Finding(
        "starved_consumer",
        "A loader does not keep up with its consumer",
        f"Rank {worst.rank:,} waited {counted(worst.waits, 'time')} for its "
        f"{counted(len(worst.threads), 'reader')}, for {format_seconds(worst.waited)} of the "
        f"{format_seconds(worst.span)} in which they read. They spent {worst.io_share:.0%} of "
        f"their working time in I/O calls. Of that, {opening:.0%} went to finding and opening "
        f"files, and the rest to reads of {format_bytes(mean)} on average.",
        "Start more readers, as with num_workers in PyTorch, and let them run further ahead. If "
        "that gains nothing, the storage is at its limit: "
        + "pack the samples into a few large files that stay open, or " * (opening > 0.5)
        + "copy the data to the node's own disk first.",
        "high",
        files=worst_files(activity, rows),
        calls=worst.waits,
    )
    yield Estimate(finding, saved, most=most, rows=rows, margin=MARGIN)


def loader_notes(loaders: Sequence[Loader]) -> list[str]:
    """On a consumer that waits, but not for storage."""
    late = [loader for loader in loaders if loader.is_late and not loader.starves]
    return [
        f"Rank {one.rank:,} waited {format_seconds(one.waited)} for its "
        f"{counted(len(one.threads), 'reader')}, but they spent only {one.io_share:.0%} of their "
        "working time in I/O calls. More readers or cores may help; faster storage will do little."
        for one in sorted(late, key=lambda loader: -loader.waited)[:1]
    ]
