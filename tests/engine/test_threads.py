"""Threads in a rank, and the queues between them."""

import os

import polars as pl
import pytest
from support import workload

from iotwin.plan.plan import lower
from iotwin.running.engine import list_operations
from iotwin.running.execution import RunSettings, execute
from iotwin.running.results.bandwidth import bandwidths
from iotwin.support.errors import InputError
from iotwin.transform.variant import Change, transform

FILES = "{f: {path: 'f{i}'}, s: {path: 's{i}', api: stdio}, m: {path: m, api: mpiio}}"


def threaded(steps, ranks=1):
    queues = "{q: {capacity: 2}, r: {}}"
    return workload(f"ranks: {ranks}\nfiles: {FILES}\nqueues: {queues}\nsteps: [{steps}]")


def run(steps, directory, ranks=1, **settings):
    plan = lower(threaded(steps, ranks))
    return plan, execute(plan, RunSettings({"": directory}, **settings), directory)


POOL = """
{phase: out, for: {n: 12}, spawn: pool, workers: 3, do: [
  {open: "f[12*rank + n]", do: [write: {bytes: 4000 + n, transfer: 1000}]}, put: q]},
{for: {n: 12}, take: q}, join: pool
"""
SHARED = """
{open: "FAMILY[100 + rank]", do: [{for: {n: 8}, spawn: part, do: [
  {spawn: inner, do: [write: {sizes: [[10, 50]], start: 1000*n + 500, seeks: 3}]},
  write: {sizes: [[10, 50]], start: 1000*n}, sync: library]}]},
join: part, {open: "FAMILY[100 + rank]", do: [read: 8000]}
"""


def test_threads_move_what_was_planned_and_share_open_files(tmp_path):
    steps = f"{POOL}, {SHARED.replace('FAMILY', 'f')}, {SHARED.replace('FAMILY', 's')}"
    plan, execution = run(steps, tmp_path, ranks=2, verify=True)
    assert execution.failure is None
    totals, rows = execution.measurement.totals, execution.measurement.rows
    assert totals["posix"] == plan.totals["posix"]
    assert totals["stdio"].write_histogram == plan.totals["stdio"].write_histogram
    assert execution.measurement.verified_bytes == 2 * (12 * 4000 + 66 + 4 * 8000)
    out = rows.filter(pl.col("phase") == "out")
    assert out["bytes_written"].sum() == plan.phases["out"].bytes_written
    assert out["instance"].unique().to_list() == [0]


def test_workers_overlap_up_to_their_number_and_their_times_are_not_added(tmp_path):
    steps = "{phase: p, for: {n: 8}, spawn: t, workers: 4, do: [compute: 200ms]}"
    measurement = run(steps, tmp_path)[1].measurement
    (phase,) = bandwidths(measurement.rows, ["phase"]).to_dicts()
    assert 0.39 < phase["slowest_rank_seconds"] == phase["seconds"] <= measurement.seconds < 1.2


def test_a_full_queue_holds_its_producer_back(tmp_path):
    producer = "{spawn: t, do: [{for: {n: 3}, put: q}, {phase: after, compute: 0}]}"
    rows = run(f"{producer}, compute: 200ms, take: q", tmp_path)[1].measurement.rows
    assert rows.filter(pl.col("phase") == "after")["start"].item() >= 0.2


def test_children_in_a_row_reuse_one_thread(tmp_path):
    child = "{open: f, do: [write: {sizes: [[4m, n == 0]]}]}"
    steps = f"{{for: {{n: 2000}}, do: [{{spawn: c, do: [{child}]}}, join: c]}}"
    measurement = run(steps, tmp_path)[1].measurement
    assert measurement.totals["posix"].opens == 2000
    assert measurement.peak_memory < 2**28


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ("{spawn: t, do: [take: q, put: r]}, take: r, put: q", "empty queue 'r'"),
        ("{spawn: t, do: [{for: {n: 3}, put: q}]}, join: t, take: q", "for 't' to end"),
        ("{spawn: t, do: [compute: 50ms]}, take: q, put: q", "empty queue 'q'"),
        ("{spawn: t, workers: 1, do: [take: q]}, {spawn: t, workers: 1, do: [put: q]}", "worker"),
    ],
)
def test_a_deadlock_is_named(steps, words, tmp_path):
    failure = str(run(steps, tmp_path)[1].failure)
    assert "deadlock" in failure
    assert words in failure


def test_a_failure_in_a_thread_names_its_file(tmp_path):
    steps = "{spawn: t, do: [meta: {unlink: 'f[7]'}]}, compute: 60s"
    failure = run(steps, tmp_path, ranks=2)[1].failure
    assert "unlink failed" in failure.cause
    assert "f7" in failure.place


def test_a_thread_that_hangs_in_a_call_is_named_while_another_computes(tmp_path):
    (inputs := tmp_path / "inputs").mkdir()
    (inputs / "pipe").touch()
    plan = lower(
        workload(
            f"ranks: 1\nfiles: {{f: {{path: {inputs}, origin: scanned}}}}\n"
            "steps: [{spawn: t, do: [open: f]}, compute: 60s]"
        )
    )
    (inputs / "pipe").unlink()
    os.mkfifo(inputs / "pipe")
    failure = execute(plan, RunSettings({"": tmp_path}, stall_seconds=1), tmp_path).failure
    assert "has not returned" in failure.cause
    assert "pipe" in failure.place


def test_a_listing_shows_each_thread_where_it_is_spawned():
    plan = lower(threaded("{spawn: t, do: [take: q, open: f]}, put: q, join: t"))
    listed = [operation["operation"] for operation in list_operations(plan, 0)]
    assert listed == ["spawn", "take", "open", "close", "end", "put", "join"]


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ("{spawn: t, do: [barrier: all]}", "a barrier cannot be inside 'spawn: t'"),
        ("{spawn: t, do: [{turns: true, compute: 1s}]}", "'turns' cannot"),
        ("{spawn: t, do: [publish: f]}", "a publication cannot"),
        ("{spawn: t, do: [{await: f, wait: 1s}]}", "a wait for a publication cannot"),
        ("{spawn: t, do: [{for: {n: 2}, deadline: 1s, catch_up: true, compute: 0}]}", "catch_up"),
        ("{open: m, do: [{spawn: t, do: [write: {bytes: 1, start: 0}]}]}", "MPI-IO on 'm'"),
        ("{open: f, do: [{spawn: t, do: [write: 1]}]}", "needs 'start'"),
        ("open: f, {spawn: t, do: [close: f]}", "cannot close"),
        ("{spawn: t, do: [open: f]}, join: t, write: 1", "not open"),
        ("{spawn: t, do: [write: {file: f, bytes: 1, start: 0}]}, open: f", "not open"),
        ("{spawn: t, do: [open: f, open: f]}", "open already"),
        ("{spawn: t, do: [join: t]}", "spawns no 't'"),
        ("{spawn: t, workers: 0, do: []}", "at least 1"),
        ("spawn: t", "needs 'do'"),
        ("put: z", "unknown queue"),
        ("{if: rank == 0, put: q}, take: q", "rank 1 would wait forever"),
        ("{for: {n: 3}, put: q}", "which holds 2"),
    ],
)
def test_refusals(steps, words):
    with pytest.raises(InputError, match=words):
        lower(threaded(steps, ranks=2))


def test_each_thread_may_open_what_others_have_open():
    own = "{open: 'f[n % 2]'}, {open: 'f[2]'}, write: {file: 'f[2]', bytes: 5}"
    plan = lower(threaded(f"open: f, {{for: {{n: 4}}, spawn: t, do: [{own}]}}"))
    assert plan.totals["posix"].opens == 9
    assert plan.disk_bytes == 5


@pytest.mark.parametrize(
    ("change", "factor"),
    [
        (Change(ranks=4), 2),
        (Change(volume=3), 3),
        (Change(api="stdio"), 1),
        (Change(layout="n-1"), 1),
        (Change(ranks=1, scaling="strong"), 1),
    ],
)
def test_transforms_keep_threads(change, factor, tmp_path):
    variant = transform(threaded(f"{POOL}, {SHARED.replace('FAMILY', 'f')}", ranks=2), change)
    execution = execute(variant.plan, RunSettings({"": tmp_path}), tmp_path)
    assert execution.failure is None
    written = execution.measurement.rows["bytes_written"].sum()
    assert written == factor * variant.original.totals["posix"].bytes_written
    assert variant.plan.program.threads == ["pool", "part", "inner"]


@pytest.mark.parametrize("api", ["mpiio", "hdf5"])
def test_transforms_to_collective_interfaces_are_refused_by_name(api):
    with pytest.raises(InputError, match="cannot be inside 'spawn: pool'"):
        transform(threaded(POOL, ranks=2), Change(api=api))
