"""A log has no open flags, and Darshan counts an appender's offsets from zero. So processes that
append to one file seem to write over each other, which a program seldom means to do."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from iotwin.fit.operations import File, Operation, Schedule
from iotwin.recording.calls import Flag
from iotwin.workload.lacks import Lack
from iotwin.workload.model import Fitted

_APPENDED = Fitted(
    quantity="open flags",
    basis="assumed",
    note="processes that seem to write over each other's bytes append to the file",
)
_GUESSED = Lack(
    kind="flags",
    sentence="In {files} of the files, several processes seem to write over each other's bytes. "
    "Darshan records no open flags, and appending looks the same, so the twin appends.",
)


@dataclass
class _Use:
    # By the Schedule that wrote.
    writes: dict[Schedule, list[Operation]] = field(default_factory=lambda: defaultdict(list))
    read_end: int = 0
    is_renamed: bool = False


def mark_appended(schedules: Sequence[Schedule]) -> None:
    uses: dict[File, _Use] = defaultdict(_Use)
    for schedule, operation in _operations(schedules):
        verb, file = operation.form.verb, operation.file
        if verb == "write":
            uses[file].writes[schedule].append(operation)
        elif verb == "read":
            uses[file].read_end = max(uses[file].read_end, operation.extent)
        elif operation.to:
            uses[file].is_renamed = uses[operation.to].is_renamed = True
    for file, use in uses.items():
        file.appended = bool(use.writes) and not use.is_renamed and _is_appended(use)


def _is_appended(use: _Use) -> bool:
    writes = [write for own in use.writes.values() for write in own]
    if not all(write.flags & Flag.UNBROKEN for write in writes):
        return False
    extent = max(write.extent for write in writes)
    volumes = {one: sum(write.volume for write in own) for one, own in use.writes.items()}
    # A reader that stops where the longest writer did has seen the whole file.
    if sum(volumes.values()) <= extent or 0 < use.read_end <= extent:
        return False
    if any(_are_several(own) and volumes[one] > extent for one, own in use.writes.items()):
        return True
    if len(volumes) < 2 or any(schedule.ranks > 1 for schedule in volumes):
        return False
    if use.read_end or len({schedule.first_rank for schedule in volumes}) > 1:
        return True
    # Of programs that follow each other, those with large calls more likely replace a result.
    return not any(write.is_large for write in writes)


def _are_several(writes: list[Operation]) -> bool:
    """Whether several ranks make them."""
    return any(not isinstance(one.ranks, int) or one.ranks != writes[0].ranks for one in writes)


def open_to_append(schedules: Sequence[Schedule]) -> None:
    """Once it is known which files are prepared: those have their whole size from the start."""
    files = set()
    for _, operation in _operations(schedules):
        form, file = operation.form, operation.file
        file.appended &= not file.prepared
        if file.appended and form.verb == "open" and form.manner != "read":
            operation.form = form._replace(flags=Flag.CREATE | Flag.APPEND)
            files.add(file)
    if files:
        schedules[0].assumed.append(_APPENDED)
        schedules[0].lacks.append(_GUESSED.but(files=len(files)))


def _operations(schedules: Sequence[Schedule]) -> Iterator[tuple[Schedule, Operation]]:
    return ((one, op) for one in schedules for stage in one.stages for op in stage.all_operations())
