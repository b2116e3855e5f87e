"""`iotwin trace`."""

import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import IOTWIN, iotwin

from iotwin.features.trace.command import trace, trace_environment
from iotwin.recording.reading import read_recording
from iotwin.support.errors import InputError

WRITER = [sys.executable, "-c", "import h5py; h5py.File('a.h5', 'w')['x'] = 1; exit(7)"]


def test_passes_on_the_status_and_replaces_only_its_own_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = iotwin("trace", "-o", "t", "--", *WRITER, status=7)
    assert done.stdout == "" and "Traced 1 process." in done.stderr
    Path("t/notes.txt").write_text("mine")
    with pytest.raises(InputError, match="already holds a trace"):
        trace(WRITER, Path("t"))
    assert trace(WRITER, Path("t"), force=True).processes == 1
    assert Path("t/notes.txt").read_text() == "mine"


def test_printed_variables_work_in_a_shell(tmp_path):
    folder = tmp_path / "it's; $odd"
    exports = iotwin("trace", "-o", folder, "--print-env").stdout
    assert subprocess.run(["sh", "-c", exports + shlex.join(WRITER)], cwd=tmp_path).returncode == 7
    assert read_recording(folder).usage.totals().bytes_written == 8


def test_passes_on_a_request_to_end(tmp_path):
    command = [IOTWIN, "trace", "--", "sh", "-c", "echo ready; exec sleep 60"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(30) == 128 + signal.SIGTERM


@pytest.mark.parametrize(
    ("setting", "stacked"),
    [
        ("async a=1;b={c}", "iotwin under_vol=async;under_info={a=1;b={c}}"),
        ("provenance under_vol=0;under_info={};path=x;level=2", "iotwin under_vol=0;under_info={}"),
    ],
)
def test_keeps_the_connector_and_plugins_already_chosen(monkeypatch, setting, stacked):
    monkeypatch.setenv("HDF5_VOL_CONNECTOR", setting)
    monkeypatch.setenv("HDF5_PLUGIN_PATH", "/filters")
    variables = trace_environment(Path("t"))
    assert variables["HDF5_VOL_CONNECTOR"] == stacked
    assert variables["HDF5_PLUGIN_PATH"].endswith(":/filters")


@pytest.mark.parametrize(
    ("command", "level", "cause"),
    [([], "events", "no command"), (["nonesuch"], "events", "nonesuch"), (["true"], "al", "level")],
)
def test_refusals(tmp_path, command, level, cause):
    with pytest.raises(InputError, match=cause):
        trace(command, tmp_path, level=level)


def test_says_why_nothing_was_traced(tmp_path):
    """With stand-ins that hold the marks of an HDF5, since real old ones are not installed."""
    (tmp_path / "hdf5.c").write_text(
        'const char* marks[] = {"H5_init_library", "HDF5 library version: 1.10.8"};'
    )
    (tmp_path / "main.c").write_text("extern char* marks[]; int main() { return !marks[0]; }")
    build = "cc main.c hdf5.c -o static && cc -shared -fPIC hdf5.c -o libhdf5.so"
    build += " && cc main.c -L. -l:libhdf5.so -Wl,-rpath,$PWD,-rpath-link,$PWD -o old"
    subprocess.run(build, shell=True, cwd=tmp_path, check=True)
    for program, reason in [("static", "linked statically"), ("old", "1.10.8, older than 1.14")]:
        traced = trace(["env", str(tmp_path / program)], tmp_path / "t")
        assert (traced.watched.status, traced.processes) == (0, 0) and reason in traced.reasons[0]
    assert "no process opened a file" in trace(["true"], tmp_path / "t").reasons[0]
