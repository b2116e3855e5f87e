"""Reasons to distrust a log's figures. They cost no seconds."""

from collections.abc import Iterator

from iotwin.features.diagnose.activity import Activity, ratio
from iotwin.features.diagnose.costs import LARGE_CALL, MEMORY_RATE
from iotwin.features.diagnose.findings import worst_files
from iotwin.page.findings import Finding
from iotwin.support.units import format_bytes, format_rate

# One synchronous stream seldom gets this much from a parallel file system.
_STORAGE_RATE = 2**30
# Buffered writes outrun reads from storage, so reads this much faster still did not go there.
_FASTER_THAN_WRITES = 4
_NOTABLE_SHARE = 0.1


def check_cached_reads(activity: Activity) -> Iterator[Finding]:
    read, written = activity.bytes["READ"], activity.bytes["WRITE"]
    rate = ratio(read, activity.time["READ"])
    fast = (rate > _STORAGE_RATE) | (
        # In a merged record the reader may be another rank than the writer, on another node.
        ~activity.merged & (rate > _FASTER_THAN_WRITES * ratio(written, activity.time["WRITE"]))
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
            f"{format_rate(volume / activity.time['READ'][cached].sum())} per rank"
            + ", from files that the job had just written" * bool(is_own)
            + ". That is the page cache, not storage.",
            "To measure storage, read from another node than wrote (IOR's -C), evict the files "
            "first, or use O_DIRECT.",
            "high" if is_own else "medium",
            files=worst_files(activity, activity.time["READ"] * cached),
        )


def check_partial(activity: Activity) -> Iterator[Finding]:
    if modules := activity.log.partial:
        counted = [module for module in modules if not module.startswith("DXT")]
        effect = "totals and losses are lower bounds" if counted else "the trace ends early"
        yield Finding(
            "partial_log",
            "The log is partial",
            f"Darshan ran out of room in {', '.join(modules)}, so {effect}.",
            f"Record again with 'MAX_RECORDS 100000 {','.join(modules)}' and 'MODMEM 256' in the "
            "file that DARSHAN_CONFIG_PATH names.",
            "high",
        )
