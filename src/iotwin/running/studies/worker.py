"""Doing a run's unfinished instances, here: on this machine or in this allocation."""

import socket
import time
from collections.abc import Callable
from datetime import timedelta
from importlib.metadata import version

import polars as pl

from iotwin.running.engine import describe_engine
from iotwin.running.launcher import allocated_nodes
from iotwin.running.schedulers import enclosing
from iotwin.running.storing import store_results
from iotwin.running.studies.measuring import measure
from iotwin.running.studies.siting import settings_for
from iotwin.running.studies.store import Attempt, Run, RunPlan, Study, now
from iotwin.running.supervisor import Interrupted
from iotwin.running.workspace import remove_abandoned
from iotwin.support.errors import InputError, RunError

LEASE = ".worker"
# One failure may be a setting's own, or a passing fault; this many in a row are the machine's.
_FAILURES_IN_A_ROW = 3


def seconds_until_due(study: Study, run: Run) -> float:
    """Runs are spaced from start to start. The rest of a run that was cut short is due at once."""
    spacing = timedelta(seconds=study.manifest.schedule.spacing)
    if not spacing or run.finished():
        return 0
    others = (study.run(n).attempts().get(1) for n in study.runs() if n != run.number)
    due = max((attempt.started + spacing for attempt in others if attempt), default=now())
    return max(0, (due - now()).total_seconds())


def _check_room(study: Study, plan: RunPlan) -> None:
    """Else a resume on a login node would measure its one-node instances there."""
    first = next(iter(study.run(study.runs()[0]).attempts().values()), None)
    if first is not None and first.job is not None and enclosing() is None:
        raise InputError(
            "began inside an allocation, and this is outside one",
            place=study.directory,
            remedy=f"Resume it in one with {plan.nodes} node(s) of {plan.ranks_per_node} rank(s).",
        )
    for shape in (condition.shape for condition in plan.conditions):
        settings_for(study.manifest, shape, 0).launcher.check_nodes(shape.ranks)


def work_on(study: Study, run: Run, on_step: Callable[[str], None]) -> None:
    """The caller holds the study's lease. `on_step` is told the stage, and of each instance done.
    Goes on after an instance that fails, unless several do in a row."""
    remove_abandoned(run.directory)
    if not (unfinished := run.unfinished()):
        return
    plan = run.plan()
    _check_room(study, plan)
    stage = f"Run {run.number} of {len(study.runs())}"
    if (pause := seconds_until_due(study, run)) > 0:
        due = (now() + timedelta(seconds=pause)).astimezone()
        on_step(f"{stage} waits until {due:%a %H:%M:%S}")
        time.sleep(pause)
    engine, scheduler = describe_engine(), enclosing()
    number = max(run.attempts(), default=0) + 1
    attempt = Attempt(
        started=now(),
        host=socket.gethostname(),
        job=scheduler.current_job() if scheduler else None,
        versions={"iotwin": version("iotwin"), "mpi": engine["mpi"], "hdf5": engine["hdf5"]},
    )
    run.record_attempt(number, attempt)

    def note(failure: str) -> None:
        attempt.failures.append(failure)
        run.record_attempt(number, attempt)

    allocated, in_a_row = allocated_nodes(), 0
    for position in unfinished:
        on_step(stage)
        instance = plan.instances[position - 1]
        condition = plan.conditions[instance.condition]
        try:
            outcome, rows, results = measure(
                study, run, condition, instance, attempt=number, allocated=allocated
            )
        except Interrupted:
            raise KeyboardInterrupt from None
        except InputError as error:
            note(f"instance {position}: {error}")
            raise
        except RunError as error:
            note(f"instance {position}: {error}")
            if (in_a_row := in_a_row + 1) == _FAILURES_IN_A_ROW:
                raise
            continue
        in_a_row = 0
        if results is not None:
            store_results(results, run.results_path(position), force=True)
        keys = (
            pl.lit(run.number, pl.Int64).alias("run"),
            pl.lit(position, pl.Int64).alias("instance"),
        )
        run.finish(position, outcome, rows.select(*keys, pl.all()))
    on_step(stage)
