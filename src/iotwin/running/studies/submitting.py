"""Runs as Slurm jobs. They need no process of iotwin's to outlive the login that submitted them."""

import math
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from iotwin.running import slurm
from iotwin.running.studies.lease import lease
from iotwin.running.studies.status import comment_of, jobs_by_run
from iotwin.running.studies.store import Manifest, Run, RunPlan, Study
from iotwin.running.studies.worker import seconds_until_due
from iotwin.support.errors import InputError, RunError
from iotwin.support.output import write_output

_LEASE = ".submitter"
_FIRST_POLL_SECONDS, _LAST_POLL_SECONDS = 0.5, 30
_CONTROLLER_SILENT_SECONDS = 600


def _script(
    manifest: Manifest, plan: RunPlan, command: list[str], run: int
) -> tuple[str, list[str]]:
    """The batch script, and sbatch's arguments for the allocation."""
    options = manifest.site.slurm
    assert options is not None
    size = {"nodes": plan.nodes, "ranks_per_node": plan.ranks_per_node}
    script = slurm.batch_script(manifest.batch_template, options, command, run=run, **size)
    return script, slurm.resources(options, **size)


def check_accepted(manifest: Manifest, plan: RunPlan) -> None:
    """Asks Slurm whether it could ever run such a job, without submitting one."""
    script, arguments = _script(manifest, plan, ["true"], 1)
    with tempfile.NamedTemporaryFile("w", prefix="iotwin-", suffix=".sh") as file:
        file.write(script)
        file.flush()
        try:
            slurm.sbatch(["--test-only", *arguments], Path(file.name))
        except RunError as error:
            raise InputError(
                f"Slurm would not run this job: {error.cause}", place=" ".join(arguments)
            ) from None


def submit(study: Study, numbers: list[int]) -> list[int]:
    """Gives a job to each of these runs that needs one. Returns those that Slurm has no room for
    at present: sites limit how many jobs a user may queue."""
    with lease(study.directory / _LEASE):
        active, previous = jobs_by_run(study), None
        for position, number in enumerate(numbers):
            if number in active:
                previous = active[number].id
            elif (run := study.run(number)).unfinished():
                try:
                    previous = _submit_one(study, run, previous)
                except RunError:
                    if previous is None and not active:
                        raise
                    return numbers[position:]
    return []


def _submit_one(study: Study, run: Run, previous: str | None) -> str:
    command = [
        sys.executable,
        "-m",
        "iotwin",
        "study",
        "work",
        str(study.directory),
        str(run.number),
    ]
    script, arguments = _script(study.manifest, run.plan(), command, run.number)
    write_output(path := run.directory / "job.sh", script, force=True)
    # Jobs of one name start one after another, so runs never compete for the storage.
    dependency, spacing = "singleton", study.manifest.schedule.spacing
    if previous is not None and spacing >= 60:
        dependency += f",after:{previous}+{math.ceil(spacing / 60)}"
    if (pause := seconds_until_due(study, run)) > 0:
        arguments.append(f"--begin=now+{math.ceil(pause)}")
    log = str(run.directory).replace("%", "%%") + os.sep + run.log_path("%j").name
    arguments += [
        f"--job-name={study.job_name}",
        f"--comment={comment_of(run.number)}",
        f"--dependency={dependency}",
        f"--chdir={study.manifest.base if study.manifest.base.is_dir() else study.directory}",
        f"--output={log}",
        "--open-mode=append",
    ]
    job = slurm.sbatch(arguments, path)
    run.log_path(job).touch()
    return job


def follow(study: Study, held_back: list[int], on_step: Callable[[str], None]) -> None:
    """Until the study has no job left. How long a queue takes is the scheduler's affair."""
    pause, answered, queued = _FIRST_POLL_SECONDS, time.monotonic(), math.inf
    began, runs = answered, len(study.runs())
    while True:
        try:
            jobs = jobs_by_run(study)
        except RunError:
            if time.monotonic() - answered > _CONTROLLER_SILENT_SECONDS:
                raise
            time.sleep(_LAST_POLL_SECONDS)
            continue
        answered = time.monotonic()
        if held_back and len(jobs) < queued:
            held_back = submit(study, held_back)
            jobs = jobs_by_run(study)
        if not (queued := len(jobs)):
            return
        number, job = min(jobs.items(), key=lambda pair: (pair[1].state == "PENDING", pair[0]))
        if job.reason in slurm.HOPELESS:
            raise RunError(
                f"job {job.id} cannot start: {job.reason}",
                remedy=f"'scancel --name={study.job_name}' withdraws the study's jobs.",
            )
        waits = job.state == "PENDING"
        on_step(f"Run {number} of {runs}, job {job.id}" + ", queued" * waits)
        time.sleep(pause)
        # A long study asks the controller seldom; a short one is not kept waiting.
        pause = min(_LAST_POLL_SECONDS, max(pause, (answered - began) / 60))
