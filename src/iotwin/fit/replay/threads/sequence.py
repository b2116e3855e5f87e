"""Puts one thread's calls, spawns, joins and takes in an order that keeps every need."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush

import numpy as np

from iotwin.fit.operations import NO_FILE, Form, Operation, all_within
from iotwin.fit.replay.needs import Needs

# In seconds: a task that would be held up for longer cannot run as one piece.
_LONGEST_DELAY = 0.1
_MOST_TRIES = 8


@dataclass(eq=False)
class Unit:
    """One operation of the thread. Unless it `floats`, it keeps its place among the others."""

    operation: Operation
    moment: tuple[float, int]
    floats: bool = False
    # Tasks that must have been spawned before it, or if it is a task itself, have ended.
    after: "list[Unit]" = field(default_factory=list)

    @property
    def calls(self) -> list[Operation]:
        """Its own, or those on files that the spawned thread makes."""
        if self.operation.body is None:
            return [self.operation]
        return [one for one in all_within(self.operation.body) if one.file is not NO_FILE]


def control(verb: str, name: str, rank: int, moment: float) -> Operation:
    return Operation(Form(verb, name), NO_FILE, rank, begin=moment, end=moment)  # type: ignore[arg-type]


class Sequence:
    def __init__(self, needs: Needs, moments: dict[Operation, tuple[float, int]]) -> None:
        self.needs, self.moments = needs, moments
        # The calls of tasks that could not run beside their spawner.
        self.in_turn = 0
        # Calls that another rank needs, and when other ranks had done what a call needs.
        self._awaited: set[Operation] = set()
        self._ready: dict[Operation, tuple[float, int]] = {}

    def bind_between_ranks(self, operations: list[Operation], ranks: int) -> None:
        """Ranks meet in their main threads: before a spawn, or after a join."""
        barrier = None
        for later in operations:
            if later.form.verb == "barrier" and np.size(later.ranks) == ranks:
                barrier = later
            for needed in list(self.needs.get(later, ())):
                if needed not in self.moments or not _are_apart(later, needed):
                    continue
                self._ready[later] = max(self._ready.get(later, (0, 0)), self.moments[needed])
                if (
                    barrier
                    and barrier is not later
                    and self.moments[barrier] > self.moments[needed]
                ):
                    self.needs.setdefault(barrier, []).append(needed)
                else:
                    self._awaited.add(needed)

    def of(
        self, units: list[Unit], rank: int, queues: set[str]
    ) -> tuple[list[Operation], set[Operation]]:
        """All operations, and the calls that have kept their places.

        `queues` are the names whose tasks each put an item into the queue of that name."""
        tries = 0
        while True:
            earlier = self._earlier(units)
            ordered = _in_order(units, earlier)
            tangled = self._held_up(earlier) | _tangled(units, earlier, ordered)
            if not (tangled := tangled | set(filter(self._is_bound, units))):
                placed = {unit.operation for unit in units if not unit.floats} & self.moments.keys()
                return _with_joins(ordered, earlier, rank, queues), placed
            if (tries := tries + 1) > _MOST_TRIES:
                tangled = {unit for unit in units if unit.floats}
            calls = [call for unit in tangled for call in unit.calls]
            self.in_turn += len(calls)
            for call in calls:
                call.gap = None
            units = [unit for unit in units if unit not in tangled]
            for unit in units:
                unit.after = [other for other in unit.after if other not in tangled]
            units += [Unit(call, self.moments[call]) for call in calls]

    def _earlier(self, units: list[Unit]) -> dict[Unit, dict[Unit, float]]:
        """For each unit, those that it needs, with the moments at which they had done that."""
        owners = {call: unit for unit in units for call in unit.calls}
        earlier: dict[Unit, dict[Unit, float]] = defaultdict(dict)
        for call, unit in owners.items():
            # The last thread that holds a file closes it, whichever that is.
            is_free = call.form.verb == "close" and unit.floats
            for needed in () if is_free else self.needs.get(call, ()):
                other = owners.get(needed, unit)
                if other is not unit and (unit.floats or other.floats):
                    earlier[unit][other] = max(earlier[unit].get(other, 0), needed.end)
        for unit in units:
            for other in unit.after:
                earlier[unit][other] = other.operation.body[-1].end if other.operation.body else 0
        return earlier

    def _is_bound(self, unit: Unit) -> bool:
        return unit.floats and any(
            call in self._awaited or self._ready.get(call, unit.moment) > unit.moment
            for call in (unit.calls if self._ready else ())
        )

    @staticmethod
    def _held_up(earlier: dict[Unit, dict[Unit, float]]) -> set[Unit]:
        return {
            unit
            for unit, others in earlier.items()
            if unit.operation.body and others and not unit.after
            if max(others.values()) - unit.calls[0].begin > _LONGEST_DELAY
        }


def _are_apart(one: Operation, other: Operation) -> bool:
    if isinstance(one.ranks, int) and isinstance(other.ranks, int):
        return one.ranks != other.ranks
    return True


def _edges(
    units: list[Unit], earlier: dict[Unit, dict[Unit, float]]
) -> tuple[list[int], list[int]]:
    units.sort(key=lambda unit: unit.moment)
    places = {unit: at for at, unit in enumerate(units)}
    fixed = [at for at, unit in enumerate(units) if not unit.floats]
    pairs = [(places[other], places[unit]) for unit in earlier for other in earlier[unit]]
    return fixed[:-1] + [a for a, _ in pairs], fixed[1:] + [b for _, b in pairs]


def _in_order(units: list[Unit], earlier: dict[Unit, dict[Unit, float]]) -> list[Unit]:
    """By their moments, as far as the needs allow. Those in or behind a circle are missing."""
    followers = defaultdict(list)
    sources, targets = _edges(units, earlier)
    for source, target in zip(sources, targets, strict=True):
        followers[source].append(target)
    awaited = Counter(targets)
    heapify(ready := [at for at in range(len(units)) if not awaited[at]])
    ordered = []
    while ready:
        ordered.append(units[at := heappop(ready)])
        for follower in followers[at]:
            awaited[follower] -= 1
            if not awaited[follower]:
                heappush(ready, follower)
    return ordered


def _tangled(
    units: list[Unit], earlier: dict[Unit, dict[Unit, float]], ordered: list[Unit]
) -> set[Unit]:
    """The tasks that both need another unit and are needed by it."""
    if len(ordered) == len(units):
        return set()
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    edges = _edges(units, earlier)
    graph = coo_array(([1] * len(edges[0]), edges), shape=(len(units),) * 2)
    circles = connected_components(graph, connection="strong")[1].tolist()
    sizes = Counter(circles)
    return {u for u, circle in zip(units, circles, strict=True) if u.floats and sizes[circle] > 1}


def _with_joins(
    ordered: list[Unit], earlier: dict[Unit, dict[Unit, float]], rank: int, queues: set[str]
) -> list[Operation]:
    done: list[Operation] = []
    running: dict[str, set[Unit]] = defaultdict(set)
    untaken: Counter[str] = Counter()
    now = 0.0

    def join(name: str) -> None:
        # Else a task might wait for room in the queue, and its spawner for the task.
        done.extend(control("take", name, rank, now) for _ in range(untaken.pop(name, 0)))
        if running.pop(name, None):
            done.append(control("join", name, rank, now))

    for unit in ordered:
        operation, needed = unit.operation, earlier.get(unit, {})
        verb, name, _, _, workers = operation.form
        ready = max(needed.values(), default=0) if operation.body else 0
        now = max(now, operation.begin, ready)
        for other in needed if verb != "join" else ():
            theirs = other.operation.form.manner
            is_queued_behind = verb == "spawn" and theirs == name and workers == 1
            if other in running.get(theirs, ()) and not is_queued_behind and verb != "close":
                join(theirs)
        if verb == "join":
            join(name)
        elif verb != "take" or untaken[name] > 0:
            done.append(operation)
        if verb == "take":
            untaken[name] = max(untaken[name] - 1, 0)
        elif operation.body:
            _begin_no_earlier(operation.body, ready)
            operation.begin = operation.end = now
            running[name].add(unit)
            untaken[name] += name in queues
    for name in queues:
        join(name)
    return done


def _begin_no_earlier(body: list[Operation], ready: float) -> None:
    """Until then the task waited, and did not compute."""
    lost = ready - body[0].begin
    for operation in body[1:]:
        if lost <= 0:
            return
        gap = float(operation.gap or 0)
        operation.gap, lost = max(gap - lost, 0), lost - gap
