"""The PnetCDF back end, seen from outside with ncmpidump and strace, and beside HDF5."""

import re
import subprocess

import h5py
import numpy as np
import pytest
from kept_runs import datasets_of, run_and_keep
from support import iotwin, peer, workload

from iotwin.plan.plan import lower
from iotwin.running.engine import describe_engine
from iotwin.running.execution import RunSettings, execute
from iotwin.support.errors import InputError
from iotwin.workload.file import read_workload

pytestmark = pytest.mark.skipif(
    not describe_engine()["pnetcdf"], reason="the engine was built without PnetCDF"
)


def dump(path, *options):
    command = [peer("ncmpidump"), *options, path]
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=60).stdout


def shapes_in(path):
    header = dump(path, "-h").replace("\\", "")
    lengths = dict(re.findall(r"^\t(n\d+) = (\d+) ;", header, re.MULTILINE))
    return {
        name: tuple(int(lengths.get(axis, 0)) for axis in re.findall(r"n\d+", axes))
        for name, axes in re.findall(r"^\t\w+ ([^ (]+)(\(.*\))? ;", header, re.MULTILINE)
    }


def values_of(path, name):
    text = dump(path, "-v", name).partition("data:")[2]
    return [int(number) for number in re.findall(r"-?\d+", text.partition("=")[2])]


STRUCTURE = """
ranks: 3
files:
  f: {{path: f, api: {api}, hints: {{romio_ds_write: disable, romio_cb_write: disable}}}}
steps:
- open: f
  do:
  - define: {{name: a/b/cube, type: i32, shape: [6, 10, 20]}}
  - define: {{name: empty/group}}
  - {{for: {{t: 2}}, define: {{name: a/b, attribute: time, type: f32, shape: [3]}}}}
  - write: {{name: a/b/cube, start: [2*rank, 1, 0], count: [rank > 0, 2, 4], stride: [1, 4, 5],
             block: [1, 3, 2], collective: {collective}}}
  - define: {{name: tiles, type: i16, shape: [30, 40]}}
  - write: {{name: tiles, start: [10*rank, 1], count: [5*rank, 13], stride: [1, 3],
             collective: {collective}}}
  - define: {{name: scalar, type: i32, shape: []}}
  - {{if: rank == 1, write: {{name: scalar, count: []}}}}
  - define: {{name: nothing, type: i8, shape: [0, 4]}}
  - write: {{name: nothing, count: [0, 4], collective: {collective}}}
  - define: {{name: "a.b/cube", type: u64, shape: [ranks]}}
  - write: {{name: "a.b/cube", start: [rank], count: [1], collective: {collective}}}
  - sync: storage
- barrier: all
- open: f
  do:
  - read: {{name: tiles, start: [20, 0], count: [5*rank, 40], collective: {collective}}}
  - {{if: rank == 2, read: {{name: scalar, count: []}}}}
"""


@pytest.mark.parametrize("collective", [True, False])
def test_shapes_and_values_are_those_that_hdf5_gets(collective, tmp_path):
    path, other = (
        run_and_keep(
            workload(STRUCTURE.format(api=api, collective=collective)),
            tmp_path / api,
            verify=True,
            stall_seconds=20,
        )
        / "f"
        for api in ("pnetcdf", "hdf5")
    )
    assert shapes_in(path) == {
        "a.b.cube": (6, 10, 20),
        "tiles": (30, 40),
        "scalar": (),
        "nothing": (0, 4),
        "a%2Eb.cube": (3,),
    }
    assert ":a.b@time = 0.f, 0.f, 0.f" in dump(path, "-h")
    with h5py.File(other) as file:
        for name in ("a/b/cube", "tiles", "scalar"):
            assert values_of(path, name.replace("/", ".")) == np.ravel(file[name][()]).tolist()


TURNS = """
ranks: 3
teams: {alone: {size: 1}}
files: {f: {path: f.nc, api: pnetcdf}}
steps:
- turns: true
  do:
  - by: alone
    open: f
    do:
    - for: {v: 100}
      do:
      - define: {name: "r{rank}/v{v}", shape: [500 + v]}
      - write: {name: "r{rank}/v{v}", count: [500 + v]}
"""


@pytest.mark.slow
def test_later_definitions_move_no_data(tmp_path):
    wrap = [peer("strace"), "-ff", "-y", "-e", "trace=pwrite64", "-o", str(tmp_path / "trace")]
    root = run_and_keep(workload(TURNS), tmp_path / "run", wrap=wrap, verify=True)
    assert len(shapes_in(root / "f.nc")) == 300
    traces = "".join(path.read_text() for path in tmp_path.glob("trace.*"))
    writes = re.findall(r"f\.nc>.*, (\d+), (\d+)\) = ", traces)
    beyond_header = sum(int(size) for size, offset in writes if int(offset) > 0)
    assert beyond_header == lower(workload(TURNS)).totals["pnetcdf"].bytes_written


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        ("write: {name: d, start: [4*rank], count: [5], collective: true}", "ends at 9 .* is 8"),
        ("{if: rank == 1, read: {name: absent, type: f64, count: [1]}}", "absent"),
    ],
)
def test_one_ranks_mistake_ends_the_run_with_its_cause(step, complaint, tmp_path):
    steps = f"define: {{name: d, shape: [8]}}, {{for: {{k: 1}}, deadline: 1s, do: [{step}]}}"
    text = f"ranks: 2\nfiles: {{f: {{path: f, api: pnetcdf}}}}\nsteps: [{{open: f, do: [{steps}]}}]"
    settings = RunSettings({"": tmp_path}, stall_seconds=20)
    failure = execute(lower(workload(text)), settings, tmp_path).failure
    assert re.search(f"rank 1.*{complaint}", str(failure), re.DOTALL)


def test_an_empty_file_keeps_its_identity_and_so_its_striping(tmp_path):
    text = """
ranks: 2
files: {raw: {path: f}, f: {path: f, api: pnetcdf}}
steps:
- {open: raw, mode: write}
- barrier: all
- open: f
  do: [define: {name: d, shape: [2, 9]}, write: {name: d, start: [rank, 0], count: [1, 9]}]
- barrier: all
- write: {file: raw, bytes: 1, start: 1MiB}
"""
    path = run_and_keep(workload(text), tmp_path) / "f"
    assert shapes_in(path) == {"d": (2, 9)}
    assert path.stat().st_size > 2**20


def test_chunks_are_refused():
    steps = "[{open: f, do: [define: {name: d, shape: [8], chunks: [2]}]}]"
    with pytest.raises(InputError, match="'chunks' needs api hdf5"):
        lower(workload(f"ranks: 1\nfiles: {{f: {{path: f, api: pnetcdf}}}}\nsteps: {steps}"))


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["vpic", "mphys-a"])
def test_ncmpidump_reads_what_presets_write(preset, tmp_path):
    found = {}
    for api in ("pnetcdf", "hdf5"):
        output = tmp_path / f"{api}.yaml"
        iotwin("transform", preset, "--ranks", 2, "--max-bytes", "20MB", "--api", api, "-o", output)
        root = run_and_keep(read_workload(output), tmp_path / api, verify=True)
        found[api] = sorted(path for path in root.rglob("[!.]*") if path.is_file())
    assert found["pnetcdf"]
    for ours, theirs in zip(found["pnetcdf"], found["hdf5"], strict=True):
        expected = sorted(shape for shape, _ in datasets_of(theirs).values())
        assert sorted(shapes_in(ours).values()) == expected
