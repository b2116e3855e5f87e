"""Keeps a log's renames from taking a file away from a call that needs it. A log has no order of
its own, so calls that followed each other in the job may meet otherwise in the twin."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from iotwin.fit.operations import File, Operation, Schedule
from iotwin.recording.files import File as Recorded
from iotwin.workload.lacks import Lack

_UNSAFE = Lack(
    kind="renames",
    sentence="Files were used again under a name that they had lost, in an order that the log "
    "does not show. The twin omits {requests} of the renames.",
)
_UNWANTED = Lack(
    kind="renames",
    sentence="A workflow knows each file by one name, so the twin omits {requests} of the renames.",
)


def drop_unsafe_renames(eras: Sequence[Sequence[Schedule]]) -> None:
    schedules = [(era, schedule) for era, own in enumerate(eras) for schedule in own]
    done: dict[File, list[Operation]] = defaultdict(list)
    # The files that have lost their name; and the era, Schedule and stage that last needed each.
    gone: set[File] = set()
    needed: dict[File, tuple[int, Schedule, int]] = {}
    unsafe: set[Operation] = set()
    for era, schedule in schedules:
        for at, stage in enumerate(schedule.stages):
            for operation in stage.all_operations():
                file, verb = operation.file, operation.form.verb
                if verb == "rename":
                    when, who, where = needed.get(file, (-1, schedule, -1))
                    races = when == era and (who is not schedule or (where == at and file.shared))
                    if file in gone or races:
                        unsafe.add(operation)
                    else:
                        done[file].append(operation)
                        gone.add(file)
                elif operation.needs_file:
                    unsafe.update(done.pop(file, ()))
                    gone.discard(file)
                elif verb == "open" and file in gone and _is_by(done[file][-1], operation):
                    gone.remove(file)
                if operation.needs_file:
                    needed[file] = era, schedule, at
    for _, schedule in schedules if unsafe else ():
        _drop(schedule, unsafe.__contains__, _UNSAFE)


def drop_renames(schedule: Schedule) -> None:
    _drop(schedule, lambda operation: operation.to is not None, _UNWANTED)


def _drop(schedule: Schedule, is_dropped: Callable[[Operation], bool], lack: Lack) -> None:
    for stage in schedule.stages:
        kept = [operation for operation in stage.operations if not is_dropped(operation)]
        if dropped := len(stage.operations) - len(kept):
            schedule.lacks.append(lack.but(requests=dropped))
        stage.operations = kept


def _is_by(rename: Operation, opening: Operation) -> bool:
    return bool(np.isin(rename.ranks, opening.ranks))


def spare_inputs(schedules: Sequence[Schedule], recorded: dict[File, Recorded]) -> None:
    """A prepared file is read as it was prepared, so a rename onto it gets another name."""
    for stage in (stage for schedule in schedules for stage in schedule.stages):
        for operation in stage.operations:
            if operation.to and operation.to.prepared:
                old, operation.to = operation.to, File(operation.to.layer)
                recorded[operation.to] = recorded[old]
