"""An HDF5 trace as a Recording."""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from iotwin.recording.files import Files, Mount, id_of
from iotwin.recording.model import Gap, Job, Missed, Recording
from iotwin.recording.readers.hdf5.calls import read_calls
from iotwin.recording.readers.hdf5.model import Flag
from iotwin.recording.readers.hdf5.reader import Trace, has
from iotwin.recording.readers.hdf5.summary import (
    MOVES_DATA,
    READS,
    SUCCEEDED,
    WRITES,
    Summary,
    is_operation,
    summarise,
)
from iotwin.recording.usage import UNKNOWN, Usage
from iotwin.workload.totals import BIN_TITLES

_CUT_SHORT = Missed(
    (Gap("HDF5", "hdf5", "files"),),
    cause="A process ended early, or the disk was full",
    remedy="Trace a run that ends by itself.",
)


def read(path: Path) -> Recording:
    return recording_of(summarise(Trace(path)))


def recording_of(summary: Summary) -> Recording:
    """The job is taken to begin with its first call, and to end with its last."""
    trace = summary.trace
    first = min(trace.processes, key=lambda process: process.epoch)
    origin: int = summary.uses.select(pl.col("first").min()).item()
    start, seconds = (trace.epoch + origin) / 1e9, summary.seconds
    files = _files(trace)
    return Recording(
        path=trace.path,
        source="trace",
        job=Job(
            summary.ranks, start, start + seconds, seconds, first.pid, UNKNOWN, first.command, {}
        ),
        layers=("hdf5",),
        missed=Missed() if trace.is_complete else _CUT_SHORT,
        files=files,
        heatmaps={},
        read_usage=partial(_usage, summary, files, origin),
        read_calls=partial(read_calls, trace, files, origin, seconds),
        timed=lambda layer, direction: None,
    )


def _files(trace: Trace) -> Files:
    """The file without a name stands for calls on objects that the connector could not place."""
    names = sorted({each.file for each in trace.objects}, key=id_of)
    # The connector asks each directory for its type, and does not look for the mount point.
    mounts = {Mount(name.rpartition("/")[0], kind) for name, kind in trace.file_systems.items()}
    return Files(
        ids=np.array(list(map(id_of, names)), np.uint64),
        names=names,
        is_stream=np.zeros(len(names), bool),
        layouts=[None] * len(names),
        sizes=np.full(len(names), UNKNOWN),
        mounts=sorted(mounts, reverse=True),
    )


def _usage(summary: Summary, files: Files, origin: int) -> Usage:
    """A call that failed took its time, but does not count."""

    def count(where: pl.Expr, column: str = "calls") -> pl.Expr:
        return (pl.col(column) * (where & SUCCEEDED)).sum()

    def seconds(where: pl.Expr) -> pl.Expr:
        return (pl.col("time") * where).sum() / 1e9

    def moments(column: str, where: pl.Expr) -> pl.Expr:
        return pl.when(where).then((pl.col(column) - origin) / 1e9)

    opens = is_operation("file_open", "file_create")
    columns = {
        "opens": count(opens),
        "syncs": count(is_operation("file_flush")),
        "meta_seconds": seconds(~MOVES_DATA),
        "opened": moments("first", opens).min(),
        "closed": moments("last", is_operation("file_close")).max(),
    }
    for way, moves in (("read", READS), ("write", WRITES)):
        sized = moves & ~has(Flag.BYTES_UNKNOWN)
        bins = [count(sized & (pl.col("size_bin") == n)) for n in range(len(BIN_TITLES))]
        columns |= {
            f"{way}.calls": count(moves),
            f"{way}.bytes": count(moves, "bytes"),
            f"{way}.histogram": pl.concat_arr(bins),
            f"{way}.collective": count(moves & has(Flag.COLLECTIVE_ASKED)),
            f"{way}.seconds": seconds(moves),
            f"{way}.longest": (pl.col("longest") * moves).max().fill_null(0) / 1e9,
            f"{way}.first": moments("first", moves).min(),
            f"{way}.last": moments("last", moves).max(),
        }
    row_of = {name: row for row, name in enumerate(files.names)}
    uses, objects = summary.with_ranks(), summary.trace.objects
    file = pl.Series("file", [row_of[each.file] for each in objects]).gather(uses["object"])
    dataset = pl.when(MOVES_DATA).then(pl.col("object").cast(pl.Int64)).otherwise(UNKNOWN)
    keys = ("file", "dataset", "rank")
    rows = uses.with_columns(file, dataset=dataset).group_by(keys).agg(**columns).sort(keys)
    return Usage.of([{"layer": "hdf5", **{column.name: column.to_numpy() for column in rows}}])
