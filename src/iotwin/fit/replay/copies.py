"""Repeats the calls that stand for many, where a long recording was read as a sample."""

from collections import defaultdict

from iotwin.fit.operations import NO_FILE, Form, Operation, Schedule
from iotwin.recording.calls import NONE, Flag, most
from iotwin.workload.lacks import Lack

_BROKEN = Lack(
    kind="interrupted",
    sentence="The twin leaves out {requests} calls on busy files, since others lie among them.",
)


def repeated(schedule: Schedule, operations: list[Operation]) -> list[Operation]:
    """One `repeat` lasts until the files that were opened in it are closed."""
    # A file can be opened again only in a loop that also closes it.
    broken = _interrupted(operations)
    done: list[Operation] = []
    latest: dict[int, Operation] = {}
    held: dict[Operation, set[int]] = defaultdict(set)
    for call in operations:
        call.body = call.body and repeated(schedule, call.body)
        rank, is_many = most(call.ranks), bool(call.flags & Flag.MANY_VISITS)
        if is_many and call.handle in broken:
            schedule.lacks.append(
                _BROKEN.but(requests=(schedule.calls.times - 1) * max(call.calls, 1))
            )
            is_many = False
        if not (is_many or (call.file.name and call.file.name.copies > 1)):
            latest.pop(rank, None) if isinstance(call.ranks, int) else latest.clear()
            done.append(call)
            continue
        if rank not in latest or not held[latest[rank]]:
            latest[rank] = Operation(Form("repeat", outline=()), NO_FILE, rank, body=[], gap=0.0)
            done.append(latest[rank])
        repeat = latest[rank]
        assert repeat.body is not None
        repeat.body.append(call)
        repeat.form = Form("repeat", outline=hash((repeat.form.outline, call.form)))
        # The job's gaps are those of all that the call stands for.
        repeat.gap = float(repeat.gap or 0) + float(call.gap or 0) + call.pause * call.calls
        call.gap = call.pause = 0.0
        if call.form.verb in ("open", "close"):
            (held[repeat].add if call.form.verb == "open" else held[repeat].discard)(call.handle)
    return done


def _interrupted(operations: list[Operation]) -> set[int]:
    """The handles of visits that hold another call. A look at the open file has no handle."""
    visiting: dict[int, int] = {}
    broken = set()
    for call in operations:
        is_many, rank = call.flags & Flag.MANY_VISITS, most(call.ranks)
        if not isinstance(call.ranks, int):
            broken |= set(visiting.values())
        elif rank in visiting and not (is_many and call.handle in (NONE, visiting[rank])):
            broken |= {visiting[rank], call.handle}
        if is_many and call.form.verb == "open":
            visiting[rank] = call.handle
        elif call.form.verb == "close" and visiting.get(rank) == call.handle:
            del visiting[rank]
    return broken - {NONE}
