"""Operations, ranks and objects of a trace, in bytes and seconds."""

from dataclasses import dataclass

import polars as pl

from iotwin.features.trace.summary import (
    LATENCY_BINS_PER_E,
    MOVES_DATA,
    READS,
    SUCCEEDED,
    WRITES,
    Summary,
    is_operation,
)
from iotwin.recording.readers.hdf5.model import Flag
from iotwin.recording.readers.hdf5.reader import has
from iotwin.workload.totals import BIN_TITLES, LayerTotals, Totals

QUANTILES = {"p05": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95, "p99": 0.99}
OPENS = pl.col("operation").cast(pl.String).str.contains("_(open|create|reopen|commit)$")
SECONDS = pl.col("time").sum() / 1e9

_ANY_READ = (READS | is_operation("attribute_read")) & SUCCEEDED
_ANY_WRITE = (WRITES | is_operation("attribute_write")) & SUCCEEDED


def _sum(column: str, where: pl.Expr) -> pl.Expr:
    return (pl.col(column) * where).sum()


def latency_seconds(latency_bin: pl.Expr) -> pl.Expr:
    return (latency_bin / LATENCY_BINS_PER_E).exp() / 1e9


def operation_table(summary: Summary) -> pl.DataFrame:
    """A row for each operation, costliest first. Latencies are missing without every event."""
    sums = summary.uses.group_by(pl.col("operation").cast(pl.String)).agg(
        count=pl.col("calls").sum(),
        bytes=pl.col("bytes").sum(),
        seconds=SECONDS,
        failures=_sum("calls", ~SUCCEEDED),
        longest=pl.col("longest").max() / 1e9 if summary.trace.has_every_event else None,
    )
    share = pl.col("calls").cum_sum() / pl.col("calls").sum()
    quantiles = summary.latency.group_by("operation").agg(
        latency_seconds(pl.col("bin").filter(share >= level).first()).alias(name)
        for name, level in QUANTILES.items()
    )
    table = sums.join(quantiles, on="operation", how="left").with_columns(
        pl.col("longest").cast(pl.Float64)
    )
    return table.with_columns(
        pl.min_horizontal(name, "longest").alias(name) for name in QUANTILES
    ).sort("seconds", "operation", descending=[True, False])


def rank_table(summary: Summary) -> pl.DataFrame:
    """A row for each rank that called HDF5."""
    return (
        summary.with_ranks()
        .group_by("rank")
        .agg(
            process=pl.col("process").min(),
            calls=pl.col("calls").sum(),
            bytes_read=_sum("bytes", READS),
            bytes_written=_sum("bytes", WRITES),
            seconds=SECONDS,
            data_seconds=_sum("time", MOVES_DATA) / 1e9,
            metadata_seconds=_sum("time", ~MOVES_DATA) / 1e9,
        )
        .sort("rank")
    )


def _last_arrays(summary: Summary) -> pl.DataFrame:
    """Each object's latest `array`, and its `shape` after any later resize: null in a trace of
    summaries, which keeps no extents."""
    # An array tells of the moment at which a process created it, or else first met it.
    created = pl.col("last").filter(is_operation("dataset_create", "attribute_create")).max()
    latest = (
        summary.uses.filter(SUCCEEDED, pl.col("array") > 0)
        .group_by("object", "process", "array")
        .agg(known=created.fill_null(pl.col("first").min()))
        .sort("known")
        .unique("object", keep="last")
        .join(summary.resizes, on="object", how="full", coalesce=True)
        .with_columns(pl.col("array", "form").fill_null(0))
    )
    trace = summary.trace
    shapes = [
        trace.arrays[array].shape
        if end is None or (known is not None and known > end)
        else (trace.forms[form].counts if form else None)
        for array, known, form, end in latest.select("array", "known", "form", "end").iter_rows()
    ]
    return latest.select("object", "array", shape=pl.Series(shapes, dtype=pl.List(pl.UInt64)))


def object_table(summary: Summary) -> pl.DataFrame:
    """A row for each object that exists, in the order of the tree."""
    sums = (
        summary.uses.filter(SUCCEEDED)
        .group_by("object")
        .agg(
            opens=_sum("calls", OPENS),
            reads=_sum("calls", _ANY_READ),
            writes=_sum("calls", _ANY_WRITE),
            bytes_read=_sum("bytes", _ANY_READ),
            bytes_written=_sum("bytes", _ANY_WRITE),
            seconds=SECONDS,
        )
        .join(_last_arrays(summary), on="object", how="left")
        .with_columns(pl.col("array").fill_null(0))
    )
    # An attribute follows its owner, and a group's members follow the group.
    place = pl.col("name").str.replace_all("/", "\x02").str.replace("@", "\x01")
    return summary.with_objects(sums).sort("file", pl.col("kind") != "file", place)


def users_of(summary: Summary, objects: pl.Series) -> pl.DataFrame:
    """For these objects, the processes that are its `writers` and its `readers`."""
    makes = pl.col("operation").cast(pl.String).str.contains("_(create|commit)$") & ~is_operation(
        "link_create"
    )
    return (
        summary.uses.filter(pl.col("object").is_in(objects.implode()), SUCCEEDED)
        .group_by("object")
        .agg(
            writers=pl.col("process").filter(_ANY_WRITE | makes).unique().sort(),
            readers=pl.col("process").filter(_ANY_READ).unique().sort(),
        )
    )


@dataclass(frozen=True)
class TraceTotals:
    """A trace in the terms of a Plan. `io_seconds` is the slowest rank's time inside HDF5."""

    ranks: int
    totals: Totals
    bytes_by_rank: list[int]
    # For each file that is opened, by how many ranks.
    ranks_per_file: list[int]
    seconds: float
    io_seconds: float
    is_complete: bool


def trace_totals(summary: Summary) -> TraceTotals:
    done = summary.with_ranks().filter(SUCCEEDED)

    def calls(where: pl.Expr) -> int:
        return int(done.select(_sum("calls", where)).item())

    def histogram(direction: pl.Expr) -> list[int]:
        sized = done.filter(direction & ~has(Flag.BYTES_UNKNOWN))
        counts = dict(sized.group_by("size_bin").agg(pl.col("calls").sum()).iter_rows())
        return [counts.get(number, 0) for number in range(len(BIN_TITLES))]

    def ranks_by_file(where: pl.Expr) -> pl.Series:
        users = summary.with_objects(done.filter(where).select("object", "rank").unique())
        return users.group_by("file").agg(pl.col("rank").n_unique())["rank"]

    opens = is_operation("file_open", "file_create")
    layer = LayerTotals(
        files=len(ranks_by_file(MOVES_DATA & (pl.col("bytes") > 0))),
        bytes_read=done.select(_sum("bytes", READS)).item(),
        bytes_written=done.select(_sum("bytes", WRITES)).item(),
        reads=calls(READS),
        writes=calls(WRITES),
        read_histogram=histogram(READS),
        write_histogram=histogram(WRITES),
        collective_reads=calls(READS & has(Flag.COLLECTIVE_ASKED)),
        collective_writes=calls(WRITES & has(Flag.COLLECTIVE_ASKED)),
        opens=calls(opens),
        syncs=calls(is_operation("file_flush")),
    )
    ranks = rank_table(summary)
    moved = dict(ranks.select("rank", pl.col("bytes_read") + pl.col("bytes_written")).iter_rows())
    return TraceTotals(
        summary.ranks,
        {"hdf5": layer},
        [moved.get(rank, 0) for rank in range(summary.ranks)],
        sorted(ranks_by_file(opens)),
        summary.seconds,
        max(ranks["seconds"]),
        summary.trace.is_complete,
    )
