"""Traces of Workloads, and twins of traces."""

import re
import shlex

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import iotwin
from tracing_support import events_of, run_script, run_varied, trace_twin

from iotwin.features.trace.command import trace_environment
from iotwin.fit.repeats import fold
from iotwin.plan.plan import lower
from iotwin.recording.reading import read_recording
from iotwin.running.engine import list_operations
from iotwin.running.workloads import load_workload
from iotwin.workload.file import format_workload, write_workload

MOVES = ("dataset_read", "dataset_write")
VERBS = {
    "file_create": "open",
    "file_open": "open",
    "file_flush": "sync",
    "file_close": "close",
    "group_create": "define",
    "dataset_create": "define",
    "dataset_read": "read",
    "dataset_write": "write",
}


def run_traced_workload(folder, name, *arguments):
    """Traces the measured launch alone."""
    variables = (f"{key}={value}" for key, value in trace_environment(folder / name).items())
    wrap = shlex.join(["env", *variables])
    iotwin("run", *arguments, "--dir", folder, "-o", folder / f"{name}-results", "--wrap", wrap)
    return folder / name


def traced_totals(trace):
    return {"hdf5": read_recording(trace).usage.totals()}


def run_twin(folder, trace):
    write_workload(trace_twin(trace), folder / "twin.yaml")
    return run_traced_workload(folder, "twin-trace", folder / "twin.yaml")


def by_dataset(trace, *columns):
    """The calls on each dataset, in the order of first use, which both namings share."""
    events = events_of(trace, *MOVES).sort("rank", maintain_order=True)
    grouped = events.group_by("rank", "file", "name", maintain_order=True)
    return grouped.agg("operation", "bytes", *columns).drop("rank", "file", "name").rows()


def test_twin_of_a_script_repeats_its_calls(tmp_path):
    run_varied(tmp_path)
    twin = run_twin(tmp_path, tmp_path / "trace")
    text = (tmp_path / "twin.yaml").read_text()
    assert "secret" not in text and str(tmp_path) not in text
    assert text.count("count: [1, 30]") == 1 and "{t: 3}" in text and "compute" in text

    original, repeated = (events_of(path, *MOVES) for path in (tmp_path / "trace", twin))
    assert original["operation", "bytes"].equals(repeated["operation", "bytes"])
    plain = ["shape", "chunks", "type", "start"]
    assert original.head(121)[plain].equals(repeated.head(121)[plain])
    # The two datasets that were called /replaced in turn have a name each in the twin.
    *others, (_, sizes) = by_dataset(tmp_path / "trace")
    assert [*others, *((["dataset_write"], [size]) for size in sizes)] == by_dataset(twin)


def test_twin_of_several_processes_keeps_readers_after_writers(tmp_path):
    script = """
import multiprocessing
def write(n, barrier):
    with h5py.File(f'{n}.h5', 'w') as f:
        barrier.wait(); f['x'] = np.zeros(10 + n * n); barrier.wait()
context = multiprocessing.get_context('fork'); barrier = context.Barrier(3)
workers = [context.Process(target=write, args=(n, barrier)) for n in range(3)]
for worker in workers: worker.start()
for worker in workers: worker.join()
for n in range(3):
    with h5py.File(f'{n}.h5') as f: f['x'][...]"""
    run_script(script, tmp_path)
    twin = trace_twin(tmp_path / "trace")
    assert twin.ranks == 3 and "barrier: all" in format_workload(twin)
    assert lower(twin).totals == traced_totals(tmp_path / "trace")
    assert traced_totals(run_twin(tmp_path, tmp_path / "trace")) == lower(twin).totals


@pytest.mark.parametrize(
    ("preset", "ranks"),
    [
        ("vpic", 2),
        *(pytest.param(*case, marks=pytest.mark.slow)
          for case in [("vpic", 4), ("bdcats", 2), ("bdcats", 4), ("chombo", 3)]),
    ],
)  # fmt: skip
def test_traces_of_presets_show_what_they_call_for(tmp_path, preset, ranks):
    arguments = (preset, "-n", ranks, "--set", "scale=0.001", "--set", "compute=0")
    trace = run_traced_workload(tmp_path, "trace", *arguments)
    plan = lower(*load_workload(preset, ranks=ranks, params={"scale": "0.001"}))
    recording = read_recording(trace)
    assert (recording.missed.gaps, recording.job.ranks, traced_totals(trace)) == (
        (),
        ranks,
        plan.totals,
    )
    for rank in range(ranks):
        called_for = [
            (call["operation"], call.get("name", "").strip("/"), call.get("bytes", 0))
            for call in list_operations(plan, rank)
            if call["operation"] in VERBS.values() and "attribute" not in call
        ]
        seen = events_of(trace, *VERBS).filter(rank=rank)["operation", "name", "bytes"].rows()
        assert [(VERBS[op], name.strip("/"), size) for op, name, size in seen] == called_for

    columns = ("shape", "start", "count", "collective_asked")
    assert by_dataset(run_twin(tmp_path, trace), *columns) == by_dataset(trace, *columns)
    assert events_of(trace, *MOVES).filter(pl.col("collective_used").is_null()).is_empty()


def test_ranks_that_differ_in_one_collective_call_share_a_step(tmp_path):
    (tmp_path / "job.yaml").write_text("""
iotwin: 1
ranks: 2
files: {f: {path: f.h5, api: hdf5}}
steps:
- open: f
  do:
  - define: {name: x, shape: [0], limit: [unlimited], chunks: [9000], filters: {deflate: 1}}
  - extend: {name: x, shape: [18000]}
  - write: {name: x, start: [9000*rank], count: [9000], collective: true, compressibility: 0.5}
  - read: {name: x, count: [18000], points: 50*rank, collective: true, compressibility: 0.5}
""")
    trace = run_traced_workload(tmp_path, "trace", tmp_path / "job.yaml")
    columns = ("selection", "collective_asked")
    assert by_dataset(run_twin(tmp_path, trace), *columns) == by_dataset(trace, *columns)
    text = (tmp_path / "twin.yaml").read_text()
    assert "extend" in text and re.search(r"compressibility: 0\.(49|5)", text)


@given(st.lists(st.tuples(st.text("abc", min_size=1, max_size=4), st.integers(1, 5))))
def test_every_pass_of_a_folded_loop_is_alike(runs):
    keys = "".join(body * count for body, count in runs) * 2

    def unfolded(nodes, place):
        text = ""
        for node in nodes:
            here = place + len(text)
            text += keys[here] if node is None else unfolded(node.body, here) * node.count
        return text

    assert unfolded(fold(keys, lambda key: key == "a"), 0) == keys
