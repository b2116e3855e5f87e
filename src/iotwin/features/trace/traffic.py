"""What HDF5 moved for each dataset's reads and writes, against what the program asked for."""

from collections import Counter
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np
import polars as pl

from iotwin.features.trace import buffers
from iotwin.features.trace.buffers import Access, Unbuffered, piece_elements
from iotwin.recording.readers.hdf5.chunks import ChunkGrids
from iotwin.recording.readers.hdf5.model import Array, Flag, Form
from iotwin.recording.readers.hdf5.reader import Trace, has
from iotwin.recording.readers.hdf5.summary import SUCCEEDED, is_operation

TINY_BYTES = 4096

# Of each kind of a dataset's accesses in a batch of events, so many runs stand for all.
_MOST_RUNS = 5000
_DATASET = ("process", "object")
_KEYS = (*_DATASET, "array", "operation", "is_column")
_MOVES = is_operation("dataset_read", "dataset_write")
_HANDLING = is_operation(
    "file_open", "file_create", "dataset_open", "dataset_create", "dataset_close"
)


class _Run(NamedTuple):
    process: int
    object: int
    operation: str
    flags: int
    array: int
    form: int
    origin: int
    bytes: int
    calls: int


@dataclass(frozen=True)
class Traffic:
    """`accesses` sums the independent reads and writes that agree in process, object, array,
    operation and `is_column`: their `calls`, `bytes`, `pieces` and `time`, and the bytes `moved`
    in so many `requests`. `sizes` has each close at which a dataset's `stored` size was measured,
    with its `start` and the bytes that its process had `written` by then."""

    accesses: pl.DataFrame
    sizes: pl.DataFrame


def traffic_of(trace: Trace) -> Traffic:
    """For a trace with every event."""
    follower = _Follower(trace)
    accesses, sizes, written = [], [], []
    for place, batch in enumerate(trace.batches()):
        events = batch.drop("thread", "overhead", "cause").filter(SUCCEEDED, _MOVES | _HANDLING)
        events = follower.runs(events.with_row_index().sort(_DATASET, maintain_order=True))
        accesses.append(follower.follow(events))
        so_far = (pl.col("bytes") * is_operation("dataset_write")).cum_sum().over(_DATASET)
        events = events.select(*_DATASET, "operation", "start", "origin", written=so_far)
        number = pl.lit(place).alias("batch")
        closes = events.filter(is_operation("dataset_close"), pl.col("origin") > 0)
        sizes.append(closes.unique(_DATASET, keep="last").with_columns(number))
        written.append(events.group_by(_DATASET).agg(pl.col("written").last(), number))
    earlier = (pl.col("written").cum_sum() - pl.col("written")).over(_DATASET)
    before = pl.concat(written).select(*_DATASET, "batch", earlier=earlier)
    measured = pl.concat(sizes).join(before, on=[*_DATASET, "batch"])
    return Traffic(
        pl.concat(accesses).group_by(_KEYS).sum(),
        measured.select(
            *_DATASET,
            "start",
            stored=pl.col("origin") - 1,
            written=pl.col("written") + pl.col("earlier"),
        ),
    )


def _outline(array: Array, form: Form) -> tuple[int, int, bool]:
    """The bytes that lie side by side in the file; the elements in a row of the dataset, if the
    selection is a part of one; and whether it runs across rows by itself."""
    if array.layout not in ("contiguous", "chunked") or not array.element_size:
        return 0, 0, False
    piece = piece_elements(form, array.chunks or form.extent)
    is_whole_chunk = bool(array.chunks) and piece == prod(array.chunks)
    if form.kind != "hyperslab" or is_whole_chunk:
        return piece * array.element_size, 0, False
    row = form.extent[-1] if form.extent else 0
    is_split = piece_elements(form, form.extent) < form.elements
    return piece * array.element_size, row * (form.elements < row), is_split


class _Follower:
    """Keeps each open dataset's buffer from one batch of events to the next."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self._grids = trace, ChunkGrids(trace)
        self._outline = cache(lambda array, form: _outline(trace.arrays[array], trace.forms[form]))
        sizes = [array.element_size * (not array.chunks) for array in trace.arrays]
        self._element_sizes = pl.Series(sizes, dtype=pl.Int64)
        self._is_one_piece = pl.Series(
            [piece_elements(form, form.extent) == form.elements for form in trace.forms]
        )
        self._files: dict[tuple[int, str], tuple[int, bool]] = {}
        self._handles: Counter[tuple[int, int]] = Counter()
        self._buffers: dict[tuple[int, int], Unbuffered] = {}

    def follow(self, runs: pl.DataFrame) -> pl.DataFrame:
        runs = self._outlined(runs).with_columns(
            is_followed=_HANDLING | (pl.int_range(pl.len()).over(_KEYS) < _MOST_RUNS)
        )
        chosen = runs.filter("is_followed").sort("index")
        moved = [self._play(_Run(*run)) for run in chosen.select(_Run._fields).iter_rows()]
        schema = dict.fromkeys(("moved", "requests"), pl.Float64)
        runs = pl.concat(
            [
                chosen.hstack(pl.DataFrame(moved, schema, orient="row")),
                runs.filter(~pl.col("is_followed")),
            ],
            how="diagonal",
        )
        scale = pl.col("bytes").sum() / pl.col("bytes").filter("is_followed").sum()
        return (
            runs.filter(_MOVES)
            .group_by(_KEYS)
            .agg(pl.col("calls", "bytes", "pieces", "time").sum(), pl.col(*schema).sum() * scale)
        )

    def runs(self, events: pl.DataFrame) -> pl.DataFrame:
        """Joins like calls that stay within the same chunks, or go on from each other. `step` is
        how far each call of a run lies from the one before."""
        step = pl.col("origin").diff()
        is_like = pl.all_horizontal(
            pl.col(name) == pl.col(name).shift() for name in (*_DATASET, "form", "bytes", "flags")
        ) & (pl.col("operation").to_physical().cast(pl.Int32).diff() == 0)
        adjoins = (step * pl.lit(self._element_sizes).gather("array") == pl.col("bytes")) & (
            pl.lit(self._is_one_piece).gather("form")
        )
        goes_on = _MOVES & is_like & (adjoins | pl.Series(self._grids.stay(events)))
        firsts = events.select((~goes_on.fill_null(False)).arg_true()).to_series().to_numpy()
        calls = np.diff(firsts, append=events.height).astype(np.int64)
        time = (events["duration"] - events["nested"]).clip(0).to_numpy()
        origins = events["origin"].to_numpy()
        return events[firsts].with_columns(
            calls=calls,
            bytes=pl.col("bytes") * calls,
            time=np.add.reduceat(time, firsts),
            step=origins[firsts + (calls > 1)] - origins[firsts],
        )

    def _outlined(self, runs: pl.DataFrame) -> pl.DataFrame:
        """Adds `pieces` and `is_column`, and drops the accesses that the buffers do not serve."""
        pairs = runs.select("array", "form").unique()
        outlines = pl.DataFrame(
            [self._outline(*pair) for pair in pairs.iter_rows()],
            {"piece": pl.Int64, "row": pl.Int64, "is_split": pl.Boolean},
            orient="row",
        )
        is_independent = (pl.col("piece") > 0) & (pl.col("bytes") > 0) & ~has(Flag.COLLECTIVE_USED)
        runs = runs.join(pairs.hstack(outlines), on=["array", "form"], maintain_order="left")

        def descends(step: pl.Expr) -> pl.Expr:
            return (pl.col("row") > 0) & (step != 0) & (step % pl.col("row") == 0)

        # Three single calls that lie the same number of whole rows apart.
        step = pl.col("origin").diff()
        steady = descends(step) & (step == step.shift(-1))
        steps_down = (steady | steady.shift(1) | steady.shift(-1)).over(*_DATASET, "operation")
        goes_down = (
            pl.when(pl.col("calls") > 1).then(descends(pl.col("step"))).otherwise(steps_down)
        )
        is_column = (pl.col("piece") < TINY_BYTES) & (pl.col("is_split") | goes_down)
        return runs.filter(_HANDLING | is_independent).with_columns(
            is_column=is_column.fill_null(False),
            pieces=pl.max_horizontal(pl.col("bytes") / pl.col("piece").clip(1), "calls"),
        )

    def _play(self, run: _Run) -> tuple[float, float]:
        key, trace = (run.process, run.object), self._trace
        file = run.process, trace.objects[run.object].file
        if run.operation in ("file_open", "file_create"):
            is_parallel = bool(run.flags & Flag.PARALLEL)
            sieve = run.origin - 1 if run.origin > 0 else buffers.SIEVE_BYTES * (not is_parallel)
            self._files[file] = sieve, is_parallel and bool(run.flags & Flag.WRITABLE)
            return 0, 0
        if run.operation not in ("dataset_read", "dataset_write"):
            self._handles[key] += -1 if run.operation == "dataset_close" else 1
            if self._handles[key] <= 0:
                del self._handles[key]
                self._buffers.pop(key, None)
            return 0, 0
        array = trace.arrays[run.array]
        access = Access(
            trace.forms[run.form], run.origin % 2**64, run.bytes // run.calls, run.calls
        )
        if (known := buffers.followed(array, access)) is None:
            return run.bytes, run.calls
        if key not in self._buffers:
            sieve, is_shared = self._files.get(file, (buffers.SIEVE_BYTES, False))
            self._buffers[key] = buffers.buffer_of(array, sieve, is_shared=is_shared)
        return self._buffers[key].move(known)
