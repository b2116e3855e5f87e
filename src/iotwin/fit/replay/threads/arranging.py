"""Turns a rank's strands into the spawns, joins and queues of its main thread."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, count, pairwise

import numpy as np

from iotwin.fit.operations import NO_FILE, Form, Operation, Schedule, all_within
from iotwin.fit.replay.needs import Needs
from iotwin.fit.replay.threads.demand import Demand, capacity_of
from iotwin.fit.replay.threads.pools import Item, Pool, take_pools
from iotwin.fit.replay.threads.sequence import Sequence, Unit, control
from iotwin.fit.replay.threads.strands import (
    BETWEEN_THREADS,
    PIPES,
    Cover,
    Span,
    Strand,
    side_by_side,
    strands_of,
    window_of,
)
from iotwin.recording.calls import NONE
from iotwin.workload.backends import can
from iotwin.workload.lacks import Lack
from iotwin.workload.model import Fitted

_IN_TURN = (
    "In the twin, parents make {requests} <call|calls> of their threads or child processes, one "
    "after another, since they use MPI-IO or depend on each other's files as they run."
)
_GROUNDS = {
    "pool": Fitted(
        quantity="workers",
        basis="inferred",
        note="Items go to whichever worker is free. A pool has as many workers as were seen at "
        "once, though one that starts them on demand may have more on slower storage.",
    ),
    "batches": Fitted(
        quantity="waits for workers",
        basis="inferred",
        note="The spawner waited for most batches of a pool, so it waits for the whole of each.",
    ),
    "ahead": Fitted(
        quantity="queue",
        basis="inferred",
        note="Workers read ahead. The queue's capacity and the consumer's pace come from when they "
        "blocked and were woken; if they never blocked, the queue has no bound.",
    ),
    "behind": Fitted(
        quantity="background writes",
        basis="assumed",
        note="Their spawner was not seen to wait, so it goes on however many are unfinished.",
    ),
    "pipes": Fitted(
        quantity="pipelines",
        basis="assumed",
        note="Processes whose I/O overlapped stream side by side, as slowly as the slowest. One "
        "that waited on a pipe until another's I/O was over comes after that one.",
    ),
}
# Of units at one moment: the order in which they come.
_UNTIL, _SHARED, _SPAWN, _TAKE, _LAST = -4, -3, -2, -1, 2**62


class Threads:
    """Made before the calls' needs are found, since it gives each item of a pool a thread."""

    def __init__(self, schedule: Schedule, operations: list[Operation]) -> None:
        self.schedule, self.rank = schedule, NONE
        self.pinned = {
            op.thread
            for op in operations
            if op.thread >= schedule.ranks and can(op.file.layer, "collective")
        }
        self.mains: list[Strand] = []
        if len(schedule.calls.threads) > schedule.ranks:
            self.mains = strands_of(schedule, operations, self.pinned)
        numbers = count(len(schedule.calls.threads))
        self.pools = {
            strand: take_pools(strand, numbers)
            for main in self.mains
            for strand in main.family()
            if strand.children
        }
        self.calls: dict[int, list[Operation]] = defaultdict(list)
        self.moments: dict[Operation, tuple[float, int]] = {}
        self._known: dict[object, int] = {}
        self._roles: dict[object, int] = {}
        self.sequence = Sequence({}, self.moments)

    def arranged(self, operations: list[Operation], needs: Needs) -> tuple[list[Operation], Needs]:
        """What the main threads do, and what it needs of other ranks."""
        operations = [op for op in operations if op.form.verb not in BETWEEN_THREADS]
        if not any(self.pools.values()) and not any(
            child.has_io for main in self.mains for child in main.children
        ):
            return operations, needs
        turns = accumulate((operation.turn for operation in operations), max)
        self.moments |= zip(operations, zip(turns, count()), strict=False)
        self.sequence.needs = needs
        for operation in operations:
            is_joint = not isinstance(operation.ranks, int) or operation.thread == NONE
            mains = np.atleast_1d(operation.ranks) - self.schedule.first_rank if is_joint else None
            for thread in [operation.thread] if mains is None else mains.tolist():
                self.calls[thread].append(operation)
        self.sequence.bind_between_ranks(operations, self.schedule.ranks)
        # Each operation comes before the next of its rank's that has a place in the whole.
        before: dict[Operation | None, list[Operation]] = defaultdict(list)
        moved: set[Operation] = set()
        for rank, main in enumerate(self.mains, self.schedule.first_rank):
            self.rank = rank
            placed, own = self._arranged(main, 0, [])
            anchor = None
            for operation in reversed(own):
                if operation in placed:
                    anchor = operation
                else:
                    before[anchor].append(operation)
                    moved.update(all_within([operation]))
                    if operation.body:
                        inner = all_within(operation.body)
                        needs[operation] = [e for one in inner for e in needs.get(one, ())]
        if in_turn := self.sequence.in_turn + sum(len(self.calls[n]) for n in self.pinned):
            self.schedule.lacks.append(Lack(kind="threads", sentence=_IN_TURN, requests=in_turn))
        kept = [operation for operation in operations if operation not in moved]
        ordered = [one for op in kept for one in (*reversed(before.get(op, ())), op)]
        return [*ordered, *reversed(before[None])], needs

    def _assume(self, ground: str) -> None:
        if _GROUNDS[ground] not in self.schedule.assumed:
            self.schedule.assumed.append(_GROUNDS[ground])

    def _arranged(
        self, strand: Strand, depth: int, explained: list[Span]
    ) -> tuple[set[Operation], list[Operation]]:
        """The operations that have kept their places, and all. `explained` is no compute."""
        units = [Unit(op, self.moments[op]) for n in strand.threads for op in self.calls[n]]
        if depth:
            units.append(Unit(self._control("compute", strand.begin), (-np.inf, 0)))
            units.append(Unit(self._control("compute", strand.end), (np.inf, 0)))
        pools = self.pools.get(strand, [])
        units += self._children(strand, depth, explained)
        queues = set()
        demands = [self._demand(strand, pool) for pool in pools if pool.items]
        for pool in pools:
            units += [unit for item in pool.shared for unit in self._shared(item)]
        for demand in sorted(demands, key=lambda demand: demand.reads_ahead):
            self._assume("pool")
            explained += demand.explained
            if demand.reads_ahead:
                queues.add(name := _name("loaders", depth, demand.pool.workers))
                units += self._read_ahead(strand, demand, name, units)
            else:
                units += self._batches(demand, depth)
        operations, placed = self.sequence.of(units, self.rank, queues)
        _take_gaps(operations, Cover(explained), is_body=depth > 0)
        return placed, operations

    def _control(self, verb: str, moment: float, name: str = "") -> Operation:
        return control(verb, name, self.rank, moment)

    def _task(self, name: str, workers: int | None, moment: float, body: list[Operation]) -> Unit:
        form = Form("spawn", name, outline=workers)
        spawn = Operation(form, NO_FILE, self.rank, begin=moment, end=moment, body=body)
        return Unit(spawn, (moment, _SPAWN), floats=True)

    def _until(self, moment: float) -> Unit:
        """Ends a gap, which would otherwise set the first pass of a loop apart."""
        return Unit(self._control("compute", moment), (moment, _UNTIL))

    def _join(self, name: str, moment: float, tasks: list[Unit]) -> Unit:
        return Unit(self._control("join", moment, name), (moment, _LAST), after=tasks)

    def _shared(self, item: Item) -> Iterator[Unit]:
        for call in self.calls[item.thread]:
            if call.form.verb == "close":
                yield Unit(call, self.moments[call])
            else:
                call.begin = call.end = item.released
                yield Unit(call, (item.released, _SHARED), floats=True)

    def _steadied(self, items: list[Item], workers: int) -> list[Item]:
        """Workers overtake each other by chance. Where that is all the disorder there is, items
        follow the order in which the twin came to know their names, and then their offsets."""
        starts = self.schedule.calls.rows["start"]

        def place(item: Item) -> tuple[list[int], int]:
            last = item.calls[-1]
            name = (last.to or last.file).name
            known = (
                [self._known.setdefault(one, len(self._known)) for one in name.path()]
                if name
                else []
            )
            return known, int(starts[last.rows])

        places = list(map(place, items))
        order = np.array(sorted(range(len(items)), key=places.__getitem__))
        is_by_chance = workers > 1 and np.abs(order - np.arange(len(items))).mean() <= workers
        return [items[at] for at in order] if is_by_chance else items

    def _body(self, item: Item, queue: str = "") -> list[Operation]:
        last = self._control("put" if queue else "compute", item.end, queue)
        body = [self._control("compute", item.begin), *self.calls[item.thread], last]
        _take_gaps(body, None, is_body=True)
        return body

    @staticmethod
    def _demand(strand: Strand, pool: Pool) -> Demand:
        members = {number for member in pool.members for number in member.threads}
        others = {n for one in strand.children if one.has_io for n in one.threads}
        waits = [
            wait
            for wait in strand.waits
            if wait.peer not in others
            and (wait.kind not in BETWEEN_THREADS or wait.peer in members)
        ]
        return Demand(pool, waits)

    def _batches(self, demand: Demand, depth: int) -> list[Unit]:
        pool, units = demand.pool, []
        self._assume("batches" if demand.is_awaited else "behind")
        name = _name("behind", depth, pool.workers)
        for batch in demand.batches:
            if demand.is_awaited:
                # These never overlap, so each kind of batch can have a step of its own.
                stem = "writers" if any(item.kind[0] for item in batch.items) else "readers"
                name = _name(stem, depth, pool.workers)
            units.append(self._until(batch.released))
            items = self._steadied(batch.items, pool.workers)
            tasks = [
                self._task(name, pool.workers, seen.released, self._body(item))
                for seen, item in zip(batch.items, items, strict=True)
            ]
            units += tasks
            if demand.is_awaited or batch.is_awaited:
                units.append(self._join(name, batch.done, tasks))
        joins = {member.joined for member in pool.members if member.joined}
        return units + [self._join(name, moment, []) for moment in joins]

    def _read_ahead(self, strand: Strand, demand: Demand, name: str, own: list[Unit]) -> list[Unit]:
        self._assume("ahead")
        pool, units = demand.pool, []
        epochs = demand.epochs(sorted(unit.moment[0] for unit in own), strand.end)
        self.schedule.queues.setdefault(name, capacity_of(epochs, pool.workers))
        for epoch in epochs:
            units.append(self._until(begin := epoch.items[0].released))
            units += [
                self._task(name, pool.workers, begin, self._body(i, name))
                for i in self._steadied(epoch.items, pool.workers)
            ]
            for moment, following in pairwise([*epoch.takes, epoch.end]):
                units.append(Unit(self._control("take", moment, name), (moment, _TAKE)))
                units += [self._until(following)] * (following > moment)
        return units

    def _children(self, parent: Strand, depth: int, explained: list[Span]) -> list[Unit]:
        # A thread without calls, such as one of OpenMP's, is part of its spawner's compute.
        groups, background = side_by_side([c for c in parent.children if c.has_io or c.is_process])
        named = [(group, "child") for group in groups] + [([c], "background") for c in background]
        named = [(group, stem) for group, stem in named if any(child.has_io for child in group)]
        units = []
        for group, stem in named:
            units += self._group(group, stem, depth)
        spans = [(g[0].begin, max(c.end for c in g)) for g, stem in named if stem == "child"]
        behind = {n for child in background if child.has_io for n in child.threads}
        explained += Cover(spans).within((wait.begin, wait.end) for wait in parent.waits)
        explained += [(w.begin, w.end) for w in parent.waits if w.peer in behind]
        return units

    def _group(self, group: list[Strand], stem: str, depth: int) -> list[Unit]:
        workers = window_of(group)
        spans = {child: _transfers(child) for child in group}
        piped = {c for c in group if not workers and any(wait.kind in PIPES for wait in c.waits)}
        common = self._role(stem, group) if workers else ""
        tasks: dict[Strand, Unit] = {}
        for child in (child for child in group if child.has_io or workers):
            streaming = Cover([spans[child]] * (child in piped))
            waits = ((wait.begin, wait.end) for wait in child.waits if wait.kind in PIPES)
            body = self._arranged(child, depth + 1, list(streaming.within(waits)))[1]
            name = _name(common or self._role(stem, [child]), depth, workers)
            tasks[child] = self._task(name, workers, child.begin, body)
        for child in piped & tasks.keys():
            tasks[child].after = [
                task
                for other, task in tasks.items()
                if other.begin < child.begin and spans[other][1] <= spans[child][0]
            ]
        units = list(tasks.values())
        if len(group) > 1 and (piped or len(tasks) < len(group)):
            self._assume("pipes")
            units.append(self._rest_of(group, _name("others", depth, None)))
        named: dict[str, list[Unit]] = defaultdict(list)
        for unit in units if any(child.joined for child in group) else ():
            named[unit.operation.form.manner].append(unit)
        end = max(child.span[1] for child in group)
        joins = [self._join(name, end, own) for name, own in named.items()]
        return [self._until(group[0].begin), *units, *joins]

    def _role(self, stem: str, group: list[Strand]) -> str:
        """Children that make the same kinds of call share a name, and so a step."""
        calls = (call for child in group for one in child.family() for call in one.calls)
        kinds = frozenset(call.form[:2] for call in calls if call.form.verb != "close")
        return f"{stem}{self._roles.setdefault(kinds, len(self._roles) + 1)}"

    def _rest_of(self, group: list[Strand], name: str) -> Unit:
        """Stands for the compute of all stages: however fast the storage, the group takes this."""
        begin, end = group[0].begin, max(child.end for child in group)
        busy = max(sum(c.busy for one in child.family() for c in one.calls) for child in group)
        body = [self._control("compute", begin), self._control("compute", max(end - busy, begin))]
        return self._task(name, None, begin, body)


def _name(stem: str, depth: int, workers: int | None) -> str:
    """Threads of one name share their workers, so those of another depth need their own."""
    return stem + f"_of_{workers}" * bool(workers) + f"_below_{depth}" * bool(depth)


def _transfers(strand: Strand) -> Span:
    """From its first transfer to its last, or else of all its calls."""
    calls = [call for one in strand.family() for call in one.calls]
    calls = [call for call in calls if call.form.verb in ("read", "write")] or calls
    if not calls:
        return strand.begin, strand.end
    return min(call.begin for call in calls), max(call.end for call in calls)


def _take_gaps(operations: list[Operation], explained: Cover | None, *, is_body: bool) -> None:
    """A main thread's other gaps are taken later, with those between ranks."""
    reached = list(accumulate((operation.end for operation in operations), max))[:-1]
    begins = [operation.begin for operation in operations[1:]]
    waited = [0.0] * len(begins)
    if explained and begins:
        totals = np.interp([reached, begins], explained.edges, explained.totals)
        waited = (totals[1] - totals[0]).tolist()
    for operation, last, wait in zip(operations[1:], reached, waited, strict=True):
        if is_body or (wait > 0 and isinstance(operation.ranks, int)):
            operation.gap = max(operation.begin - last - max(wait, 0), 0)
