"""One pass over a trace's events, which leaves tables small enough to keep."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from iotwin.recording.readers.hdf5.chunks import ChunkGrids
from iotwin.recording.readers.hdf5.model import Flag
from iotwin.recording.readers.hdf5.reader import Trace, has
from iotwin.support.errors import InputError
from iotwin.workload.totals import BIN_LIMITS

# Latencies are kept in bins of equal ratio, whose middles are within 1.6% of any value in them.
LATENCY_BINS_PER_E = 32

_USE_KEYS = ("process", "object", "array", "operation", "flags", "cause", "size_bin")
_SUMS = ("calls", "bytes", "time", "overhead", "partial_calls", "partial_time")
_COMPACT_AFTER_ROWS = 1_000_000

READ_OPERATIONS = ("dataset_read", "dataset_chunk_read")
WRITE_OPERATIONS = ("dataset_write", "dataset_chunk_write")
READS = pl.col("operation").is_in(READ_OPERATIONS)
WRITES = pl.col("operation").is_in(WRITE_OPERATIONS)
MOVES_DATA = READS | WRITES


def is_operation(*names: str) -> pl.Expr:
    return pl.col("operation").is_in(names)


SUCCEEDED = ~has(Flag.FAILED)


@dataclass(frozen=True)
class Summary:
    """`uses` sums the events that agree in process, object, array, operation, flags, cause and
    Darshan's size bin. Its `time` leaves out calls made inside a call, as during an iteration, so
    that times add up; `partial_*` are of accesses to parts of chunks. `latency` counts calls by
    operation and bin, and is empty for a trace of summaries. `resizes` has the `end` and the `form`
    of each object's last change of extent. All times are in nanoseconds."""

    trace: Trace
    uses: pl.DataFrame
    latency: pl.DataFrame
    resizes: pl.DataFrame

    @property
    def events(self) -> int:
        return int(self.uses["calls"].sum())

    @property
    def seconds(self) -> float:
        """From the start of the first call to the end of the last."""
        span: int = self.uses.select(pl.col("last").max() - pl.col("first").min()).item()
        return span / 1e9

    @property
    def ranks(self) -> int:
        """The launcher's number of ranks, or without a launcher the number of processes."""
        processes = self.trace.processes
        sizes = [max(p.ranks or 0, p.rank + 1) for p in processes if p.rank is not None]
        return max(sizes, default=len(processes))

    def with_ranks(self) -> pl.DataFrame:
        """`uses` with the `rank` of each row. Without a launcher each process counts as one."""
        processes = self.trace.processes
        ranks = [process.rank or 0 for process in processes]
        if all(process.rank is None for process in processes):
            order = sorted(range(len(processes)), key=lambda n: processes[n].epoch)
            ranks = sorted(range(len(processes)), key=order.__getitem__)
        return self.uses.with_columns(rank=pl.Series(ranks).gather(self.uses["process"]))

    def with_objects(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows, with the `file`, `name` and `kind` of their `object`."""
        numbers = rows["object"].unique()
        found = (self.trace.objects[number] for number in numbers)
        names = pl.DataFrame(
            [(each.file, each.full_name, each.kind) for each in found],
            schema=dict.fromkeys(("file", "name", "kind"), pl.String),
            orient="row",
        ).with_columns(numbers)
        return rows.join(names, on="object", maintain_order="left")


def _merged(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    return (
        pl.concat(parts)
        .group_by(_USE_KEYS)
        .agg(pl.col(_SUMS).sum(), pl.col("first").min(), pl.col("last", "longest").max())
    )


def _uses_in(events: pl.DataFrame, grids: ChunkGrids) -> pl.DataFrame:
    size = pl.col("bytes") // pl.col("calls")
    is_partial = pl.lit(pl.Series(grids.are_partial(events)))
    return events.select(
        pl.col("process", "object", "array").cast(pl.UInt32),
        pl.col("flags", "cause").cast(pl.UInt32, wrap_numerical=True),
        *("operation", "calls", "bytes", "time", "overhead"),
        size_bin=pl.sum_horizontal(size > limit for limit in BIN_LIMITS).cast(pl.UInt8),
        partial_calls=is_partial.cast(pl.Int64),
        partial_time=is_partial * pl.col("time"),
        first="start",
        last=pl.col("start") + pl.col("duration"),
        longest=pl.when(pl.col("calls") == 1).then("time"),
    )


def _last_of_each(resizes: pl.DataFrame) -> pl.DataFrame:
    return resizes.sort("end").unique("object", keep="last")


def summarise(trace: Trace) -> Summary:
    grids = ChunkGrids(trace)
    uses: list[pl.DataFrame] = []
    latencies, resizes = [], []
    for batch in trace.batches():
        events = batch.with_columns(time=(pl.col("duration") - pl.col("nested")).clip(0))
        uses.append(_merged([_uses_in(events, grids)]))
        if sum(part.height for part in uses[1:]) > max(_COMPACT_AFTER_ROWS, uses[0].height):
            uses = [_merged(uses)]
        latency_bin = (pl.col("time").clip(1).log() * LATENCY_BINS_PER_E).round().cast(pl.Int32)
        latencies.append(events.group_by("operation", bin=latency_bin).agg(pl.col("calls").sum()))
        resized = events.filter(is_operation("dataset_set_extent"), SUCCEEDED).select(
            pl.col("object").cast(pl.UInt32), "form", end=pl.col("start") + pl.col("duration")
        )
        resizes.append(_last_of_each(resized))
    if not uses:
        raise InputError(
            "holds no events",
            place=trace.path,
            remedy="Its processes ended before their first flush, or the disk was full.",
        )
    latency = pl.concat(latencies).group_by("operation", "bin").sum().sort("operation", "bin")
    as_text = pl.col("operation").cast(pl.String)
    return Summary(
        trace,
        _merged(uses).with_columns(as_text.cast(pl.Categorical)),
        (latency if trace.has_every_event else latency.clear()).with_columns(as_text),
        _last_of_each(pl.concat(resizes)),
    )
