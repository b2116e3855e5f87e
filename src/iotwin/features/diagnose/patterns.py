"""Findings about the size, order and syncing of calls. Their seconds come from costs.py."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from iotwin.features.diagnose.activity import Activity, ratio
from iotwin.features.diagnose.advice import remedy_for
from iotwin.features.diagnose.costs import Traffic, collective_share, traffic
from iotwin.features.diagnose.findings import Estimate
from iotwin.features.diagnose.weights import CALL, JUMP, LOCK, SYNC
from iotwin.page.findings import Confidence, Finding
from iotwin.recording.usage import DIRECTIONS, Direction, Floats
from iotwin.support.units import counted, format_bytes, format_seconds


@dataclass(frozen=True)
class _Flow:
    """A direction's traffic, and the share of its calls that collective ones would merge."""

    traffic: Traffic
    mergeable: Floats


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


def _merged_by_collectives(flow: _Flow) -> Floats:
    moved = flow.traffic
    overhead = moved.surplus * CALL + moved.contended * LOCK + moved.alignment_weight
    return flow.mergeable * overhead


_PATTERNS = (
    _Pattern(
        "independent_io",
        "Independent MPI-IO on a shared file",
        _merged_by_collectives,
        lambda flow: flow.traffic.calls * flow.mergeable,
        "medium",
        "Independent MPI-IO made {count} scattered {calls} of {size} on average in {files} "
        "that ranks share. The slowest rank spent {seconds} on them.",
    ),
    _Pattern(
        "small_requests",
        "Small requests",
        lambda flow: flow.traffic.surplus * CALL * (1 - flow.mergeable),
        lambda flow: flow.traffic.calls,
        "medium",
        "{count} {calls} of {size} on average went to {files}. The slowest rank spent {seconds} "
        "on them.",
    ),
    _Pattern(
        "frequent_sync",
        "Frequent syncs",
        lambda flow: flow.traffic.syncs * SYNC,
        lambda flow: flow.traffic.syncs,
        "medium",
        "Beyond one for each open, there were {count} syncs of {files}, among writes of {size} on "
        "average. The slowest rank spent {seconds} writing and syncing.",
    ),
    _Pattern(
        "random_access",
        "Random access",
        lambda flow: flow.traffic.random * JUMP,
        lambda flow: flow.traffic.random,
        "low",
        "{count} {calls} of {size} on average jump back and forth in {files}, which defeats "
        "read-ahead and write-behind. The slowest rank spent {seconds} on them.",
    ),
    _Pattern(
        "misaligned",
        "Misaligned writes",
        lambda flow: flow.traffic.alignment_weight,
        lambda flow: flow.traffic.misaligned,
        "low",
        "{count} writes of {size} on average start inside a block or stripe of {files}. The "
        "slowest rank spent {seconds} writing there.",
    ),
    _Pattern(
        "write_sharing",
        "Ranks write to the same stripes",
        lambda flow: flow.traffic.contended * LOCK,
        lambda flow: flow.traffic.contended,
        "medium",
        "{count} writes of {size} on average land between or on those of other ranks in {files}, "
        "so locks pass back and forth. The slowest rank spent {seconds} writing there.",
    ),
)


def check_patterns(activity: Activity) -> Iterator[Estimate]:
    flows = {direction: _flow(activity, direction) for direction in DIRECTIONS}
    for pattern in _PATTERNS:
        saved = {way: flow.traffic.saved(pattern.removes(flow)) for way, flow in flows.items()}
        total = saved["read"] + saved["write"]
        if total.any():
            evidence = _evidence(activity, pattern, flows, saved)
            remedy = remedy_for(pattern.kind, activity, saved)
            finding = Finding(pattern.kind, pattern.title, evidence, remedy, pattern.confidence)
            yield Estimate.of_rows(activity, finding, total)


def _flow(activity: Activity, direction: Direction) -> _Flow:
    moved = traffic(activity, direction)
    shared = (activity.top.layer == "mpiio") & (activity.sharers(direction) > 1)[activity.file]
    independent = shared * (1 - collective_share(activity, direction))
    # Pieces that lie end to end are for the rank itself to merge.
    scattered = ratio(moved.strided, np.maximum(moved.calls - activity.opens, 0))
    return _Flow(moved, independent * scattered)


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
