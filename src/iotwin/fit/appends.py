"""A log has no open flags, and Darshan counts an appender's offsets from zero. So processes that
append to one file seem to write over each other, which a program seldom means to do."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from iotwin.fit.operations import File, Operation, Schedule
from iotwin.recording.calls import Flag
from iotwin.recording.model import Job
from iotwin.workload.lacks import Lack
from iotwin.workload.model import Fitted

# Blocks at offsets of their own may overlap at their edges, and so hold this much more than a file.
_HALOS = 1.25
_LINES_BYTES = 2**17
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
_OVERWRITTEN = Lack(
    kind="flags",
    sentence="Several processes seem to append to {files} of the files, and a read might find too "
    "little there. So the twin makes such a file whole before the run, and overwrites it.",
)


@dataclass
class _Use:
    # By the Schedule that wrote.
    writes: dict[Schedule, list[Operation]] = field(default_factory=lambda: defaultdict(list))
    read_end: int = 0
    is_renamed: bool = False


def mark_appended(jobs: Mapping[Schedule, Job]) -> None:
    uses: dict[File, _Use] = defaultdict(_Use)
    for schedule, operation in _operations(jobs):
        verb, file = operation.form.verb, operation.file
        if verb == "write":
            uses[file].writes[schedule].append(operation)
        elif verb == "read":
            uses[file].read_end = max(uses[file].read_end, operation.extent)
        elif operation.to:
            uses[file].is_renamed = uses[operation.to].is_renamed = True
    for file, use in uses.items():
        file.appended = bool(use.writes) and not use.is_renamed and _is_appended(use, jobs)


def _is_appended(use: _Use, jobs: Mapping[Schedule, Job]) -> bool:
    writes = [write for own in use.writes.values() for write in own]
    if not all(write.flags & Flag.UNBROKEN for write in writes):
        return False
    extent = max(write.extent for write in writes)
    volumes = {one: sum(write.volume for write in own) for one, own in use.writes.items()}
    is_placed = any(write.flags & Flag.PLACED for write in writes)
    if sum(volumes.values()) <= extent * (_HALOS if is_placed else 1):
        return False
    # A reader that stops where the longest writer did has seen the whole file.
    if 0 < use.read_end <= extent:
        return False
    if any(_are_several(own) and volumes[one] > extent for one, own in use.writes.items()):
        return True
    if len(volumes) < 2 or any(schedule.ranks > 1 for schedule in volumes):
        return False
    spans = sorted((jobs[one].start, jobs[one].end) for one in volumes)
    if use.read_end or any(later[0] < one[1] for one, later in pairwise(spans)):
        return True
    # Programs that follow each other may add a few lines. With more, they likely replace a result.
    return max(volumes.values()) <= _LINES_BYTES and not any(write.is_large for write in writes)


def _are_several(writes: list[Operation]) -> bool:
    """Whether several ranks make them."""
    return any(not isinstance(one.ranks, int) or one.ranks != writes[0].ranks for one in writes)


def open_to_append(schedules: Sequence[Schedule]) -> None:
    """Once it is known which files are prepared: those have their whole size from the start."""
    files, spared = set(), set()
    for _, operation in _operations(schedules):
        form, file = operation.form, operation.file
        if file.appended and file.prepared:
            file.appended = False
            spared.add(file)
        if file.appended and form.verb == "open" and form.manner != "read":
            operation.form = form._replace(flags=Flag.CREATE | Flag.APPEND)
            files.add(file)
    if files:
        schedules[0].assumed.append(_APPENDED)
        schedules[0].lacks.append(_GUESSED.but(files=len(files)))
    if spared:
        schedules[0].lacks.append(_OVERWRITTEN.but(files=len(spared)))


def _operations(schedules: Iterable[Schedule]) -> Iterator[tuple[Schedule, Operation]]:
    return ((one, op) for one in schedules for stage in one.stages for op in stage.all_operations())
