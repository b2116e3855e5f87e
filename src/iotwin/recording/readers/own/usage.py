"""Sums of the observed calls, by file and over time."""

from itertools import pairwise

import numpy as np
import polars as pl

from iotwin.recording.model import Heatmap, Timed
from iotwin.recording.readers.own.events import IS_MPI, TRANSFERS, Mark, has, is_any
from iotwin.recording.readers.own.job import Observed
from iotwin.recording.usage import DIRECTIONS, UNKNOWN, Direction, Ints, Usage
from iotwin.workload.totals import BIN_LIMITS

LAYERS = ("mpiio", "posix")

_BINS = 200
_MOST_TIMED = 2**22
# Their time counts as that of the writes for which they wait, as in Darshan.
_SYNCS = ("sync", "data_sync", "mpi_sync")
_DONE = ~has(Mark.FAILED)


def _ranked(job: Observed) -> pl.LazyFrame:
    ranks = pl.Series([thread.rank for thread in job.family.threads])
    layer = pl.when(IS_MPI).then(pl.lit("mpiio")).otherwise(pl.lit("posix"))
    return job.rows.lazy().with_columns(rank=pl.lit(ranks).gather(pl.col("thread")), layer=layer)


def _moves(direction: Direction) -> pl.Expr:
    return is_any(direction, f"mpi_{direction}") & _DONE


def read_usage(job: Observed) -> Usage:
    """A call that failed took its time, but does not count."""
    count, offset, size = pl.col("count"), pl.col("offset"), pl.col("result")
    # A twin opens a directory only to sync it.
    is_synced = is_any("sync", "data_sync").any().over("handle")
    opens = is_any("open", "mpi_open") & _DONE & (~has(Mark.DIRECTORY) | pl.col("is_synced"))
    is_bytes = is_any("read", "write") & _DONE
    block = pl.when(is_any("open") & _DONE).then(offset).max().over("file")
    block = pl.when(block > 0).then(block)
    # Of a run's calls, every n-th begins at the same place in a block.
    rows = _ranked(job).with_columns(block=block, is_synced=is_synced).sort("start")
    before = pl.col("reach").shift().over("handle", "rank", "operation").fill_null(0)
    frame = rows.with_columns(before=before).collect()
    frame = frame.with_columns(aligned=_aligned(frame))
    columns = {
        "opens": opens.sum(),
        "seeks": (pl.col("other") * is_bytes).sum(),
        "syncs": (is_any(*_SYNCS) & _DONE).sum(),
        "stats": (is_any("stat", "access", "mpi_stat") & _DONE).sum(),
        "meta_seconds": (pl.col("busy") * ~is_any(*TRANSFERS, *_SYNCS)).sum() / 1e9,
        "opened": pl.when(opens).then("start").min() / 1e9,
        "closed": pl.when(is_any("close", "mpi_close")).then("end").max() / 1e9,
        "alignment": pl.col("block").max().fill_null(UNKNOWN),
        "unaligned": ((count - pl.col("aligned")) * is_bytes).sum(),
    }
    rest = (count - 1) * ~has(Mark.SCATTERED)
    limits = (-1, *BIN_LIMITS, 2**62)
    for way in DIRECTIONS:
        moves, waits = _moves(way), _SYNCS * (way == "write")
        bins = [(size > low) & (size <= high) for low, high in pairwise(limits)]
        adjoins = (offset == pl.col("before")) + rest * (pl.col("stride") == size)
        columns |= {
            f"{way}.calls": (count * moves).sum(),
            f"{way}.bytes": (count * size * moves).sum(),
            f"{way}.histogram": pl.concat_arr([(count * (moves & one)).sum() for one in bins]),
            f"{way}.seconds": (pl.col("busy") * is_any(way, f"mpi_{way}", *waits)).sum() / 1e9,
            f"{way}.longest": (pl.col("longest") * moves).max() / 1e9,
            f"{way}.first": pl.when(moves).then("start").min() / 1e9,
            f"{way}.last": pl.when(moves).then("end").max() / 1e9,
            f"{way}.reach": (pl.col("reach") * (moves & (size > 0))).max(),
            f"{way}.collective": (count * (moves & has(Mark.COLLECTIVE))).sum(),
            f"{way}.sequential": (((offset >= pl.col("before")) + rest) * moves).sum(),
            f"{way}.consecutive": (adjoins * moves).sum(),
        }
    keys = ("layer", "file", "rank", "is_beneath")
    frame = frame.with_columns(is_beneath=has(Mark.BENEATH))
    sums = frame.group_by(keys).agg(**columns).sort(keys)
    return Usage.of([{column.name: column.to_numpy() for column in sums}] if len(sums) else [])


def _aligned(rows: pl.DataFrame) -> Ints:
    """How many calls of each run begin at the start of a block, to within one."""
    block = rows["block"].fill_null(1).to_numpy()
    step = np.gcd(rows["stride"].to_numpy(), block)
    offset, count = rows["offset"].to_numpy(), rows["count"].to_numpy()
    first = offset % block == 0
    aligned: Ints = first + (count - first) // (block // step) * (offset % step == 0)
    return aligned


def _transfers(job: Observed, layer: str, direction: Direction) -> pl.DataFrame:
    rows = _ranked(job).filter(pl.col("layer") == layer, _moves(direction))
    return rows.select("file", "rank", "result", "count", "start", "end", "busy").collect()


def read_timed(job: Observed, layer: str, direction: Direction) -> Timed | None:
    """The calls of a run are spread evenly over it."""
    both = {way: _transfers(job, layer, way) for way in DIRECTIONS}
    if not 0 < sum(runs["count"].sum() for runs in both.values()) <= _MOST_TIMED:
        return None
    runs = both[direction]
    file, rank, size, count, start, end, busy = (
        np.repeat(column.to_numpy().astype(np.int64), runs["count"]) for column in runs
    )
    place = np.arange(len(file)) - np.repeat(runs["count"].cum_sum() - runs["count"], runs["count"])
    begins = start + place * (end - start - busy / count) / np.maximum(count - 1, 1)
    return Timed(file, rank, size, begins / 1e9, (begins + busy / count) / 1e9)


def read_heatmaps(job: Observed) -> dict[str, Heatmap]:
    width = max(job.family.end / _BINS, 1e6)
    bins = int(job.family.end / width) + 1
    heatmaps = {}
    for layer in LAYERS:
        grids = np.zeros((2, job.family.ranks, bins))
        for grid, direction in zip(grids, DIRECTIONS, strict=True):
            _, rank, size, count, start, end, _ = (
                column.to_numpy() for column in _transfers(job, layer, direction)
            )
            first, last = ((t / width).astype(int).clip(0, bins - 1) for t in (start, end))
            each = size * count / (last + 1 - first)
            changes = np.zeros((job.family.ranks, bins + 1))
            np.add.at(changes, (rank, first), each)
            np.add.at(changes, (rank, last + 1), -each)
            grid[:] = changes.cumsum(axis=1)[:, :-1]
        if grids.any():
            read, written = grids.round().astype(np.int64)
            heatmaps[layer] = Heatmap(width / 1e9, np.arange(job.family.ranks), read, written)
    return heatmaps
