"""The schedulers that cannot run here, against stand-ins."""

import os
import subprocess
from datetime import datetime, timedelta

import pytest
from bed.stand_ins import Queue

from iotwin.features.kit.command import make_kit
from iotwin.features.study.command import (
    plan_study,
    resume_study,
    site_changes,
    site_from,
    store_study,
    study_status,
)
from iotwin.features.study.study_file import read_study
from iotwin.features.suite.command import check_suite, run_suite
from iotwin.running.engine import engine_path
from iotwin.running.launcher import available_cores, available_slots
from iotwin.running.schedulers import SCHEDULERS
from iotwin.running.studies.driver import work_as_job
from iotwin.running.studies.store import Attempt, now
from iotwin.running.studies.submitting import withdrawal
from iotwin.running.suites.results import read_suite_results
from iotwin.support.errors import InputError, RunError

STOOD_IN = ("pbs", "lsf", "flux")


@pytest.fixture
def queue(scheduler, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    return Queue.install(tmp_path / "bin", scheduler)


def new_study(folder, **changes):
    design = "workload: burst\nparams: {burst: 1k}\nranks_per_node: 2\nruns: 2\nrounds: 1\ndir: .\n"
    (folder / "s.yaml").write_text(design)
    return store_study(plan_study(folder / "s.yaml", changes), folder / "a $study's: %J")


def states(study):
    return [(run["state"], run["detail"]) for run in study_status(study.directory).data["runs"]]


@pytest.mark.slow
@pytest.mark.parametrize("scheduler", STOOD_IN)
def test_a_study_runs_is_cut_short_and_resumes(tmp_path, scheduler, queue):
    study = new_study(tmp_path, **{scheduler: {}})
    resume_study(study.directory, wait=False)
    # As if the submitter had died before it noted the id.
    study.run(2).log_path("102").unlink()
    queue.change("101", state="running")
    resume_study(study.directory, wait=False)
    assert [state for state, _ in states(study)] == ["running", "queued"]
    assert list(queue.jobs()) == ["101", "102"]

    queue.change("101", state="timeout")
    queue.start(scheduler, "102")
    assert states(study) == [
        ("stopped", f"job {study.run(1).jobs()[0]} ended as TIMEOUT"),
        ("finished", ""),
    ]
    assert study.run(2).attempts()[1].job.startswith("102")
    assert study.run(2).log_path("102").exists()
    resume_study(study.directory, wait=False)
    assert [len(study.run(number).jobs()) for number in (1, 2)] == [2, 1]


ASKED = {
    "pbs": {"A": ["ops"], "q": ["low"], "W": ["depend=afterany:101.head"]}
    | {"l": ["select=3:ncpus=2:mpiprocs=2", "place=scatter", "walltime=1:30:00"]},
    "lsf": {"P": ["ops"], "q": ["low"], "w": ["ended(101)"], "W": ["90"]}
    | {"n": ["6"], "R": ["span[ptile=2]"]},
    "flux": {"setattr": ["system.bank=ops"], "queue": ["low"], "dependency": ["afterany:101"]}
    | {"nodes": ["3"], "time_limit": ["90m"], "begin_time": ["+7200s"]},
}


@pytest.mark.parametrize("scheduler", STOOD_IN)
def test_a_job_asks_for_its_nodes_and_waits_its_turn(tmp_path, scheduler, queue, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    job = {"account": "ops", "partition": "low", "time": "90min"}
    study = new_study(tmp_path, nodes=3, spacing="2h", **{scheduler: job})
    resume_study(study.directory, wait=False)
    second = queue.jobs()["102"]
    assert ASKED[scheduler].items() <= second["given"].items()
    assert "SLURM_JOB_ID" not in second["environment"]
    for flag, form in {"a": "%Y%m%d%H%M.%S", "b": "%Y:%m:%d:%H:%M"}.items():
        for begin in second["given"].get(flag, ()):
            assert datetime.strptime(begin, form) > datetime.now() + timedelta(hours=1.5)


@pytest.mark.parametrize("scheduler", ["flux"])
def test_a_job_that_comes_too_early_goes_to_the_end_of_the_line(tmp_path, queue, monkeypatch):
    study = new_study(tmp_path, runs=3, spacing="2h", flux={})
    resume_study(study.directory, wait=False)
    study.run(1).record_attempt(1, Attempt(started=now(), host="a"))
    queue.change("101", state="completed")
    monkeypatch.setenv("FLUX_URI", "local:///102")
    work_as_job(study, 2)
    assert study.run(2).jobs() == ["102", "104"] and not study.run(2).attempts()
    later = queue.jobs()["104"]
    assert later["given"]["dependency"] == ["afterany:103"]
    assert later["environment"]["FLUX_URI"] == "local:///system"


@pytest.mark.parametrize("scheduler", STOOD_IN)
def test_a_silent_scheduler_gets_no_second_job(tmp_path, scheduler, queue):
    study = new_study(tmp_path, runs=1, **{scheduler: {}})
    resume_study(study.directory, wait=False)
    asker = {"pbs": "qstat", "lsf": "bjobs", "flux": "flux"}[scheduler]
    (tmp_path / "bin" / asker).write_text("#!/bin/sh\necho cannot connect >&2; exit 255")
    with pytest.raises(RunError, match="cannot connect"):
        resume_study(study.directory, wait=False)
    assert states(study)[0][0] == "unknown" and len(queue.jobs()) == 1


@pytest.mark.slow
@pytest.mark.parametrize("scheduler", STOOD_IN)
def test_a_suite_and_a_kit_run_as_jobs(tmp_path, scheduler, queue):
    entry = "{name: probe, workload: burst, params: {burst: 4k}, ranks_per_node: 2, nodes: 1}"
    (tmp_path / "suite.yaml").write_text(f"suite: 1\nname: Bid\nrepeats: 1\nworkloads: [{entry}]")
    checked = check_suite(tmp_path / "suite.yaml", site_from(tmp_path, scheduler=scheduler))
    run_suite(checked, tmp_path / "suite", "A", wait=False)
    queue.change("101", state="timeout")
    run_suite(checked, tmp_path / "suite", "A", wait=False)
    queue.start(scheduler, "102")
    assert read_suite_results(tmp_path / "suite").is_whole

    make_kit("burst", tmp_path / "kit", ranks=2, ranks_per_node=2, params={"burst": "4k"})
    options = f"--dir {tmp_path} -o results --engine {engine_path()}"
    command = SCHEDULERS[scheduler].kit_command.format(options=options)
    subprocess.run(command, shell=True, cwd=tmp_path / "kit", check=True)
    queue.start(scheduler, "103")
    assert (tmp_path / "kit/results/run1/complete.json").exists()


@pytest.mark.parametrize("scheduler", ["slurm"])
def test_jobs_on_another_cluster_and_hidden_ones_are_not_sent_again(tmp_path, queue, monkeypatch):
    """The cluster is one that only sbatch's answer names, as when a template chooses it."""
    monkeypatch.setenv("SQUEUE_PARTITION", "other")
    study = new_study(tmp_path, slurm={})
    resume_study(study.directory, wait=False)
    resume_study(study.directory, wait=False)
    assert list(study.jobs()) == ["101@far", "102@far"]
    assert queue.jobs()["102"]["given"]["clusters"] == ["far"]
    assert states(study) == [("queued", "Priority")] * 2
    assert "--clusters=far" in withdrawal(study)


@pytest.mark.parametrize("scheduler", ["slurm"])
def test_hardware_threads_are_no_cores(queue, monkeypatch):
    assert SCHEDULERS["slurm"]().cores_of_a_node() == 32
    for name, value in {"ID": "1", "NODELIST": "n[1-2]", "CPUS_PER_NODE": "64(x2)"}.items():
        monkeypatch.setenv(f"SLURM_JOB_{name}", value)
    assert (available_slots(), available_cores()) == (128, 64)
    # Slurm then counts one CPU for each core.
    monkeypatch.setenv("SLURM_THREADS_PER_CORE", "1")
    monkeypatch.setenv("SLURM_JOB_CPUS_PER_NODE", "32(x2)")
    assert available_cores() == 64


@pytest.mark.parametrize(
    ("in_file", "typed", "title", "account"),
    [
        ("pbs: {account: a}", {"time": "5"}, "PBS", "a"),
        ("pbs:", {"account": "b"}, "PBS", "b"),
        ("pbs: {account: a}", {"scheduler": "grid-engine"}, "Grid Engine", None),
        ("", {"account": "b"}, "Slurm", "b"),
    ],
)
def test_options_go_to_the_scheduler_that_is_named(tmp_path, in_file, typed, title, account):
    (tmp_path / "s.yaml").write_text(f"workload: burst\n{in_file}")
    site = read_study(str(tmp_path / "s.yaml"), site_changes(tmp_path, **typed)).manifest.site
    assert (site.scheduler.title, site.scheduler.account) == (title, account)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pbs:\nlsf:", "one scheduler, not pbs and lsf"),
        ("pbs: {options: ['-W depend=afterok:1']}", "needs depend for itself"),
        ("lsf: {options: ['-R \"open']}", "no closing quotation"),
        ("grid_engine: {options: [h_vmem=1G]}", "begins with a dash"),
    ],
)
def test_faulty_choices_are_refused(tmp_path, text, message):
    (tmp_path / "s.yaml").write_text(f"workload: burst\ndir: .\n{text}")
    with pytest.raises(InputError, match=message):
        read_study(str(tmp_path / "s.yaml"), {})
