"""The schedule of a recording: the passes in turn."""

from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from iotwin.fit.operations import NO_FILE, File, Form, Operation, Schedule, Stage, operations_of
from iotwin.fit.order import NoOrderError, in_one_order, joined_calls, longest_first
from iotwin.fit.replay import layers, meetings
from iotwin.fit.replay.copies import repeated
from iotwin.fit.replay.gaps import Clocks
from iotwin.fit.replay.handles import Handles
from iotwin.fit.replay.namespace import Namespace
from iotwin.fit.replay.races import without_races
from iotwin.fit.replay.rows import appending_handles, are, have
from iotwin.fit.replay.runs import merged
from iotwin.fit.replay.sizes import even_sizes
from iotwin.fit.replay.threads.arranging import Threads
from iotwin.fit.replay.threads.pools import with_single_items
from iotwin.fit.replay.words import translated
from iotwin.fit.tree import names_of
from iotwin.recording.calls import NONE, Flag, Rows
from iotwin.recording.model import Recording
from iotwin.workload.backends import Api
from iotwin.workload.lacks import Lack
from iotwin.workload.model import Fitted

_UNORDERED = Lack(
    kind="meetings",
    sentence="The ranks' collective calls fit no single order, so the twin's ranks meet only "
    "where one needs another's file, and their waits count as compute.",
)
_ASSUMED = [
    Fitted(
        quantity="gaps",
        basis="observed",
        note="Compute is the time in which the job neither did I/O nor waited for it. "
        "Similar gaps in a loop are averaged.",
    ),
    Fitted(
        quantity="tree",
        basis="observed",
        note="Input files keep their sizes, up to 64 MiB beyond the last byte that the job used. "
        "Those that it never opened are empty.",
    ),
]


def replayed(recording: Recording, first_rank: int, delay: float) -> Schedule:
    """Its ranks begin `delay` seconds into the twin."""
    with suppress(NoOrderError):
        return _replayed(recording, _table(recording, first_rank, with_meetings=True), delay)
    return _replayed(recording, _table(recording, first_rank, with_meetings=False), delay)


def _replayed(recording: Recording, schedule: Schedule, delay: float) -> Schedule:
    table = schedule.calls.rows
    parts = _operations(schedule, recording)
    told = [(parts[earlier], parts[later]) for earlier, later in meetings.messages(table)]
    kept = [op for op in parts if op.form.verb not in ("collective", "send", "receive")]
    del parts
    joined = joined_calls(kept, layers.TOGETHER)
    operations = list(in_one_order(kept, joined, {})) if schedule.ranks > 1 else kept
    views = {operation for operation in operations if operation.form.verb == "view"}
    for operation in views:
        operation.form, operation.file, operation.handle = Form("barrier"), NO_FILE, NONE
    operations = [op for op in operations if not (op in views and isinstance(op.ranks, int))]
    operations = without_races(schedule, operations)
    threads = Threads(schedule, operations)
    namespace = Namespace(schedule, recording.files)
    operations = namespace.played(operations)
    for earlier, later in told:
        namespace.order.needs[later].append(earlier)
    even_sizes(schedule, dict.fromkeys(namespace.opened.values()))
    schedule.existing = list(namespace.found)
    operations, needs = threads.arranged(operations, namespace.order.needs)
    operations = Handles(schedule).settled(Clocks(schedule, delay).timed(operations, needs, views))
    operations = longest_first(merged(schedule, operations, appending_handles(table)))
    if schedule.calls.times > 1:
        operations = repeated(schedule, operations)
    schedule.seal(operations)
    schedule.stages, schedule.has_jitter = [Stage(operations)], True
    schedule.assumed += _ASSUMED
    return schedule


def _table(recording: Recording, first_rank: int, *, with_meetings: bool) -> Schedule:
    """The rows that the twin repeats, with the barriers, in an order in which they can have run."""
    calls = recording.calls
    teams = [*map(np.sort, calls.teams), np.arange(calls.ranks)]
    # Communicators with the same members are one team.
    numbers: dict[bytes, int] = {}
    same = np.array([numbers.setdefault(t.tobytes(), n) for n, t in enumerate(teams)] + [NONE])
    schedule = Schedule(replace(calls, rows=calls.rows[:0], teams=teams), first_rank)
    rows = calls.rows.copy()
    layers.mark_meetings(rows)
    if with_meetings:
        lowered = layers.unrepeatable(calls, rows)
        added = meetings.barriers(calls, rows, lowered, len(teams) - 1)
    else:
        lowered, added = (rows["layer"] == layers.MPIIO) & (rows["handle"] != NONE), rows[:0]
        schedule.lacks.append(_UNORDERED)
    schedule.lacks += layers.lack_of(rows, lowered)
    rows = layers.single_calls(rows[~layers.replaced(rows, lowered)])
    rows = _in_turns(translated(schedule, with_single_items(calls, rows)), added)
    rows["team"], rows["batch"] = same[rows["team"]], np.arange(len(rows))
    schedule.calls = replace(schedule.calls, rows=rows)
    return schedule


def _in_turns(rows: Rows, barriers: Rows) -> Rows:
    """What one thread makes, another may see before the call has returned. So what makes goes by
    its beginning, and what finds or removes by its end."""
    makes = are(rows, "write", "mkdir", "rename", "link", "truncate") | (rows["file"] == NONE)
    makes = (makes | have(rows, Flag.CREATE)) & ~(have(rows, Flag.FAILED) & are(rows, "mkdir"))
    rows["turn"] = np.where(makes, np.maximum(rows["begin"], rows["turn"]), rows["end"])
    # Ranks meet before the calls beneath a collective one, and after them.
    rows = np.concatenate([barriers, rows])
    return rows[np.argsort(rows["turn"], kind="stable")]


def _operations(schedule: Schedule, recording: Recording) -> list[Operation]:
    table, known = schedule.calls.rows, recording.files
    used = np.setdiff1d(np.append(table["file"], table["to"]), [NONE])
    changed = table[are(table, "rmdir", "rename", "link")]
    assert known.existed is not None and known.is_directory is not None
    holds = np.isin(known.names, [parent[:-1] for parent in set(known.parents)])
    lasting = np.flatnonzero(known.existed & (holds | known.is_directory))
    names = names_of(known, used, np.setdiff1d(lasting, np.append(changed["file"], changed["to"])))
    for row in np.unique(table["file"][have(table, Flag.MANY_FILES)]).tolist():
        names[row].copies = schedule.calls.times

    @cache
    def file_of(layer: Api, row: int) -> File:
        return NO_FILE if row == NONE else File(layer, name=names[row])

    operations = operations_of(schedule, lambda layer, row, _: file_of(layer, row))
    for operation, own in zip(operations, table[["thread", "handle", "to"]].tolist(), strict=True):
        operation.thread, operation.handle, to = own
        operation.to = None if to == NONE else file_of("posix", to)
    for at in np.flatnonzero(table["pattern"] != NONE).tolist():
        offset, length, count, stride = schedule.calls.patterns[table["pattern"][at]][-1].tolist()
        operations[at].extent = int(table["start"][at]) + offset + (count - 1) * stride + length
    return operations
