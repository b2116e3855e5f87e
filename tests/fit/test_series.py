"""`replicate --level hdf5`, on public logs and on logs of the mesh preset itself."""

from dataclasses import replace

import numpy as np
import pytest
from kept_runs import run_and_keep, sizes_in
from peers import SOURCES, log_of, watcher
from support import ROOT, shared

from iotwin.features.presets.command import new_workload
from iotwin.fit.series.fit import fit_mesh
from iotwin.plan.plan import lower
from iotwin.recording.readers.darshan import read_log
from iotwin.recording.readers.darshan.recording import recording_of
from iotwin.running.workloads import measure_files
from iotwin.support.errors import InputError
from iotwin.workload.file import format_workload

DEMO = ROOT / "src" / "iotwin" / "data" / "demo.darshan"


def fit_log(log):
    return fit_mesh(recording_of(log), measure_files)


def renamed(log):
    """The same job with other names and ids, and its records in another order."""
    mask = 0x5DEECE66D1234567

    def changed(records):
        words = records.words[::-1].copy()
        words[:, 0] ^= mask
        return replace(records, words=words)

    return replace(
        log,
        names={file ^ mask: f"/x/{file}.h5" for file in log.names},
        **{layer: changed(getattr(log, layer)) for layer in ("posix", "mpiio")},
    )


def test_checkpoints_appended_files_and_input_are_found_without_names():
    log = read_log(DEMO)
    twin = fit_log(log)
    assert twin.tables["checkpoint_size"] == "16777216*4\n"
    assert twin.tables["visualisation_size"] == "1048576*4\n"
    plan = lower(twin)
    assert plan.phases["restart"].bytes_read == pytest.approx(8 * 2**20, rel=0.01)
    assert plan.compute_seconds == pytest.approx(4 * 0.25, abs=0.05)
    assert ("HDF5", "assumed") in [(mark.quantity, mark.basis) for mark in twin.fit]
    assert format_workload(fit_log(renamed(log))) == format_workload(twin)


def test_what_is_left_out_is_said():
    (path,) = shared("darshan/pydarshan").glob("shane_macsio*")
    twin = fit_log(read_log(path))
    assert twin.tables["checkpoint_size"] == "13286912\n"
    assert "written to other files" in twin.notes[0]


@pytest.mark.parametrize(("module", "is_lossy"), [("H5D", False), ("POSIX", True)])
def test_files_are_missed_only_if_their_own_module_ran_out_of_room(module, is_lossy):
    twin = fit_log(replace(read_log(DEMO), partial=(module,)))
    (note,) = (note for note in twin.notes if module in note)
    assert ("files may be missing" in note) == is_lossy


@pytest.mark.parametrize("name", ["empty_log/empty_log", "pydarshan/sample-badost"])
def test_a_log_without_the_pattern_is_refused(name):
    with pytest.raises(InputError, match=r"(?s)no series of checkpoints.*--level bytes"):
        fit_log(read_log(shared(f"darshan/{name}.darshan")))


SIMULATIONS = {
    "plain": ({}, []),
    "traced": ({"plots": 9}, ["DXT_ENABLE_IO_TRACE=1", "DARSHAN_MOD_DISABLE=H5F,H5D"]),
    "restart": ({"collective": False, "restart": "start"}, ["DARSHAN_MOD_DISABLE=H5F,H5D"]),
    "turns": ({"files": 2, "turns": True}, []),
    "own-files": ({"files": 0, "gaps": "0s"}, []),
    # The first states are little more than HDF5's structure.
    "small": ({"size": "1MB", "growth": "4,2", "plot_size": "250kB"}, []),
}


@pytest.mark.slow
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("name", SIMULATIONS)
def test_a_recorded_simulation_comes_back(name, source, tmp_path):
    params, environment = SIMULATIONS[name]
    given = {"checkpoints": 4, "size": "8MB", "growth": "1.5,2", "variables": 6, "plots": 5}
    given |= {"gaps": "0.4,1.2,0.6", "plot_size": "6MB", "plot_variables": 3}
    original = new_workload("mesh", given | params, ranks=4)

    def make(log):
        run_and_keep(
            original, tmp_path / "job", wrap=watcher(source, log, environment), time_scale=1
        )

    twin = fit_log(read_log(log_of(source, f"mesh-{name}", tmp_path, make), traces=True))
    expected = sizes_in(run_and_keep(original, tmp_path / "a"))
    assert sizes_in(run_and_keep(twin, tmp_path / "b")) == pytest.approx(expected, rel=0.002)
    states = [row.split() for row in twin.tables["step"].splitlines()[1:]]
    repeats = np.array([int(row[3][1:]) if row[3:] else 1 for row in states])
    assert repeats @ [int(row[2]) for row in states] == (given | params)["plots"]
    assert twin.params["checkpoint_variables"] == 8
    if not environment:
        assert twin.params["visualisation_variables"] == 5


def test_the_second_that_old_logs_add_to_the_run_time_is_no_compute():
    log = read_log(DEMO)
    padded = replace(log, job=replace(log.job, run_time=log.job.run_time + 1))
    assert lower(fit_log(padded)).compute_seconds == pytest.approx(1, abs=0.05)
