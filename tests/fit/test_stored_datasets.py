"""Twins of traces take the space, and make the requests, that their programs did."""

import shlex
import shutil
import subprocess
import sys

import h5py
import pytest
from bed.fixtures import current_bed
from bed.priced import PRICE_LISTS, Counts, priced_storage
from kept_runs import run_and_keep
from support import ROOT, iotwin, peer
from tracing_support import PROGRAMS, run_script, run_traced, trace_twin

from iotwin.plan.plan import lower
from iotwin.workload.file import format_workload, write_workload

WRITERS = [
    *("ratios", "shuffled", "mask", "lzf", "filled", "sparse"),
    *("appends", "packed_appends", "large_cache", "mixture"),
]
OTHERS = [
    *("zeros", "sparse_input", "points", "masked_points", "clustered_points", "picked_rows"),
    *("appends_to_input", "reopened_datasets"),
]


def program(name):
    return [sys.executable, PROGRAMS / "stored.py", name]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    subprocess.run(program("inputs"), cwd=folder, check=True, timeout=120)
    return folder / "secret_in.h5"


def twin_file(folder):
    twin = trace_twin(folder / "trace")
    text = format_workload(twin)
    assert "secret" not in text and "987654" not in text
    (written,) = run_and_keep(twin, folder / "run", verify=True).glob("*out*.h5")
    return written


def test_a_compressed_file_keeps_its_size(tmp_path):
    run_traced([sys.executable, PROGRAMS / "compressed.py"], tmp_path)
    size = (tmp_path / "out.h5").stat().st_size
    assert twin_file(tmp_path).stat().st_size == pytest.approx(size, rel=0.1)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (n != "mixture")) for n in WRITERS]
)
def test_written_files_keep_their_size(name, source, tmp_path):
    shutil.copy(source, tmp_path)
    run_traced(program(name), tmp_path)
    size = (tmp_path / "secret_out.h5").stat().st_size
    assert twin_file(tmp_path).stat().st_size == pytest.approx(size, rel=0.05)


def test_growth_and_points_of_every_sort_give_a_twin_that_runs(tmp_path):
    script = """
with h5py.File('a.h5', 'w') as f:
    x = f.create_dataset('x', (2, 2), maxshape=(9, None), chunks=(4, 4), compression='gzip')
    x[...] = 1; x.resize((9, 30)); x[8] = 2; x[np.eye(9, 30, dtype=bool)]; x[:, [1, 2, 29]]
    x.resize((3, 40)); x[np.eye(3, 40, 37, dtype=bool)] = 5; x[np.zeros((3, 40), bool)]
    for name, kind in ('pair', 'f8,f8,i4'), ('text', h5py.string_dtype()):
        y = f.create_dataset(name, (0,), kind, maxshape=(None,), compression='gzip')
        y.resize((5,)); y[2] = 'words' if name == 'text' else (1, 2, 3); y[...]
    f.create_dataset('empty', (0, 0), maxshape=(None, None), compression='gzip')"""
    run_script(script, tmp_path)
    with h5py.File(twin_file(tmp_path)) as file:
        assert (file["d0"].shape, file["d0"].maxshape) == ((3, 40), (9, None))
        assert file["d1"].shape == (5, 20)


def test_an_unknown_stored_size_is_a_lack(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (5000,), "f8", chunks=(10,), compression="lzf")
    run_script("with h5py.File('a.h5', 'a') as f: f['x'][:10] = 1", tmp_path)
    twin = trace_twin(tmp_path / "trace")
    assert "stored uncompressed" in " ".join(twin.notes) and "stands in" in " ".join(twin.notes)
    assert lower(twin).totals["hdf5"].bytes_written == 80


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["mixture", "picked_rows", "appends_to_input", "reopened_datasets"]
)
def test_tracing_leaves_the_program_s_calls_as_they_are(name, source, tmp_path):
    watch = [peer("strace"), "-s0", "-y", "-e", "pread64,pwrite64,ftruncate", "-o", "calls"]

    def calls(run):
        shutil.copy(source, tmp_path)
        run([*watch, *program(name)])
        lines = (tmp_path / "calls").read_text().splitlines()
        return [line.partition("<")[2] for line in lines if "secret" in line]

    plain = calls(lambda command: subprocess.run(command, cwd=tmp_path, check=True, timeout=120))
    assert plain and calls(lambda command: run_traced(command, tmp_path)) == plain


@pytest.mark.cluster
@pytest.mark.parametrize("name", WRITERS + OTHERS)
def test_storage_cannot_tell_twin_from_program(name, source, tmp_path):
    current_bed()
    with priced_storage(PRICE_LISTS["free"]) as storage:
        shutil.copy(source, storage.backing)
        run_traced(program(name), storage.path, name=tmp_path / "trace")
        expected = storage.counts().quantities()

        write_workload(trace_twin(tmp_path / "trace"), tmp_path / "twin.yaml")
        gate = ["bash", ROOT / "benchmarks" / "programs" / "gate.sh", tmp_path, storage.tally, 0]
        places = "--dir", storage.path, "-o", tmp_path / "results"
        iotwin("run", tmp_path / "twin.yaml", *places, "--wrap", shlex.join(map(str, gate)))
    before, after = (Counts.of(next(tmp_path.glob(f"*.{side}"))) for side in ("before", "after"))
    # Its new rows compress worse than its old ones, and a twin has one ratio for a dataset.
    tolerance = 0.2 if name == "appends_to_input" else 0.05
    assert after.since(before).quantities() == pytest.approx(expected, rel=tolerance, abs=12)
