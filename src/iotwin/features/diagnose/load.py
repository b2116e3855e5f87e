"""Findings about who does the work, and work that need not be done."""

from collections.abc import Iterator

import numpy as np

from iotwin.features.diagnose.account import storage_metadata
from iotwin.features.diagnose.activity import Activity, ratio
from iotwin.features.diagnose.advice import remedy_for
from iotwin.features.diagnose.amplification import wanted_share
from iotwin.features.diagnose.costs import times_written, traffic
from iotwin.features.diagnose.findings import DATA, Estimate, worst_files
from iotwin.page.findings import Finding
from iotwin.recording.calls import VERBS
from iotwin.recording.usage import DIRECTIONS, Floats
from iotwin.support.units import counted, format_bytes, format_seconds

# A busy metadata server answers within this. Longer waits are stalls, which fewer calls won't cure.
_METADATA_CALL_SECONDS = 0.005
_ON_NAMES = [
    VERBS.index(verb) for verb in ("list", "mkdir", "rmdir", "unlink", "rename", "link", "change")
]
_FEWER_NAMES = (
    "Pack small files into a few large ones, so that there are fewer names to handle. "
    "Leave tidying up to a small job of its own, or let several processes share it."
)
# Ranks with equal work often differ by half; a straggler stands well clear of that.
_STRAGGLER_FACTOR = 3
_STRAGGLER_SECONDS = 1.0
# Headers and indexes are always written again, but do not cover a file this often.
_TIMES_WRITTEN = 1.5


def check_imbalance(activity: Activity) -> Iterator[Estimate]:
    """With equal shares, a rank's time would shrink with its bytes, but not below the mean."""
    loads = activity.dealt_bytes.by_rank()
    seconds = activity.by_rank(activity.data_seconds)
    excess = np.clip(1 - ratio(float(loads.mean()), loads), 0, 1) * (loads > 0)
    saved = np.minimum(seconds * excess, np.maximum(seconds - seconds.mean(), 0))
    if not saved.any():
        return
    rank = int(np.argmax(saved))
    own = activity.dealt_seconds.named[0] == rank
    finding = Finding(
        "rank_imbalance",
        "Uneven shares of the data",
        f"Rank {rank:,} moved {format_bytes(loads[rank])} in {format_seconds(seconds[rank])}; "
        f"the mean over {activity.ranks:,} ranks is {format_bytes(loads.mean())} in "
        f"{format_seconds(seconds.mean())}.",
        remedy_for(
            "rank_imbalance", activity, {way: activity.time[way] * own for way in DIRECTIONS}
        ),
        "medium",
        files=worst_files(activity, activity.data_seconds * own),
    )
    yield Estimate(finding, saved, most=seconds, parts=DATA)


def check_stragglers(activity: Activity, explained: Floats) -> Iterator[Estimate]:
    """Ranks that take far longer than others for as many bytes and calls. `explained` is each
    rank's time that slow or crowded targets account for."""
    loads = activity.dealt_bytes.by_rank()
    calls = activity.dealt_bytes.by_rank(ratio(activity.top.calls, activity.moved))
    seconds = activity.rank_seconds - explained
    rank = int(np.argmax(seconds))
    peers = (loads >= loads[rank] / 2) & (calls >= calls[rank] / 2) & (loads > 0)
    if peers.sum() < 4:
        return
    usual = float(np.median(seconds[peers]))
    slow = peers & (seconds > max(_STRAGGLER_FACTOR * usual, usual + _STRAGGLER_SECONDS))
    if not slow.any():
        return
    finding = Finding(
        "straggler",
        "A few ranks are slow with the same work",
        f"{counted(slow.sum(), 'rank')} took over {_STRAGGLER_FACTOR} times as long as the "
        f"{peers.sum():,} with like work usually do: rank {rank:,} took "
        f"{format_seconds(seconds[rank])} against {format_seconds(usual)}. No one storage "
        "target explains it.",
        "Check those ranks' nodes, and other jobs' load at the time. If it recurs, a study of "
        "nodes and targets ('iotwin study run') tells a slow node from slow storage.",
        "low",
        files=worst_files(activity, activity.seconds * slow[activity.dealt_seconds.named[0]]),
    )
    yield Estimate(finding, (seconds - usual) * slow, most=seconds * slow)


def _calls_on_names(activity: Activity) -> int:
    """Only a recording has them. Failed ones are a finding of their own."""
    if activity.recording.source != "recording":
        return 0
    rows = activity.recording.calls.rows
    return int(rows["count"][np.isin(rows["verb"], _ON_NAMES)].sum())


def check_metadata(activity: Activity) -> Iterator[Estimate]:
    opens = activity.storage(lambda usage: usage.opens)
    stats, copies = activity.storage(lambda usage: usage.stats), activity.copies
    seconds = storage_metadata(activity)
    opened, asked = float((opens / copies).sum()), float((stats / copies).sum())
    spent = activity.by_rank(seconds)
    named = _calls_on_names(activity)
    saved = np.minimum(spent, (opened + asked + named) * _METADATA_CALL_SECONDS)
    if not saved.any():
        return
    by_names = named > opened + asked
    finding = Finding(
        "metadata",
        "Listing, renaming and removing files" if by_names else "Opening and closing files",
        f"{counted(opened, 'open')} and {counted(asked, 'stat')} of "
        f"{counted(len(activity.used), 'file')}, with their closes and seeks, "
        + f"and {counted(named, 'call')} that listed or changed directories, " * bool(named)
        + f"took the slowest rank {format_seconds(float(spent.max()))}.",
        _FEWER_NAMES if by_names else remedy_for("metadata", activity, {"read": seconds}),
        "high",
        files=worst_files(activity, seconds),
    )
    # Fewer files also mean fewer and larger reads and writes.
    most = activity.by_rank(activity.seconds * (seconds > 0))
    yield Estimate(finding, saved, most=most, parts=["meta"])


def check_redundant_reads(activity: Activity) -> Iterator[Estimate]:
    """Bytes read beyond a file's extent were read before, unless they were written anew."""
    read, reach = activity.per_file(activity.bytes["read"]), activity.reach("read")
    # What a library read again of its own accord is a finding of its own.
    asked = activity.per_file(activity.bytes["read"] * wanted_share(activity))
    fresh = np.maximum(reach, activity.per_file(activity.bytes["write"]))
    again = np.maximum(asked - fresh, 0) * (reach > 0)
    seconds = activity.time["read"] * ratio(again, read)[activity.file]
    if not seconds.any():
        return
    files = again > 0
    reading = activity.by_rank(activity.time["read"] * files[activity.file])
    finding = Finding(
        "redundant_reads",
        "The same bytes are read again",
        f"{format_bytes(read[files].sum())} were read from {counted(files.sum(), 'file')}, though "
        f"at most {format_bytes(fresh[files].sum())} of it was distinct. The slowest "
        f"rank read there for {format_seconds(float(reading.max()))}.",
        remedy_for("redundant_reads", activity, {"read": seconds}),
        # Repeats may have come from a cache, and then cost less than their share.
        "low",
    )
    yield Estimate.of_rows(activity, finding, seconds)


def check_redundant_writes(activity: Activity) -> Iterator[Estimate]:
    """Bytes written beyond a file's extent replaced others, such as a library's fill values."""
    written, moved = activity.bytes["write"], traffic(activity, "write")
    # The extent comes from the POSIX calls, of which a log may lack some.
    seen = ratio(activity.per_file(moved.bytes / activity.copies), activity.per_file(written))
    # To Darshan, ranks that append all start at offset 0, so only MPI-IO's ranks are added up.
    writers = np.maximum(activity.per_file(activity.top.members * (written > 0)), 1)[activity.file]
    own = written / np.where(activity.top.layer == "mpiio", 1, writers)
    times = times_written(activity, own) * seen.clip(max=1)
    again = np.where(times >= _TIMES_WRITTEN, 1 - ratio(1, times), 0)
    seconds = np.minimum(moved.seconds * moved.streaming * again[activity.file], moved.ceiling)
    if not seconds.any():
        return
    files = activity.per_file(seconds) > 0
    writing = activity.by_rank(activity.time["write"] * files[activity.file])
    finding = Finding(
        "redundant_writes",
        "The same bytes are written again",
        f"The writes to {counted(files.sum(), 'file')} came to "
        f"{format_bytes(written[files[activity.file]].sum())}, though they reach over only "
        f"{format_bytes(activity.reach('write')[files].sum())}. The slowest rank wrote there for "
        f"{format_seconds(float(writing.max()))}.",
        remedy_for("redundant_writes", activity, {"write": seconds}),
        # A cache may have merged the passes, and the program may need each.
        "low",
    )
    yield Estimate.of_rows(activity, finding, seconds)
