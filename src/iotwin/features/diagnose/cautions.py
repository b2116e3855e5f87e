"""Reasons to distrust a log's figures. They cost no seconds."""

from collections.abc import Iterator

from iotwin.features.diagnose.activity import Activity, ratio
from iotwin.features.diagnose.findings import worst_files
from iotwin.features.diagnose.weights import LARGE_CALL, MEMORY_RATE
from iotwin.page.findings import Finding
from iotwin.support.units import format_bytes, format_rate

# One synchronous stream seldom gets this much from a parallel file system.
_STORAGE_RATE = 2**30
# Buffered writes outrun reads from storage, so reads this much faster still did not go there.
_FASTER_THAN_WRITES = 4
_NOTABLE_SHARE = 0.1


def check_cached_reads(activity: Activity) -> Iterator[Finding]:
    read, written = activity.bytes["read"], activity.bytes["write"]
    rate = ratio(read, activity.time["read"])
    fast = (rate > _STORAGE_RATE) | (
        # In a summed row the reader may be another rank than the writer, on another node.
        ~activity.top.is_summed
        & (rate > _STORAGE_RATE / _FASTER_THAN_WRITES)
        & (rate > _FASTER_THAN_WRITES * ratio(written, activity.time["write"]))
    )
    read_back = fast & (written >= read / 2)
    cached = (read_back | (rate > MEMORY_RATE)) & (read >= LARGE_CALL)
    volume = float(read[cached].sum())
    if volume > _NOTABLE_SHARE * read.sum():
        is_own = read[cached & read_back].sum() > volume / 2
        yield Finding(
            "cached_reads",
            "Reads came from memory",
            f"{format_bytes(volume)} of the {format_bytes(read.sum())} read arrived at "
            f"{format_rate(volume / activity.time['read'][cached].sum())} per rank"
            + ", from files that the job had just written" * bool(is_own)
            + ". That is the page cache, not storage.",
            "To measure storage, read from another node than wrote (IOR's -C), evict the files "
            "first, or use O_DIRECT.",
            "high" if is_own else "medium",
            files=worst_files(activity, activity.time["read"] * cached),
        )


def check_partial(activity: Activity) -> Iterator[Finding]:
    missed = activity.recording.missed
    if missed.gaps:
        has_low_sums = missed.names("files", "datasets")
        effect = "totals and losses are lower bounds" if has_low_sums else "the trace ends early"
        yield Finding(
            "partial_log",
            "The log is partial",
            f"{missed.cause} in {', '.join(missed.names())}, so {effect}.",
            missed.remedy,
            "high",
        )
