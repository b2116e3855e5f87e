"""The connector, under real programs."""

import os
import re
import subprocess
import sys

import h5py
import polars as pl
import pytest
from tracing_support import (
    PRELUDE,
    PROGRAMS,
    events_of,
    run_script,
    run_traced,
    trace_events,
    trace_report,
    trace_twin,
)

from iotwin.features.trace import findings, tables
from iotwin.plan.plan import lower
from iotwin.recording.readers.hdf5.reader import Trace
from iotwin.recording.readers.hdf5.summary import summarise
from iotwin.recording.reading import read_recording

WRITE = "with h5py.File('a.h5', 'w') as f: f['x'] = np.arange(10)\n"


def test_records_who_what_and_where(tmp_path):
    script = """
import threading
with h5py.File('sub/../a.h5', 'w') as f:
    d = f.create_group('g').create_dataset('größe', (10, 20), 'f4', chunks=(5, 10))
    d[2:4, 1:11:3] = np.ones((2, 4))
    d.attrs['unit'] = np.arange(3)
    thread = threading.Thread(target=lambda: d[...]); thread.start(); thread.join()
    f.get('missing')
print(os.getpid(), thread.native_id)"""
    (tmp_path / "sub").mkdir()
    done = run_script(script, tmp_path, USER="ada", PMI_RANK="3", PMI_SIZE="5")
    pid, thread = map(int, done.stdout.split())
    events = trace_events(tmp_path / "trace")
    expected = {
        "user": "ada",
        "host": os.uname().nodename,
        "pid": pid,
        "thread": pid,
        "rank": 3,
        "file": str(tmp_path / "a.h5"),
        "name": "/g/größe",
        "bytes": 32,
        "type": "f32",
        "shape": [10, 20],
        "chunks": [5, 10],
        "selection": "hyperslab",
        "start": [2, 1],
        "count": [2, 4],
        "stride": [1, 3],
        "block": [1, 1],
        "failed": False,
    }
    assert events.filter(operation="dataset_write").select(*expected).to_dicts() == [expected]
    assert events.filter(operation="dataset_read")["thread", "bytes"].rows() == [(thread, 800)]
    attribute = events.filter(operation="attribute_write")
    assert attribute["name", "bytes"].rows() == [("/g/größe@unit", 24)]
    assert events.filter("failed")["operation", "name"].rows() == [("object_open", "/missing")]
    assert events["seconds"].min() >= 0 < events["overhead_seconds"].sum()
    assert read_recording(tmp_path / "trace").job.ranks == 5


def test_changes_neither_results_nor_errors_nor_files(tmp_path):
    script = """
def attempt(action):
    try: print(action())
    except Exception as error: print(repr(error))
attempt(lambda: h5py.File('missing.h5'))
with h5py.File('a.h5', 'a') as f:
    f['x'] = np.arange(1000)
    f['t'] = np.dtype('i2')
    attempt(lambda: f.create_dataset('y', (3,), f['t'])[...])
    attempt(lambda: f.create_group('x'))
    attempt(lambda: f['x'].id.set_extent((5,)))
    attempt(lambda: f[f['x'].ref][3])
    attempt(lambda: f.id.get_vfd_handle())
    del f['t'], f['y']
attempt(lambda: h5py.File('a.h5', 'x'))
with h5py.File('b.h5', 'w') as f: f['x'] = np.arange(1000)
h5py._errors.unsilence_errors()
attempt(lambda: h5py.File('missing.h5'))"""
    native, traced = tmp_path / "native", tmp_path / "traced"
    native.mkdir()
    traced.mkdir()
    command = [sys.executable, "-c", PRELUDE + script]
    expected = subprocess.run(command, cwd=native, capture_output=True, text=True, check=True)
    done = run_traced(command, traced)
    assert done.stdout == expected.stdout
    # HDF5 reports a failed open from another line of its own source when a connector is named.
    assert re.sub(r"line \d+", "", done.stderr) == re.sub(r"line \d+", "", expected.stderr)
    assert "FileExistsError" in done.stdout and "H5FD__sec2_open" in done.stderr
    assert (traced / "b.h5").read_bytes() == (native / "b.h5").read_bytes()


def test_state_survives_repeated_opens_and_more_objects_than_the_table_holds(tmp_path):
    script = """
with h5py.File('a.h5', 'w') as f:
    first = f.create_dataset('kept', (4,), 'i2'); second = f['./kept']
    del first
    for n in range(9000): h5py.h5g.create(f.id, b'g%d' % n)
    second[...] = np.ones(4); f['kept'][:1] = 1"""
    run_script(script, tmp_path)
    objects = tables.object_table(summarise(Trace(tmp_path / "trace")))
    assert objects.filter(name="/kept")["opens", "bytes_written"].rows() == [(3, 10)]
    assert objects.filter(pl.col("name").str.starts_with("/g")).height == 9000


@pytest.mark.parametrize(
    "groups",
    [
        "old = f.create_group('g'); old.create_dataset('x', (5,), 'u1'); f.move('g', 'moved')\n"
        "new = f.create_group('g')",
        "old = f.create_group(None); old.create_dataset('x', (5,), 'u1')\n"
        "new = f.create_group(None)",
    ],
    ids=["moved", "unnamed"],
)
def test_datasets_that_seem_to_share_a_path_keep_their_own_sizes(tmp_path, groups):
    script = f"""f = h5py.File('a.h5', 'w')
{groups}
new.create_dataset('x', (7,), 'f8')
for group in (old, new, old): group['x'][...]"""
    run_script(script, tmp_path)
    assert events_of(tmp_path / "trace", "dataset_read")["bytes"].to_list() == [5, 56, 5]


def test_datasets_behind_an_external_link_keep_their_own_sizes(tmp_path):
    script = """
with h5py.File('b.h5', 'w') as f: f['x'] = np.zeros(5, 'u1'); f.create_group('g')
f = h5py.File('a.h5', 'w'); f['x'] = np.zeros(7, 'f8'); f['l'] = h5py.ExternalLink('b.h5', '/g')
for root in (f, f['l'], f['l'].file, f): root['/x'][...]"""
    run_script(script, tmp_path)
    assert events_of(tmp_path / "trace", "dataset_read")["bytes"].to_list() == [56, 5, 5, 56]


def test_a_virtual_dataset_does_not_grow_behind_the_programs_back(tmp_path):
    script = """
from h5py import h5s
with h5py.File('a.h5', 'w') as f:
    source = f.create_dataset('source', data=np.ones(4, 'u1'), maxshape=(None,))
    layout = h5py.VirtualLayout((4,), 'u1', maxshape=(None,))
    layout[: h5s.UNLIMITED] = h5py.VirtualSource(source)[: h5s.UNLIMITED]
    f.create_virtual_dataset('view', layout)
with h5py.File('a.h5', 'a') as f:
    view = f['view'].id
    space = view.get_space()
    f['source'].resize((9,)); f['source'][4:] = 1
    for selected in (h5s.ALL, space, h5s.ALL, h5s.ALL):
        buffer = np.zeros(9, 'u1')
        view.read(selected, selected, buffer)
        print(buffer.sum())"""
    assert run_script(script, tmp_path).stdout.split() == ["4"] * 4
    assert events_of(tmp_path / "trace", "dataset_read")["bytes"].to_list() == [None, 4, None, None]


def test_time_inside_an_iteration_is_counted_once(tmp_path):
    run_script(WRITE + "h5py.File('a.h5').visititems(lambda _, d: d[...].sum() and None)", tmp_path)
    visit = events_of(tmp_path / "trace", "object_specific").sort("seconds").row(-1, named=True)
    read = events_of(tmp_path / "trace", "dataset_read")["seconds"].item()
    assert read < visit["nested_seconds"] < visit["seconds"]


def test_forked_children_get_their_own_trace(tmp_path):
    script = """
f = h5py.File('a.h5', 'w'); f['x'] = np.arange(10); f.flush(); d = f['x']; d[:1]
if (child := os.fork()) == 0:
    d[:2]
    with h5py.File('b.h5', 'w') as g: g['y'] = np.arange(3)
    os._exit(0)
os.wait(); print(child)"""
    child = int(run_script(script, tmp_path).stdout)
    events = events_of(tmp_path / "trace", "dataset_read", "dataset_write")
    seen = events.select(pl.col("pid") == child, "name", "bytes").rows()
    assert seen == [(False, "/x", 80), (False, "/x", 8), (True, "/x", 16), (True, "/y", 24)]


def test_what_was_flushed_before_a_kill_is_read_as_incomplete(tmp_path):
    script = "f = h5py.File('a.h5', 'w'); d = f.create_dataset('x', (9,), 'u1')\n"
    script += "for n in range(3000): d[0] = 1\nos.kill(os.getpid(), 9)"
    run_script(script, tmp_path, status=-9)
    recording = read_recording(tmp_path / "trace")
    assert recording.missed.gaps and 1000 < recording.usage.totals().writes < 3000


@pytest.mark.parametrize(
    ("before", "name", "cause"),
    [
        ("open('plain', 'w')", "plain/trace", "Not a directory"),
        ("import resource as r, signal as s; r.setrlimit(r.RLIMIT_FSIZE, (9000, 9000))\n"
         "s.signal(s.SIGXFSZ, s.SIG_DFL)", "trace", "File too large"),
    ],
)  # fmt: skip
def test_a_trace_that_cannot_be_written_warns_once(tmp_path, before, name, cause):
    done = run_script(f"{before}\nfor n in range(50):\n {WRITE}", tmp_path, name=name)
    assert len(done.stderr.splitlines()) == 1 and cause in done.stderr
    with h5py.File(tmp_path / "a.h5") as file:
        assert file["x"][9] == 9


def test_never_writes_into_a_file_that_took_its_descriptor(tmp_path):
    script = "os.closerange(3, 1000); os.dup2(os.open('own', os.O_CREAT | os.O_WRONLY), 200)\n"
    run_script(WRITE + script + WRITE, tmp_path)
    assert (tmp_path / "own").stat().st_size == 0
    assert read_recording(tmp_path / "trace").usage.totals().writes == 2


@pytest.mark.parametrize(
    ("setting", "level", "writes"),
    [
        ("provenance under_vol=0;under_info={};path=old;level=2;format=", "events", 1),
        ("iotwin under_vol=pass_through;under_info={under_vol=0;under_info={}};path=old;level=1",
         "summary", 1),
        ("iotwin under_vol=509;under_info={under_vol=0};path=old", "events", 2),
    ],
)  # fmt: skip
def test_settings_and_stacking(tmp_path, setting, level, writes):
    script = WRITE + "assert h5py.is_hdf5('a.h5')"
    assert run_script(script, tmp_path, HDF5_VOL_CONNECTOR=setting).stderr == ""
    assert Trace(tmp_path / "old").processes[0].level == level
    assert read_recording(tmp_path / "old").usage.totals().bytes_written == 80 * writes


def test_merely_being_on_the_plugin_path_changes_nothing(tmp_path):
    script = "del os.environ['HDF5_VOL_CONNECTOR']\nimport h5py\nh5py.File('missing.h5')"
    done = run_traced([sys.executable, "-c", f"import os\n{script}"], tmp_path, status=1)
    assert "FileNotFoundError" in done.stderr and not (tmp_path / "trace").exists()


def test_collective_io_as_asked_for_and_as_used(tmp_path, monkeypatch):
    subprocess.run(["mpicc", PROGRAMS / "parallel.c", "-lhdf5", "-o", tmp_path / "p"], check=True)
    run_traced(["mpiexec", "-n", "2", "./p"], tmp_path)
    events = events_of(tmp_path / "trace", "dataset_read", "dataset_write").filter(rank=1)
    assert events["name", "start", "bytes", "collective_asked", "collective_used"].rows() == [
        ("/plain", [100], 400, True, True),
        ("/transformed", [100], 400, True, False),
        ("/plain", [100], 400, False, False),
        ("/transformed", [100], 400, False, False),
        ("/plain", [0], 0, True, True),
    ]
    moved = lower(trace_twin(tmp_path / "trace")).totals["hdf5"]
    assert (moved.collective_reads, moved.bytes_read, moved.bytes_written) == (2, 2000, 1600)
    monkeypatch.setattr(findings, "LEAST_RANKS_AT_SCALE", 2)
    found = {each["kind"]: each for each in trace_report(tmp_path / "trace")["findings"]}
    fell_back = found["collective_fell_back"]
    assert fell_back["calls"] == found["independent_metadata_reads"]["calls"] == 2
    assert "data transform" in fell_back["evidence"]
