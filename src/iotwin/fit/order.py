"""The schedule of calls that were all observed: each rank keeps its own order and gaps, and a
barrier comes only where a rank needs what another did."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from heapq import heappop, heappush
from itertools import groupby

import numpy as np

from iotwin.fit.operations import File, Form, Operation, Schedule, Stage
from iotwin.recording.calls import NONE, Flag, Ints, most
from iotwin.support.errors import InputError
from iotwin.workload.backends import BACKENDS, can
from iotwin.workload.model import Fitted


def in_own_order(schedule: Schedule, operations: list[Operation], run_time: float) -> None:
    _take_gaps(schedule, operations, run_time)
    operations = [operation for operation in operations if operation.form.verb != "wait"]
    joined = joined_calls(operations, Flag.COLLECTIVE)
    needs = _earlier_closes(joined)
    everyone = np.arange(schedule.ranks) + schedule.first_rank
    ordered = _with_barriers(in_one_order(operations, joined, needs), needs, everyone)
    schedule.stages, schedule.has_jitter = [Stage(longest_first(ordered))], True
    layers = " and ".join(
        sorted(BACKENDS[api].title for api in {op.file.layer for op in operations})
    )
    note = f"Time outside {layers}; similar gaps in a loop are averaged."
    schedule.assumed.append(Fitted(quantity="gaps", basis="observed", note=note))


def _members(operation: Operation) -> list[int]:
    ranks = operation.ranks
    return [ranks] if isinstance(ranks, int) else ranks.tolist()


def _take_gaps(schedule: Schedule, operations: list[Operation], run_time: float) -> None:
    """Compute is a rank's time outside calls and waits."""
    reached = np.zeros(schedule.first_rank + schedule.ranks)
    for operation in operations:
        ranks, length = operation.ranks, operation.end - operation.begin
        if operation.form.verb == "wait":
            reached[ranks] += length
            continue
        last = reached[ranks] if isinstance(ranks, int) else reached[ranks].max()
        schedule.gaps[operation.rows] = max(operation.begin - last, 0)
        schedule.pauses[operation.rows] = max(length - operation.busy, 0) / max(operation.calls, 1)
        reached[ranks] = max(last, operation.end)
    schedule.final_gap = max(run_time - reached.max(), 0)


class NoOrderError(InputError):
    def __init__(self) -> None:
        super().__init__(
            "its processes' calls fit no single order",
            remedy="A twin needs complete traces of all ranks, and no file that is "
            "written while others wait to read it.",
        )


def joined_calls(operations: list[Operation], together: int) -> list[Operation]:
    """For each operation, itself or the collective call of which it is one rank's part."""
    made: Counter[Hashable] = Counter()
    meetings: dict[Hashable, list[int]] = defaultdict(list)
    for at, operation in enumerate(operations):
        rank, team = operation.ranks, operation.team
        if operation.flags & together and isinstance(rank, int) and team is not None:
            made[operation.file, id(team), rank] += 1
            number = made[operation.file, id(team), rank]
            meetings[operation.file, id(team), number, operation.form].append(at)
    joined = list(operations)
    for places in meetings.values():
        parts = [operations[at] for at in places]
        if (team := parts[0].team) is None or len(parts) < len(team):
            raise NoOrderError
        if len(team) == 1:
            continue
        rows = np.array([part.rows for part in sorted(parts, key=lambda part: most(part.ranks))])
        extent = max(part.extent for part in parts)
        whole = replace(parts[-1], ranks=team, rows=rows, extent=extent, thread=NONE)
        for at in places:
            joined[at] = whole
    return joined


def _earlier_closes(joined: list[Operation]) -> dict[Operation, list[Operation]]:
    """A file of arrays has one writer or many readers: the closes for which each open waits."""
    needs: dict[Operation, list[Operation]] = {}
    opened: dict[tuple[File, int], Operation] = {}
    closes: dict[Operation, Operation] = {}
    writers: dict[File, list[Operation]] = defaultdict(list)
    readers: dict[File, list[Operation]] = defaultdict(list)
    for operation in dict.fromkeys(joined):
        verb, file = operation.form.verb, operation.file
        if verb == "close":
            closes[opened.pop((file, most(operation.ranks)))] = operation
        elif verb == "open":
            opened[file, most(operation.ranks)] = operation
            if can(file.layer, "arrays") and operation.needs_file:
                needs[operation] = writers[file]
                readers[file].append(operation)
            elif can(file.layer, "arrays"):
                needs[operation] = writers[file] + readers.pop(file, [])
                writers[file] = [operation]
    return {later: [closes[one] for one in opens] for later, opens in needs.items()}


def in_one_order(
    operations: list[Operation], joined: list[Operation], needs: dict[Operation, list[Operation]]
) -> Iterator[Operation]:
    """By time, as far as each rank's order and the needs allow. A collective call takes the place
    of the last rank to arrive."""
    places = {whole: at for at, whole in enumerate(joined)}
    followers: list[list[int]] = [[] for _ in joined]
    awaited = [0] * len(joined)
    latest: dict[int, Operation] = {}
    for part, whole in zip(operations, joined, strict=True):
        ranks = _members(part)
        for earlier in (*filter(None, map(latest.get, ranks)), *needs.get(whole, ())):
            followers[places[earlier]].append(places[whole])
            awaited[places[whole]] += 1
        latest |= dict.fromkeys(ranks, whole)
    ready = sorted(at for at in places.values() if not awaited[at])
    while ready:
        yield joined[at := heappop(ready)]
        for follower in followers[at]:
            awaited[follower] -= 1
            if not awaited[follower]:
                heappush(ready, follower)
    if any(awaited):
        raise NoOrderError


def _with_barriers(
    ordered: Iterator[Operation], needs: dict[Operation, list[Operation]], everyone: Ints
) -> Iterator[Operation]:
    # Since the last barrier: the closes, and the ranks that made or wrote each file of bytes.
    closed: set[Operation] = set()
    changers: dict[File, set[int]] = defaultdict(set)
    for operation in ordered:
        verb, file = operation.form.verb, operation.file
        others = changers[file] if file in changers and operation.needs_file else ()
        if others or operation in needs:
            ranks = set(_members(operation))
            if any(ranks != {other} for other in others) or any(
                close in closed and not ranks.issubset(_members(close))
                for close in needs.get(operation, ())
            ):
                closed.clear()
                changers.clear()
                yield Operation(Form("barrier"), file, everyone)
        if verb == "close":
            closed.add(operation)
        if verb in ("open", "write") and can(file.layer, "bytes") and not operation.needs_file:
            changers[file].update(_members(operation))
        yield operation


def longest_first(ordered: Iterable[Operation]) -> list[Operation]:
    """Between their meetings, ranks may come in any order. If the one that does most comes first,
    the others' calls line up with its own, however far they had drifted apart in time."""
    operations: list[Operation] = []
    for are_alone, stretch in groupby(ordered, lambda operation: isinstance(operation.ranks, int)):
        by_rank = defaultdict(list)
        for operation in stretch:
            by_rank[are_alone and most(operation.ranks)].append(operation)
        for rank in sorted(by_rank, key=lambda rank: (-len(by_rank[rank]), rank)):
            operations += by_rank[rank]
    return operations
