"""Bringing a study to its end, whether it is new or was cut short."""

import shlex

from iotwin.running.execution import Progress, ignore_progress
from iotwin.running.studies import submitting
from iotwin.running.studies.lease import lease
from iotwin.running.studies.status import why_stopped
from iotwin.running.studies.store import Study
from iotwin.running.studies.worker import LEASE, work_on
from iotwin.support.errors import InputError, RunError


def run_study(
    study: Study, progress: Progress = ignore_progress, *, wait: bool = True, resume: str = ""
) -> None:
    """Runs, or submits, every unfinished instance. Raises if any is left, unless it is queued and
    `wait` is false. `progress` counts instances, and `resume` names the command that continues."""
    runs = list(map(study.run, study.runs()))
    expected = sum(len(run.plan().instances) for run in runs)
    left = [run for run in runs if run.unfinished()]
    done = {run.number: len(run.finished()) for run in runs}
    resume = resume or f"'iotwin study resume {shlex.quote(str(study.directory))}'"

    def on_step(stage: str) -> None:
        # Runs go in order, so the count can have changed only up to the first without progress.
        for run in left:
            before, done[run.number] = done[run.number], len(run.finished())
            if not before and not done[run.number]:
                break
        progress(stage, sum(done.values()), expected)

    if study.site.scheduler is None and not wait:
        raise InputError("applies only to a study that is submitted as jobs", place="--no-wait")
    try:
        if study.site.scheduler is None:
            with lease(study.directory / LEASE):
                for run in left:
                    work_on(study, run, on_step)
        elif left:
            held_back = submitting.submit(study, [run.number for run in left])
            if not wait:
                return
            submitting.follow(study, held_back, on_step)
    except KeyboardInterrupt:
        remedy = f"What has finished is kept; {resume} continues."
        if study.site.scheduler is not None:
            remedy = f"The jobs go on: {resume} follows, {submitting.withdrawal(study)} ends them."
        raise RunError("interrupted", place=study.directory, remedy=remedy) from None
    except RunError as error:
        error.remedy = f"{error.remedy}\n  What has finished is kept; {resume} continues.".strip()
        raise
    if stopped := [run for run in left if run.unfinished()]:
        raise RunError(
            f"{sum(len(run.unfinished()) for run in stopped):,} of {expected:,} instances are "
            f"unfinished; run {stopped[0].number}: {why_stopped(stopped[0], study.site.scheduler)}",
            place=study.directory,
            remedy=f"What has finished is kept; {resume} continues.",
        )


def work_as_job(study: Study, number: int) -> None:
    """What a submitted job does."""
    if number not in study.runs():
        raise InputError(f"has no run {number}", place=study.directory)
    run = study.run(number)
    if job := submitting.put_off(study, run):
        print(f"Run {number} is not due yet; job {job} takes it over.")
        return
    with lease(study.directory / LEASE, outwait=True):
        work_on(study, run, lambda stage: None)
    if left := run.unfinished():
        raise RunError(f"{len(left):,} instances of run {number} failed", place=study.directory)
