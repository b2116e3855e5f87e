"""Findings about the time that collective MPI-IO calls spend away from storage."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from iotwin.features.diagnose.activity import Activity, ratio
from iotwin.features.diagnose.advice import remedy_for
from iotwin.features.diagnose.findings import Estimate, worst_loss, worst_row
from iotwin.features.diagnose.layers import PLAIN_COPY_RATE, PLAIN_RATE, Passage, passage
from iotwin.features.diagnose.striping import usable_stripes
from iotwin.features.diagnose.weights import LARGE_CALL
from iotwin.page.findings import Finding
from iotwin.recording.usage import DIRECTIONS, Direction, Floats
from iotwin.support.units import counted, format_bytes, format_seconds

# Aggregators are few if this many times more would each have a target and a full buffer.
_FEW = 4
# Ranks and aggregators are never quite in step, which may cost this share of a call.
_USUAL_WAIT = 0.25
# ROMIO's cb_buffer_size.
_BUFFER = 16 * 2**20


def check_collectives(activity: Activity) -> Iterator[Estimate]:
    if not (activity.top.read.collective > 0).any() | (activity.top.write.collective > 0).any():
        return
    funnelled, waits = {}, {}
    for way in DIRECTIONS:
        through = passage(activity, way)
        is_few = _usable_aggregators(activity, way, through) >= _FEW * through.aggregators
        is_few &= (through.aggregators > 0) & (activity.top[way].collective > 0)
        # Passing data to aggregators takes a time that follows the bytes; waiting does not.
        rate = np.where(is_few, PLAIN_RATE, PLAIN_COPY_RATE)
        exchange = np.minimum(through.collective, through.funnel / rate)
        wait = through.collective - exchange
        waits[way] = wait * (wait > _USUAL_WAIT * activity.time[way])
        funnelled[way] = _funnelled(activity, way, through, exchange) * is_few
    if (funnelled["read"] + funnelled["write"]).any():
        yield _few_aggregators(activity, funnelled)
    if (waits["read"] + waits["write"]).any():
        yield _waiting(activity, waits)


def _usable_aggregators(activity: Activity, way: Direction, through: Passage) -> Floats:
    """Files that are used side by side share the targets."""
    targets = np.maximum(usable_stripes(activity), activity.stripe_counts)
    usable = np.minimum(activity.sharers(way), targets)[activity.file]
    return np.floor(np.minimum(usable, through.asked / _BUFFER))


def _is_narrow(activity: Activity, through: Passage) -> Floats:
    """Where each of the file's OSTs has an aggregator already."""
    stripes = activity.stripe_counts[activity.file]
    return ((stripes > 0) & (stripes <= through.aggregators)).astype(np.float64)


def _funnelled(activity: Activity, way: Direction, through: Passage, exchange: Floats) -> Floats:
    """More aggregators share the exchange. Their POSIX calls gain by the root, as with stripes."""
    kept = ratio(through.aggregators, _usable_aggregators(activity, way, through)).clip(max=1)
    storage = (activity.time[way] - through.inside) * (1 - _is_narrow(activity, through))
    saved: Floats = exchange * (1 - kept) + storage * (1 - np.sqrt(kept))
    return saved


def _few_aggregators(activity: Activity, saved: dict[Direction, Floats]) -> Estimate:
    way, row = worst_loss(activity, saved)
    file, time, through = activity.file[row], activity.time[way], passage(activity, way)
    stripes, usable = activity.stripe_counts[file], _usable_aggregators(activity, way, through)[row]
    spent, inside = (activity.slowest_rank(seconds)[row] for seconds in (time, through.inside))
    finding = Finding(
        "few_aggregators",
        "Too few aggregators",
        f"The collective {way}s of {activity.sharers(way)[file]:,.0f} ranks, "
        f"{format_bytes(through.asked[row])} in all, passed through "
        f"{counted(through.aggregators[row], 'aggregator')}"
        + f", for a file on {counted(stripes, 'OST')}"
        * bool(stripes)
        + f". The slowest rank spent {format_seconds(spent)} in them, "
        f"{format_seconds(spent - inside)} of it while an aggregator was in POSIX calls.",
        remedy_for(
            "few_aggregators",
            activity,
            saved,
            *["narrow"] * bool(_is_narrow(activity, through)[row]),
            count=f"{usable:.0f}",
        ),
        # Without a layout, one aggregator may already get all that storage can give.
        "medium" if stripes else "low",
    )
    return Estimate.of_rows(activity, finding, saved["read"] + saved["write"])


def _waiting(activity: Activity, waits: dict[Direction, Floats]) -> Estimate:
    """A rank that comes late waits least, so ranks' times in the calls differ by its delay."""
    rows = waits["read"] + waits["write"]
    waited = activity.by_rank(rows)
    rank, file = int(np.argmax(waited)), activity.file[worst_row(activity, rows)]
    on_file = activity.by_rank(activity.data_seconds * (activity.file == file))
    members = np.flatnonzero(on_file > 0)
    times = on_file[members] if len(members) else on_file
    spread = float(np.ptp(times))
    is_late = spread > activity.by_rank(rows * (activity.file == file)).max() / 2
    spent = storage = np.zeros(len(rows))
    for way in DIRECTIONS:
        spent = spent + activity.time[way] * (waits[way] > 0)
        storage = storage + (activity.time[way] - passage(activity, way).inside) * (waits[way] > 0)
    evidence = (
        f"Rank {rank:,} spent {format_seconds(activity.by_rank(spent)[rank])} in MPI-IO's reads "
        f"and writes. The POSIX calls beneath account for "
        f"{format_seconds(activity.by_rank(storage)[rank])} of that, and passing on the data "
        f"leaves {format_seconds(waited[rank])} of waiting. "
    )
    if is_late:
        evidence += (
            f"Rank {members[np.argmin(times)]:,} spent {format_seconds(spread)} less there than "
            "the slowest, so it comes late and the others wait for it."
        )
    else:
        evidence += (
            "All ranks take about as long, so either MPI-IO is busy with many small pieces, or "
            "each call waits for another rank or aggregator."
        )
    longest = max((activity.top[way].longest * (waits[way] > 0)).max() for way in DIRECTIONS)
    traits = ["late"] * bool(is_late)
    if activity.per_file(activity.moved - LARGE_CALL * activity.top.calls)[file] >= 0:
        traits.append("large")
    if not is_late and longest > waited[rank] / 2:
        evidence += f" A single call took {format_seconds(longest)}."
        traits.append("once")
    finding = Finding(
        "collective_wait",
        "Waiting in collective calls",
        evidence,
        remedy_for("collective_wait", activity, waits, *traits),
        "medium" if is_late else "low",
    )
    estimate = Estimate.of_rows(activity, finding, rows, ["mpiio_data"])
    estimate = replace(estimate, most=activity.by_rank((activity.seconds - storage) * (rows > 0)))
    if not is_late:
        return estimate
    # The late rank's work does not vanish: shared out, it makes every rank as late as the mean.
    return replace(estimate, saved=np.minimum(waited, times.mean() - times.min()))
