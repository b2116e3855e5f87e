"""The HDF5 back end, seen from outside with h5py, h5dump, strace and Darshan."""

import re
import subprocess

import h5py
import numpy as np
import pytest
from kept_runs import datasets_of, run_and_keep, sizes_in
from peers import SOURCES, watcher
from support import peer, workload

from iotwin.plan.plan import lower
from iotwin.recording.readers.darshan import read_log
from iotwin.recording.reading import read_recording
from iotwin.running.engine import describe_engine
from iotwin.running.execution import RunSettings, execute

pytestmark = pytest.mark.skipif(
    not describe_engine()["hdf5"], reason="the engine was built without HDF5"
)


def written(dataset):
    """Space is never filled, so what no rank wrote reads as zero."""
    return dataset[()].view(f"u{dataset.dtype.itemsize}") != 0


@pytest.mark.parametrize(("collective", "metadata"), [(True, False), (False, True), (True, True)])
def test_structure_and_selections(collective, metadata, tmp_path):
    how = f"collective: {collective}"
    text = f"""
ranks: 3
files:
  f: {{path: f.h5, api: hdf5, alignment: 64k, collective_metadata: {metadata},
      hints: {{romio_ds_write: disable}}}}  # Data sieving would fill the holes with rubbish.
steps:
- open: f
  do:
  - define: {{name: a/b/cube, shape: [6, 10, 20]}}
  - define: {{name: a}}
  - define: {{name: empty/group}}
  - {{for: {{t: 2}}, define: {{name: a/b, attribute: time, type: f32, shape: [3]}}}}
  - write: {{name: a/b/cube, start: [2*rank, 1, 0], count: [1, 2, 4], stride: [1, 4, 5],
             block: [1, 3, 2], {how}}}
  - define: {{name: tiles, type: i64, shape: [30, 40], chunks: [7, 16]}}
  - write: {{name: tiles, start: [10*rank, 0], count: [5*rank, 40], {how}}}
  - define: {{name: scalar, type: u64, shape: []}}
  - {{if: rank == 1, write: {{name: scalar, count: []}}}}
  - define: {{name: nothing, type: i8, shape: [0, 4], chunks: [2, 2]}}
  - write: {{name: nothing, count: [0, 4], {how}}}
  - for: {{v: 70}}
    define: {{name: "many/d{{v}}", type: u64, shape: [ranks]}}
  - for: {{v: 70}}
    write: {{name: "many/d{{v}}", start: [rank], count: [1], {how}}}
- barrier: all
- open: f
  do:
  - read: {{name: tiles, start: [20, 0], count: [5*rank, 40], {how}}}
  - {{if: rank == 2, for: {{v: 70}}, read: {{name: "many/d{{v}}", count: [ranks]}}}}
"""
    path = run_and_keep(workload(text), tmp_path, verify=True) / "f.h5"
    cube, tiles = np.zeros((6, 10, 20), bool), np.zeros((30, 40), bool)
    cube[np.ix_([0, 2, 4], [1, 2, 3, 5, 6, 7], [0, 1, 5, 6, 10, 11, 15, 16])] = True
    tiles[10:15] = tiles[20:30] = True
    with h5py.File(path) as file:
        assert (written(file["a/b/cube"]) == cube).all()
        assert (written(file["tiles"]) == tiles).all()
        assert file["tiles"].chunks == (7, 16)
        assert file["a/b/cube"].id.get_offset() % 65536 == 0
        assert file["a/b"].attrs["time"].shape == (3,)
        assert file["scalar"][()] != 0
        assert file["nothing"].shape == (0, 4)
        assert isinstance(file["empty/group"], h5py.Group)
        assert all(written(dataset).all() for dataset in file["many"].values())
    subprocess.run([peer("h5dump"), "-H", path], check=True, capture_output=True)


def test_groups_of_ranks_share_files_together_or_in_turns(tmp_path):
    text = """
ranks: 5
teams: {two: {groups: 2}, alone: {size: 1}}
files: {p: {path: "parallel{i}", api: hdf5}, s: {path: "turns{i}", api: hdf5}}
steps:
- by: two
  open: p[team]
  do:
  - define: {name: d, shape: [members, 9]}
  - write: {name: d, start: [member, 0], count: [1, 9], collective: true}
- by: two
  let: {group: team}
  turns: true
  do:
  - by: alone
    open: s[group]
    do:
    - define: {name: "r{rank}", type: i16, shape: [100*rank]}
    - write: {name: "r{rank}", count: [100*rank]}
"""
    root = run_and_keep(workload(text), tmp_path, verify=True)
    assert {name: datasets_of(root / name) for name in sizes_in(root)} == {
        "parallel0": {"d": ((3, 9), "<f8")},
        "parallel1": {"d": ((2, 9), "<f8")},
        "turns0": {f"r{rank}": ((100 * rank,), "<i2") for rank in (0, 1, 2)},
        "turns1": {f"r{rank}": ((100 * rank,), "<i2") for rank in (3, 4)},
    }


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        ("write: {name: d, start: [4*rank], count: [5], collective: true}", "ends at 9 .* is 8"),
        ("{if: rank == 1, write: {name: d, count: [1, 1]}}", "has 1 dimensions"),
        ("{if: rank == 1, read: {name: absent, type: f64, count: [1]}}", "absent"),
    ],
)
def test_one_ranks_mistake_ends_the_run_with_its_cause(step, complaint, tmp_path):
    text = f"""
ranks: 2
files: {{f: {{path: f.h5, api: hdf5}}}}
steps:
- open: f
  do:
  - define: {{name: d, shape: [8]}}
  # Lowering leaves what lies under a deadline to the engine.
  - {{for: {{k: 1}}, deadline: 1s, do: [{step}]}}
"""
    settings = RunSettings({"": tmp_path}, stall_seconds=20)
    failure = execute(lower(workload(text)), settings, tmp_path).failure
    assert re.search(f"rank 1.*{complaint}", str(failure), re.DOTALL)


FLUSHES = """
ranks: {ranks}
files: {{f: {{path: f.h5, api: hdf5, collective_metadata: {metadata}}}}}
steps:
- open: f
  do:
  - for: {{t: 3}}
    do:
    - define: {{name: "d{{t}}", shape: [ranks*9000]}}
    - write: {{name: "d{{t}}", start: [rank*9000], count: [9000], collective: {collective}}}
    - sync: {level}
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ranks", "level", "syncs"), [(1, "library", 0), (1, "storage", 3), (2, "library", 6)]
)
def test_flushes_reach_storage_as_documented(ranks, level, syncs, tmp_path):
    text = FLUSHES.format(ranks=ranks, level=level, collective=False, metadata=False)
    wrap = [peer("strace"), "-ff", "-y", "-e", "trace=fsync", "-o", str(tmp_path / "trace")]
    run_and_keep(workload(text), tmp_path / "run", wrap=wrap)
    assert sum(path.read_text().count("f.h5>") for path in tmp_path.glob("trace.*")) == syncs


@pytest.mark.slow
@pytest.mark.parametrize(("collective", "metadata"), [(False, False), (True, False), (False, True)])
@pytest.mark.parametrize("source", SOURCES)
def test_collective_choices_reach_mpi_io(collective, metadata, source, tmp_path):
    text = FLUSHES.format(ranks=2, level="library", collective=collective, metadata=metadata)
    run_and_keep(workload(text), tmp_path / "run", wrap=watcher(source, tmp_path / "seen"))
    calls = read_recording(tmp_path / "seen").usage.at("mpiio").totals().collective_writes
    assert calls > 0 if metadata else calls == 6 * collective
    if source == "live":
        log = read_log(tmp_path / "seen")
        assert log.h5f["FLUSHES"].sum() == 6
        assert log.h5d.bytes("WRITE").sum() == 3 * 2 * 9000 * 8
