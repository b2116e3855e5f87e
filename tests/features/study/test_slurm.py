"""Studies and runs through the test bed's Slurm."""

import json
import subprocess
from pathlib import Path

import pytest
from bed.fixtures import RATE, target_paths, throttled
from bed.host import call, wait_until
from support import IOTWIN, iotwin, iotwin_json

from iotwin.features.study.command import plan_study, resume_study, store_study, study_status
from iotwin.running.studies.status import jobs_by_run
from iotwin.running.studies.store import is_study, open_study
from iotwin.running.studies.tables import read_tables
from iotwin.support.errors import InputError, RunError


def small(tmp_path, **changes):
    site = {"dir": tmp_path / "scratch", "targets": list(map(str, target_paths())), "slurm": {}}
    design = {"nodes": 2, "params": {"burst": "2MiB"}, "runs": 1, "rounds": 6}
    return store_study(plan_study("slow-targets", site | design | changes), tmp_path / "st udy%j")


def assert_each_once(study, runs, rounds):
    rows = read_tables(study.directory).instances.select("run", "instance").rows()
    assert [(int(float(run)), int(instance)) for run, instance in rows] == [
        (run + 1, instance + 1) for run in range(runs) for instance in range(rounds)
    ]
    assert not [path for target in target_paths() for path in target.glob("iotwin-run-*")]


@pytest.mark.cluster
def test_the_slow_target_is_found(tmp_path):
    flags = [f"--target={path}" for path in target_paths()]
    with throttled("t2", RATE // 2):
        iotwin(
            *("study", "run", "slow-targets", "--dir", tmp_path, *flags, "--set", "burst=8MiB"),
            *("--slurm", "--nodes", 4, "--runs", 2, "--rounds", 8, "-o", tmp_path / "study"),
        )
    report = iotwin_json("report", tmp_path / "study")
    assert [Path(one["id"]).name for one in report["targets"] if one["verdict"] == "slow"] == ["t2"]
    assert [one["id"] for one in report["nodes"] if one["verdict"] != "slow"] == [
        f"n{n}" for n in (1, 2, 3, 4)
    ]


@pytest.mark.parametrize("signal", [[], ["--signal=KILL", "--full"]])
@pytest.mark.cluster
def test_scancel_and_resume(tmp_path, signal):
    study = small(tmp_path, launcher="srun")
    assert resume_study(study.directory, wait=False).data["state"] in ("queued", "running")
    wait_until(study.run(1).finished, "an instance")
    call("scancel", *signal, *study.run(1).jobs())
    wait_until(lambda: not jobs_by_run(study), "the job's end")
    before = {n: study.run(1).outcome(n) for n in study.run(1).finished()}
    (run,) = study_status(study.directory).data["runs"]
    assert run["state"] == "stopped"
    assert f"job {run['job']} ended as" in run["detail"]

    resume_study(study.directory)
    assert_each_once(study, 1, 6)
    assert before == {n: study.run(1).outcome(n) for n in before}
    assert set(read_tables(study.directory).instances["run"]) == {"1", "1.2"}


@pytest.mark.slow
def test_time_limit_and_resume(tmp_path):
    """Slurm counts limits in minutes and looks twice a minute, so this takes two.
    It needs the bed, but is not marked `cluster`, to keep that suite short."""
    (tmp_path / "w.yaml").write_text(
        "iotwin: 1\nranks: 1\nfiles: {f: {path: f}}\n"
        "steps: [{open: f, do: [{write: 1k}, {compute: 10s}]}]"
    )
    study = small(
        tmp_path,
        workload=str(tmp_path / "w.yaml"),
        params={},
        rounds=10,
        nodes=1,
        slurm={"time": "1"},
    )
    with pytest.raises(RunError, match="ended as TIMEOUT"):
        resume_study(study.directory)
    resume_study(study.directory)
    assert_each_once(study, 1, 10)


@pytest.mark.cluster
def test_jobs_outlive_kill_and_are_not_submitted_twice(tmp_path):
    path = tmp_path / "study"
    command = [IOTWIN, "study", "run", "pipeline", "--dir", tmp_path, "--set", "burst=1MiB"]
    command += ["--slurm", "--nodes", "1", "--runs", "2", "--rounds", "2", "-o", path]
    with subprocess.Popen(command) as process:
        wait_until(lambda: is_study(path) and open_study(path).run(1).jobs(), "a job")
        process.kill()
    resume_study(path)
    assert_each_once(study := open_study(path), 2, 2)
    assert [len(study.run(number).attempts()) for number in (1, 2)] == [1, 1]
    assert len(study.run(1).jobs()) == 1


@pytest.mark.cluster
def test_a_job_that_slurm_calls_completed_can_have_failed(tmp_path):
    (tmp_path / "job.sh").write_text("#!/bin/sh\necho no licence\ntrue || {command}\n")
    study = small(tmp_path, slurm={"template": tmp_path / "job.sh", "partition": "debug"})
    with pytest.raises(RunError, match=r"6 of 6 .* ended as COMPLETED: no licence"):
        resume_study(study.directory)


@pytest.mark.parametrize("changes", [{"slurm": {"partition": "none"}}, {"vary": {"nodes": [5]}}])
@pytest.mark.cluster
def test_a_job_that_could_never_start_is_refused(tmp_path, changes):
    with pytest.raises(InputError, match="Slurm would not run this job"):
        small(tmp_path, **changes)


@pytest.mark.cluster
def test_a_study_inside_an_allocation_samples_all_its_nodes(tmp_path):
    target_paths()
    (tmp_path / "s.yaml").write_text(
        "workload: burst\nparams: {burst: 1k}\nranks_per_node: 2\nvary: {nodes: [1, 2]}\n"
        "dir: .\nruns: 1\nrounds: 3"
    )
    call("salloc", "-N3", "-n6", IOTWIN, "study", "run", "s.yaml", "-o", "study", cwd=tmp_path)
    ranks = read_tables(tmp_path / "study").ranks
    assert ranks["node"].n_unique() == 3
    assert set(ranks.group_by("instance", "node").len()["len"]) == {2}


@pytest.mark.parametrize("launcher", [[], ["--launcher", "srun --mpi=pmi2"]])
@pytest.mark.cluster
def test_run_inside_an_allocation(tmp_path, launcher):
    run = [IOTWIN, "run", "burst", "--set", "burst=1k", "--dir", target_paths()[0], *launcher]
    call("salloc", "-N4", "-n8", *run, "--ranks-per-node", 2, "-o", tmp_path / "r")
    assert json.loads((tmp_path / "r" / "manifest.json").read_text())["hosts"] == ["n1", "n2"]


@pytest.mark.cluster
def test_an_uneven_layout_is_reported():
    run = [IOTWIN, "run", "burst", "--set", "burst=1k", "--dir", target_paths()[0], "--json"]
    launcher = ("--launcher", "srun --mpi=pmi2 --distribution=block")
    done = call("salloc", "-N2", "-n4", *run, *launcher, "--ranks-per-node", 2)
    assert "3 ranks on one node instead of 2" in " ".join(json.loads(done)["cautions"])
