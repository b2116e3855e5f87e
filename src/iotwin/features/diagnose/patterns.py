"""Findings about the size, order and syncing of calls. Their seconds come from costs.py."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from iotwin.features.diagnose.activity import Activity, ratio
from iotwin.features.diagnose.costs import (
    CALL,
    JUMP,
    LOCK,
    MIB,
    SYNC,
    Traffic,
    collective_share,
    traffic,
)
from iotwin.features.diagnose.findings import Estimate, worst_files
from iotwin.page.findings import Confidence, Finding
from iotwin.recording.usage import DIRECTIONS, Direction, Floats
from iotwin.support.units import counted, format_bytes, format_seconds


@dataclass(frozen=True)
class _Flow:
    """A direction's traffic, and the share of its calls that collective ones would merge."""

    traffic: Traffic
    mergeable: Floats
    # The share of what storage moved that MPI-IO was not asked for, by the kind of call.
    sieved: Floats
    refilled: Floats


@dataclass(frozen=True)
class _Pattern:
    """`removes` is the weight that the remedy takes away, and `counts` the calls concerned.
    `evidence` may use {count}, {calls}, {size}, {files} and {seconds}."""

    kind: str
    title: str
    removes: Callable[[_Flow], Floats]
    counts: Callable[[_Flow], Floats]
    confidence: Confidence
    evidence: str
    remedy: str


def _merged_by_collectives(flow: _Flow) -> Floats:
    moved = flow.traffic
    overhead = moved.surplus * CALL + moved.contended * LOCK + moved.alignment_weight
    return flow.mergeable * overhead + flow.sieved * moved.bytes


_PATTERNS = (
    _Pattern(
        "independent_io",
        "Independent MPI-IO on a shared file",
        _merged_by_collectives,
        lambda flow: flow.traffic.calls * np.maximum(flow.mergeable, flow.sieved > 0),
        "medium",
        "Independent MPI-IO made {count} scattered {calls} of {size} on average in {files} "
        "that ranks share. The slowest rank spent {seconds} on them.",
        "Use collective calls, which merge the ranks' pieces: MPI_File_write_all and "
        "MPI_File_read_all, or in HDF5 H5Pset_dxpl_mpio(plist, H5FD_MPIO_COLLECTIVE).",
    ),
    _Pattern(
        "amplification",
        "MPI-IO moves more than it is asked to",
        lambda flow: flow.refilled * flow.traffic.bytes,
        lambda flow: flow.refilled * flow.traffic.bytes / MIB,
        "medium",
        "To serve collective {calls} with holes between them, MPI-IO moved {count} MiB of "
        "{files} that nobody asked for. The slowest rank spent {seconds} there.",
        "Make each collective call cover a dense region, for instance by writing all variables "
        "of a record at once, or try the hint romio_ds_write=disable.",
    ),
    _Pattern(
        "small_requests",
        "Small requests",
        lambda flow: flow.traffic.surplus * CALL * (1 - flow.mergeable),
        lambda flow: flow.traffic.calls,
        "medium",
        "{count} {calls} of {size} on average went to {files}. The slowest rank spent {seconds} "
        "on them.",
        "Gather data into calls of 1 MiB or more: buffer records in memory, give stdio a large "
        "buffer (setvbuf) and flush it less, or use larger HDF5 chunks.",
    ),
    _Pattern(
        "frequent_sync",
        "Frequent syncs",
        lambda flow: flow.traffic.syncs * SYNC,
        lambda flow: flow.traffic.syncs,
        "medium",
        "Beyond one for each open, there were {count} syncs of {files}, among writes of {size} on "
        "average. The slowest rank spent {seconds} writing and syncing.",
        "Sync once, before closing the file or at the end of each checkpoint.",
    ),
    _Pattern(
        "random_access",
        "Random access",
        lambda flow: flow.traffic.random * JUMP,
        lambda flow: flow.traffic.random,
        "low",
        "{count} {calls} of {size} on average jump back and forth in {files}, which defeats "
        "read-ahead and write-behind. The slowest rank spent {seconds} on them.",
        "Sort requests by offset, or read whole regions and shuffle in memory. If the order "
        "must stay, stage the files on node-local flash. If the small reads are HDF5's own "
        "metadata, call H5Pset_all_coll_metadata_ops.",
    ),
    _Pattern(
        "misaligned",
        "Misaligned writes",
        lambda flow: flow.traffic.alignment_weight,
        lambda flow: flow.traffic.misaligned,
        "low",
        "{count} writes of {size} on average start inside a block or stripe of {files}. The "
        "slowest rank spent {seconds} writing there.",
        "Pad headers and records to a multiple of the stripe or block size; in HDF5, call "
        "H5Pset_alignment.",
    ),
    _Pattern(
        "write_sharing",
        "Ranks write to the same stripes",
        lambda flow: flow.traffic.contended * LOCK,
        lambda flow: flow.traffic.contended,
        "medium",
        "{count} writes of {size} on average land between or on those of other ranks in {files}, "
        "so locks pass back and forth. The slowest rank spent {seconds} writing there.",
        "Give each rank whole stripes or a file of its own, or write through collective MPI-IO.",
    ),
)


def check_patterns(activity: Activity) -> Iterator[Estimate]:
    flows = {direction: _flow(activity, direction) for direction in DIRECTIONS}
    for pattern in _PATTERNS:
        saved = {way: flow.traffic.saved(pattern.removes(flow)) for way, flow in flows.items()}
        total = saved["read"] + saved["write"]
        if total.any():
            evidence = _evidence(activity, pattern, flows, saved)
            files = worst_files(activity, total)
            finding = Finding(
                pattern.kind,
                pattern.title,
                evidence,
                pattern.remedy,
                pattern.confidence,
                files=files,
            )
            yield Estimate(finding, activity.by_rank(total))


def _flow(activity: Activity, direction: Direction) -> _Flow:
    moved = traffic(activity, direction)
    shared = (activity.top.layer == "mpiio") & (activity.sharers(direction) > 1)[activity.file]
    collective = collective_share(activity, direction)
    independent = shared * (1 - collective)
    asked = activity.per_file(activity.bytes[direction])[activity.file]
    if direction == "read":
        # To write around holes, MPI-IO first reads: that is the writes' cost, not the reads'.
        written = activity.storage(lambda usage: usage.write.bytes)
        asked += written * (written > activity.per_file(activity.bytes["write"])[activity.file])
    # Pieces that lie end to end are for the rank itself to merge.
    scattered = ratio(moved.strided, np.maximum(moved.calls - activity.opens, 0))
    sieved = np.clip(1 - ratio(asked, moved.bytes), 0, 1) * (moved.bytes > 0)
    return _Flow(moved, independent * scattered, independent * sieved, collective * sieved)


def _evidence(
    activity: Activity,
    pattern: _Pattern,
    flows: dict[Direction, _Flow],
    saved: dict[Direction, Floats],
) -> str:
    """Describes the rows that bear most of the loss, so that others do not blur the figures."""
    worst = max(float(seconds.max()) for seconds in saved.values())
    count = calls = volume = 0.0
    spent, ways = np.zeros(len(activity.file)), []
    for direction, flow in flows.items():
        chosen = saved[direction] > 0.01 * worst
        if chosen.any():
            ways.append(f"{direction}s")
            weights = chosen / activity.copies
            count += float(pattern.counts(flow) @ weights)
            calls += float(flow.traffic.calls @ weights)
            volume += float(flow.traffic.bytes @ weights)
            spent += activity.time[direction] * chosen
    return pattern.evidence.format(
        count=f"{count:,.0f}",
        calls=" and ".join(ways),
        size=format_bytes(volume / max(calls, 1)),
        files=counted(np.count_nonzero(activity.per_file(spent)), "file"),
        seconds=format_seconds(float(activity.by_rank(spent).max())),
    )
