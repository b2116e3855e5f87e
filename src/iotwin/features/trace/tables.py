"""Operations, ranks and objects of a trace, in bytes and seconds."""

import polars as pl

from iotwin.recording.readers.hdf5.summary import (
    LATENCY_BINS_PER_E,
    MOVES_DATA,
    READS,
    SUCCEEDED,
    WRITES,
    Summary,
    is_operation,
)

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


def last_arrays(summary: Summary) -> pl.DataFrame:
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
        .join(last_arrays(summary), on="object", how="left")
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
