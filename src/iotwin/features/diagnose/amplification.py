"""Findings about bytes that a library moves though the program never asked for them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from iotwin.features.diagnose.account import storage_metadata
from iotwin.features.diagnose.activity import Activity, ratio
from iotwin.features.diagnose.advice import remedy_for
from iotwin.features.diagnose.costs import collective_share
from iotwin.features.diagnose.findings import DATA, Estimate, worst_loss, worst_row
from iotwin.features.diagnose.layers import passage
from iotwin.page.findings import Finding
from iotwin.recording.usage import DIRECTIONS, UNKNOWN, Direction, Floats
from iotwin.support.units import counted, format_bytes, format_seconds
from iotwin.workload.backends import LAYER_TITLES

# Smaller reads beyond a library's arrays are its metadata, and cost by their number.
_LEAST_CHUNK = 16 * 2**10


def check_sieving(activity: Activity) -> Iterator[Estimate]:
    """MPI-IO serves a call with holes by moving the whole range, and reads it before a write."""
    if not activity.beneath[2].any():
        return
    sieved, refilled = {}, {}
    for way in DIRECTIONS:
        through = passage(activity, way)
        wasted = (activity.time[way] - through.collective) * through.unasked
        # Where aggregators moved the bytes, a few independent calls beside them are not the cause.
        is_gathered = 2 * through.aggregators <= activity.sharers(way)[activity.file]
        share = collective_share(activity, way)
        refilled[way] = wasted * np.where(is_gathered, share > 0, share)
        sieved[way] = wasted - refilled[way]
    # Sieved writes lock their range, so ranks take turns and then wait for each other to close.
    closing = activity.time["meta"] - storage_metadata(activity)
    writing = activity.time["write"]
    turns = activity.longest_per_file(writing)[activity.file]
    sieved["write"] *= 1 + ratio(np.minimum(closing, turns * activity.top.members), writing)
    for kind, title, calls, saved in (
        ("data_sieving", "Data sieving", "independent", sieved),
        ("amplification", "MPI-IO moves more than it is asked to", "collective", refilled),
    ):
        if not (total := saved["read"] + saved["write"]).any():
            continue
        way, row = worst_loss(activity, saved)
        file = activity.file[row]
        # If the job's pieces fill the file, calls that take them together leave no holes.
        is_dense = passage(activity, way).asked[row] > activity.extents[file] / 2
        is_shared = is_dense and activity.sharers(way)[file] > 1
        finding = Finding(
            kind,
            title,
            _sieving_evidence(activity, calls, saved),
            remedy_for(kind, activity, saved, *["interleaved"] * bool(is_shared)),
            "medium" if is_dense else "low",
        )
        yield Estimate.of_rows(activity, finding, total, [*DATA, "mpiio_meta"])


def _sieving_evidence(activity: Activity, calls: str, saved: dict[Direction, Floats]) -> str:
    worst = max(seconds.max() for seconds in saved.values())
    sentences, spent = [], np.zeros(len(activity.file))
    for way in DIRECTIONS:
        through = passage(activity, way)
        if (chosen := saved[way] > 0.01 * worst).any():
            asked, moved, filled = (
                format_bytes(activity.most_per_file(volume * chosen).sum())
                for volume in (through.asked, through.moved, through.filled)
            )
            # Reading ahead of a file's end takes time, but returns no bytes.
            first = f"read {filled} and " * bool(through.filled[chosen].any())
            done = f"read {moved}" if way == "read" else f"{first}wrote {moved}"
            sentences.append(f"To serve {calls} {way}s of {asked}, MPI-IO {done}.")
            spent += activity.time[way] * chosen
    return (
        f"{' '.join(sentences)} It moves the holes between a call's pieces along with them, and "
        "reads a range before it writes there. The slowest rank spent "
        f"{format_seconds(activity.by_rank(spent).max())} on these calls, in "
        f"{counted(np.count_nonzero(activity.per_file(spent)), 'file')}."
    )


def wanted_share(activity: Activity) -> Floats:
    """Of the bytes that each row read, the share that the program asked its library for."""
    shares = np.ones(len(activity.file))
    for name, rows in activity.libraries.items():
        if activity.recording.missed.at(name):
            continue
        arrays, is_under = rows.where(rows.dataset != UNKNOWN), activity.is_under(name)
        # An old log does not say which file holds an array, so there all files count as one.
        is_placed = np.isin(arrays.file, activity.used).all()
        above, below = arrays.file * is_placed, activity.top.file * is_placed
        length = len(activity.recording.files)
        asked = np.bincount(above, arrays.read.bytes, length)
        read, calls, written = (
            np.bincount(below, column * is_under, length)
            for column in (
                activity.top.read.bytes,
                activity.top.read.calls,
                activity.bytes["write"],
            )
        )
        # Reading a chunk back to complete it belongs to the writes.
        is_amplified = (asked > 0) & (read > 2 * (asked + written)) & (read > calls * _LEAST_CHUNK)
        rest = np.where(is_amplified, ratio(asked + written, read), 1)
        shares = np.where(is_under, rest[below], shares)
    return shares


def check_read_amplification(activity: Activity) -> Iterator[Estimate]:
    wanted = wanted_share(activity)
    if not (seconds := activity.time["read"] * (1 - wanted)).any():
        return
    chosen, row = seconds > 0, worst_row(activity, seconds)
    library = next(name for name in activity.libraries if activity.is_under(name)[row])
    read, title = activity.bytes["read"] * chosen, LAYER_TITLES[library]
    spent = activity.by_rank(activity.time["read"] * chosen).max()
    finding = Finding(
        "read_amplification",
        f"{title} reads more than it is asked to",
        f"For {format_bytes(float(read @ wanted))} that the program asked for, {title} "
        f"read {format_bytes(read.sum())} from "
        f"{counted(np.count_nonzero(activity.per_file(chosen)), 'file')}. The slowest rank spent "
        f"{format_seconds(spent)} on those reads.",
        remedy_for("read_amplification", activity, {"read": seconds}),
        "medium",
    )
    # The library also copies and unpacks all that it reads.
    most = activity.by_rank(activity.seconds * chosen) + activity.library_seconds[library]
    yield replace(Estimate.of_rows(activity, finding, seconds), most=most)
