"""How far a study has come. Only its own records say what is finished."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from iotwin.running.schedulers.interface import Job, Scheduler, number_of
from iotwin.running.studies.lease import holder_of
from iotwin.running.studies.store import Run, Study
from iotwin.running.studies.worker import LEASE
from iotwin.support.errors import RunError

State = Literal["finished", "running", "queued", "waiting", "stopped", "unknown"]
_LOG_TAIL_BYTES = 2000
# Endings that came from outside, so that the job's last words explain nothing.
_IMPOSED = ("TIMEOUT", "CANCEL", "KILLED", "PREEMPTED", "NODE_FAIL", "OUT_OF")


@dataclass(frozen=True)
class RunStatus:
    run: int
    state: State
    finished: int
    instances: int
    job: str | None
    # Why it waits, or why it stopped.
    detail: str


def jobs_by_run(study: Study) -> dict[int, Job]:
    """Found by name, so that a job counts even if its submitter died before noting its id."""
    assert study.site.scheduler is not None
    known, runs = study.jobs(), set(study.runs())
    jobs = study.site.scheduler.jobs(study.job_name, list(known))
    return {run: job for job in jobs if (run := job.run if job.run in runs else known.get(job.id))}


def run_statuses(study: Study) -> list[RunStatus]:
    jobs, unasked, scheduler = {}, "", study.site.scheduler
    runs = list(map(study.run, study.runs()))
    if scheduler is not None and any(run.unfinished() for run in runs):
        try:
            jobs = jobs_by_run(study)
        except RunError as error:
            unasked = f"{scheduler.title} could not be asked: {error}"
    holder = None if scheduler else holder_of(study.directory / LEASE)
    begun = {run.number: a.started for run in runs for a in run.attempts().values()}
    latest = max(begun, key=begun.__getitem__, default=0)
    current = next((run.number for run in runs if run.number >= latest and run.unfinished()), 0)
    statuses = []
    for run in runs:
        finished, instances = len(run.finished()), len(run.plan().instances)
        job = jobs.get(run.number)
        state: State
        if finished == instances:
            state, detail = "finished", ""
        elif unasked:
            state, detail = "unknown", unasked
        elif job is not None:
            state, detail = ("running", "") if job.state == "running" else ("queued", job.reason)
        elif holder and run.number == current:
            state, detail = "running", holder
        elif (run.number in begun or run.jobs()) and not (holder and run.number > current):
            state, detail = "stopped", why_stopped(run, scheduler)
        else:
            state, detail = "waiting", ""
        job_id = job.id if job else next(reversed(run.jobs()), None)
        statuses.append(RunStatus(run.number, state, finished, instances, job_id, detail))
    return statuses


def why_stopped(run: Run, scheduler: Scheduler | None) -> str:
    attempt = next(reversed(run.attempts().values()), None)
    failure = " ".join(attempt.failures[-1].split()) if attempt and attempt.failures else ""
    if scheduler is None or not run.jobs():
        return failure or "it was interrupted"
    job, ending = run.jobs()[-1], ""
    with suppress(RunError):
        ending = scheduler.ending(job)
    if ending.startswith(_IMPOSED):
        failure = ""
    elif not (attempt and number_of(attempt.job or "") == number_of(job) and failure):
        tail = run.log_path(job).read_bytes()[-_LOG_TAIL_BYTES:].decode(errors="replace")
        failure = " ".join(" ".join(tail.strip().splitlines()[-3:]).split())
    return f"job {job} ended" + f" as {ending}" * bool(ending) + f": {failure}" * bool(failure)
