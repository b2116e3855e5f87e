"""Hands the calls that a log shows side by side to a pool of threads.

The rank computes and hands out tasks at the job's pace. It waits for them where another call needs
their file, and at the end of a stage, unless they only read inputs ahead of further such tasks.
"""

from typing import NamedTuple

import numpy as np

from iotwin.fit.operations import NO_FILE, File, Form, Operation, Schedule, Stage
from iotwin.recording.calls import Flag, PerRank, Verb, most

_POOL = "pool"


class _Task(NamedTuple):
    """An open with all up to its close, or one call."""

    operations: list[Operation]
    is_spawned: bool

    def uses(self) -> dict[File, str]:
        """Tasks may run side by side if they `read` a file, or `write` through one handle."""
        forms = [operation.form for operation in self.operations]
        verbs = {form.manner if "open" in form.verb else form.verb for form in forms}
        use = "read" if verbs <= {"read", "stat", "close"} else "write" * (verbs == {"write"})
        files = (file for op in self.operations for file in (op.file, op.to) if file)
        return dict.fromkeys(files, use * self.is_spawned)


def hand_out(schedule: Schedule) -> None:
    """Once it is known which files are prepared."""
    if (workers := schedule.calls.workers) < 2:
        return
    tasks = [_tasks(stage) for stage in schedule.stages]
    # For the ranks of a task, the files of those that have not been joined.
    pending: dict[tuple[int, ...], dict[File, str]] = {}
    added = []

    def control(verb: Verb, ranks: tuple[int, ...], shaping: tuple[str, ...] = ()) -> Operation:
        own: PerRank = ranks[0] if len(ranks) == 1 else np.array(ranks)
        form = Form(verb, _POOL, 0, shaping, workers if verb == "spawn" else None)
        added.append(Operation(form, NO_FILE, own))
        if verb == "join":
            del pending[ranks]
        return added[-1]

    for stage, own, later in zip(schedule.stages, tasks, [*tasks[1:], []], strict=True):
        stage.operations = []
        for task in own:
            lead, uses = task.operations[0], task.uses()
            ranks = tuple(np.atleast_1d(lead.ranks).tolist())
            held = pending.get(ranks, {})
            if any(file in held and (not use or held[file] != use) for file, use in uses.items()):
                stage.operations.append(control("join", ranks))
            if not task.is_spawned:
                stage.operations += task.operations
                continue
            # In one step, threads either open their files or borrow the rank's handles.
            borrows = () if lead.form.verb == "open" else ("borrows",)
            stage.operations.append(spawn := control("spawn", ranks, borrows))
            spawn.gap = sum(float(np.max(schedule.gaps[op.rows])) for op in task.operations)
            spawn.body = task.operations
            pending.setdefault(ranks, {}).update(uses)
        goes_on = any(task.is_spawned for task in later) and not stage.after
        for ranks, held in list(pending.items()):
            if not (goes_on and all(use == "read" and file.prepared for file, use in held.items())):
                stage.operations.append(control("join", ranks))
    # That also takes the gaps out of the tasks.
    schedule.seal(added)


def _tasks(stage: Stage) -> list[_Task]:
    """In the order in which they begin."""
    last_close = {
        _holder(op): at for at, op in enumerate(stage.operations) if op.form.verb == "close"
    }
    tasks: list[_Task] = []
    latest: dict[tuple[File, int], _Task] = {}
    for at, operation in enumerate(stage.operations):
        verb, holder = operation.form.verb, _holder(operation)
        is_beside = bool(operation.flags & Flag.BESIDE)
        if verb == "open":
            latest.pop(holder, None)
        if holder in latest:
            latest[holder].operations.append(operation)
        elif verb == "open" and is_beside and last_close.get(holder, 0) > at:
            tasks.append(latest.setdefault(holder, _Task([operation], True)))
        else:
            tasks.append(_Task([operation], is_beside and verb in ("read", "write")))
    return tasks


def _holder(operation: Operation) -> tuple[File, int]:
    return operation.file, most(operation.ranks)
