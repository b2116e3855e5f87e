"""Runs as batch jobs. They need no process of iotwin's to outlive the login that submitted them."""

import math
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from iotwin.running.schedulers import job_environment
from iotwin.running.schedulers.interface import Job, Request, Scheduler, number_of
from iotwin.running.schedulers.script import batch_script
from iotwin.running.studies.lease import lease
from iotwin.running.studies.status import jobs_by_run
from iotwin.running.studies.store import Manifest, Run, RunPlan, Study
from iotwin.running.studies.worker import seconds_until_due
from iotwin.support.errors import InputError, RunError
from iotwin.support.output import write_output

_LEASE = ".submitter"
_FIRST_POLL_SECONDS, _LAST_POLL_SECONDS = 0.5, 30
_CONTROLLER_SILENT_SECONDS = 600
_MOST_IDLE_SECONDS = 120


def _scheduler(manifest: Manifest) -> Scheduler:
    scheduler = manifest.site.scheduler
    assert scheduler is not None
    if shutil.which(program := scheduler.program.split()[0]) is None:
        raise InputError(f"no program '{program}' is on the PATH", place=scheduler.title)
    return scheduler


def _request(
    manifest: Manifest, plan: RunPlan, command: list[str], run: int, directory: Path, base: Path
) -> Request:
    """Writes the batch script into `directory`."""
    scheduler, path = _scheduler(manifest), directory / "job.sh"
    size = {"nodes": plan.nodes, "ranks_per_node": plan.ranks_per_node}
    script = batch_script(manifest.batch_template, scheduler.modules, command, run=run, **size)
    write_output(path, scheduler.prepared(script, base, directory), force=True)
    environment = job_environment(scheduler)
    return Request(manifest.job_name, run, plan.nodes, plan.ranks_per_node, path, environment, base)


def check_accepted(manifest: Manifest, plan: RunPlan) -> None:
    """Asks the scheduler whether it could ever run such a job, without submitting one."""
    scheduler = _scheduler(manifest)
    with tempfile.TemporaryDirectory(prefix="iotwin-") as folder:
        try:
            scheduler.check(_request(manifest, plan, ["true"], 1, Path(folder), manifest.base))
        except RunError as error:
            raise InputError(
                f"{scheduler.title} would not run this job: {error.cause}",
                place=f"{plan.nodes:,} node(s) of {plan.ranks_per_node:,} rank(s)",
            ) from None


def withdrawal(study: Study) -> str:
    return f"'{_scheduler(study.manifest).withdrawal(study.job_name, list(study.jobs()))}'"


def submit(study: Study, numbers: list[int]) -> list[int]:
    """Gives a job to each of these runs that needs one. Returns those that the scheduler has no
    room for at present: sites limit how many jobs a user may queue."""
    _scheduler(study.manifest)
    with lease(study.directory / _LEASE):
        active, known = jobs_by_run(study), list(study.jobs())
        ahead = _in_order(active.values())
        for position, number in enumerate(numbers):
            if number not in active and (run := study.run(number)).unfinished():
                try:
                    ahead.append(_submit_one(study, run, known + ahead, ahead))
                except RunError:
                    if not ahead:
                        raise
                    return numbers[position:]
    return []


def put_off(study: Study, run: Run) -> str | None:
    """From a job that came too early for the spacing, since the queue had delayed the one before.
    Returns the job that replaces it at the end of the line, if the site lets nodes submit one."""
    scheduler = study.site.scheduler
    if scheduler is None or seconds_until_due(study, run) <= _MOST_IDLE_SECONDS:
        return None
    with suppress(RunError, InputError), scheduler.from_outside(), lease(study.directory / _LEASE):
        others = (job for number, job in jobs_by_run(study).items() if number != run.number)
        return _submit_one(study, run, list(study.jobs()), _in_order(others))
    return None


def _in_order(jobs: Iterable[Job]) -> list[str]:
    return sorted((job.id for job in jobs), key=lambda job: int(number_of(job)))


def _submit_one(study: Study, run: Run, known: list[str], ahead: list[str]) -> str:
    manifest = study.manifest
    work = ["study", "work", str(study.directory), str(run.number)]
    command = [sys.executable, "-m", "iotwin", *work]
    base = manifest.base if manifest.base.is_dir() else study.directory
    request = replace(
        _request(manifest, run.plan(), command, run.number, run.directory, base),
        known=known,
        ahead=ahead,
        delay=seconds_until_due(study, run),
        spacing=manifest.schedule.spacing,
    )
    run.note_job(job := _scheduler(manifest).submit(request))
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
        number, job = min(jobs.items(), key=lambda pair: (pair[1].state != "running", pair[0]))
        if job.state == "stuck":
            raise RunError(
                f"job {job.id} cannot start: {job.reason}",
                remedy=f"{withdrawal(study)} withdraws the study's jobs.",
            )
        waits = job.state == "queued"
        on_step(f"Run {number} of {runs}, job {job.id}" + ", queued" * waits)
        time.sleep(pause)
        # A long study asks the controller seldom; a short one is not kept waiting.
        pause = min(_LAST_POLL_SECONDS, max(pause, (answered - began) / 60))
