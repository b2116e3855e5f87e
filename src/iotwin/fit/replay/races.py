"""Threads that race to make the same directories fail and retry more often on slower storage.

So the twin repeats what they were after, a directory with its parents, and not how it went."""

from collections import defaultdict
from collections.abc import Iterator

from iotwin.fit.operations import Form, Operation, Schedule
from iotwin.fit.tree import Name
from iotwin.recording.calls import Flag
from iotwin.workload.model import Fitted

WITH_PARENTS = Form("mkdir", "parents")
_TRYING = ("lookup", "mkdir")
_RACED = Fitted(
    quantity="directories",
    basis="inferred",
    note="Threads tried to make the same ones, so each makes its own with any missing parents.",
)


def without_races(schedule: Schedule, operations: list[Operation]) -> list[Operation]:
    threads = schedule.calls.threads
    makers: dict[Name | None, int] = {}
    spawners = set()
    for call in (
        op for op in operations if op.form.verb == "mkdir" and op.thread >= schedule.ranks
    ):
        if not call.flags & Flag.FAILED:
            makers[call.file.name] = call.thread
        elif (maker := makers.get(call.file.name, call.thread)) != call.thread:
            spawners |= {threads[maker].parent} & {threads[call.thread].parent}
    if not spawners:
        return operations
    calls: dict[int, list[Operation]] = defaultdict(list)
    for call in operations:
        if call.file.name and call.thread >= schedule.ranks:
            calls[call.thread] += [call] * (threads[call.thread].parent in spawners)
    gone: set[Operation] = set()
    for first, *rest in (attempt for own in calls.values() for attempt in _attempts(own)):
        made = [call for call in (first, *rest) if call.form.verb == "mkdir"]
        first.form, first.file, first.flags = WITH_PARENTS, made[-1].file, made[-1].flags
        first.end = max(call.end for call in (first, *rest))
        gone.update(rest)
        schedule.assumed.append(_RACED)
    return [call for call in operations if call not in gone]


def _attempts(calls: list[Operation]) -> Iterator[list[Operation]]:
    """The calls that led up to each directory, with the look at one that was there already."""
    end = len(calls)
    while end:
        end -= 1
        if (last := calls[end]).form.verb != "mkdir" or not last.file.name:
            continue
        path, start = last.file.name.path(), end
        while start and (one := calls[start - 1]).file.name in path and one.form.verb in _TRYING:
            start -= 1
        first = next(at for at in range(start, end + 1) if not _has_found(calls[at]))
        # Who starts with a parent, as `mkdir -p` does, makes the same calls whoever wins.
        if first == end or calls[first].form.verb == "lookup":
            for call in calls[start:first]:
                call.flags |= Flag.FAILED  # It need not wait for the directory's maker.
            after = calls[end + 1 : end + 2] if last.flags & Flag.FAILED else []
            look = [call for call in after if (call.form.verb, call.file) == ("lookup", last.file)]
            yield calls[first : end + 1] + look
        end = start


def _has_found(call: Operation) -> bool:
    return call.form.verb == "lookup" and not call.flags & Flag.FAILED
