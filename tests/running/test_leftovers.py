"""What a run leaves on disk, and what may be removed."""

import os
import subprocess
import sys
import time

import pytest
from support import workload

from iotwin.features.kit.contents import kit_files
from iotwin.plan.plan import lower
from iotwin.running import run_directory
from iotwin.running.cleaning import clean
from iotwin.running.execution import RunSettings, check_runnable, execute
from iotwin.running.placement.layout import Placement
from iotwin.running.workspace import records_directory
from iotwin.support.errors import InputError
from iotwin.support.output import output_directory

DIES_MID_RUN = """
import os, pathlib, sys
from iotwin.running.workspace import records_directory
with records_directory(pathlib.Path(sys.argv[1])) as records:
    (records / "run").mkdir()
    (records / "run" / "rows.0").touch()
    os._exit(0)
"""
ONE_FILE = "ranks: 1\nfiles: {f: {path: f}}\nsteps:\n"


def test_clean_removes_only_abandoned_records(tmp_path):
    subprocess.run([sys.executable, "-c", DIES_MID_RUN, tmp_path], check=True, timeout=60)
    [abandoned] = tmp_path.iterdir()
    (mine := tmp_path / ".iotwin-records-mine").mkdir()
    (mine / "notes").touch()
    with records_directory(tmp_path) as live:
        (link := tmp_path / ".iotwin-records-link").symlink_to(abandoned)
        assert clean([tmp_path], dry_run=True).removed == [abandoned]
        assert abandoned.exists()
        cleaning = clean([tmp_path])
        assert (cleaning.removed, cleaning.in_use) == ([abandoned], [live])
        assert set(tmp_path.iterdir()) == {mine, link, live}
    assert set(tmp_path.rglob("*")) == {mine, mine / "notes", link}


def test_a_run_whose_files_will_not_go_keeps_its_results(tmp_path, monkeypatch):
    def refuse(directory):
        raise OSError("Directory not empty")

    monkeypatch.setattr(run_directory, "remove", refuse)
    plan = lower(workload(ONE_FILE + "- {open: f, do: [write: 10]}"))
    execution = execute(plan, RunSettings({"": tmp_path}), tmp_path)
    assert execution.measurement.totals["posix"].bytes_written == 10
    assert execution.scratch.kept == [execution.scratch.roots[""]]


def test_finished_output_survives_a_rival_for_its_place(tmp_path):
    output = tmp_path / "results"
    with pytest.raises(InputError) as raised, output_directory(output, force=False) as draft:
        (draft / "rows").write_text("ours")
        output.mkdir()
        (output / "rows").write_text("theirs")
    [beside] = tmp_path.glob("results.new-*")
    assert str(beside) in raised.value.remedy
    assert [(folder / "rows").read_text() for folder in (beside, output)] == ["ours", "theirs"]


@pytest.mark.parametrize("on_targets", [False, True])
def test_a_deadline_lifts_the_check_of_space(tmp_path, on_targets):
    steps = ONE_FILE + "- {open: f, do: [{for: {k: 1e9}, %s write: 1GiB}]}"
    placement = Placement(targets=[str(tmp_path)] * on_targets)
    settings = RunSettings({"": tmp_path}, placement=placement)
    with pytest.raises(InputError, match="not enough space"):
        check_runnable(lower(workload(steps % "")), settings)
    plan = lower(workload(steps % "deadline: 1s,"))
    assert check_runnable(plan, settings).in_directories == on_targets
    assert kit_files(plan, None)["plan/roots.list"].split() == [b"root0", b"0"]


def test_a_run_on_another_node_is_in_use_without_a_lock_until_it_falls_silent(
    tmp_path, monkeypatch
):
    (directory := tmp_path / "iotwin-run-a").mkdir()
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(run_directory.socket, "gethostname", lambda: "another-node")
        elsewhere.setattr(run_directory.fcntl, "flock", lambda *_: None)
        elsewhere.setattr(run_directory, "_RENEWAL_SECONDS", 0.01)
        claim = run_directory.claim(directory, ())
        [path] = run_directory.claims(directory)
        os.utime(path, (0, 0))
        deadline = time.monotonic() + 30
        while not path.stat().st_mtime and time.monotonic() < deadline:
            time.sleep(0.01)
    assert clean([tmp_path]).in_use == [directory]
    claim.release(kept=False)
    assert clean([tmp_path]).removed == [directory]
