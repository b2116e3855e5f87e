"""A rank's threads and processes as a tree, without those that do nothing beside their parent."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from statistics import median_low
from typing import NamedTuple

import numpy as np

from iotwin.fit.operations import NO_FILE, Operation, Schedule
from iotwin.recording.calls import NONE, Flag
from iotwin.recording.spans import stretches

Span = tuple[float, float]
BETWEEN_THREADS = ("wait", "spawn", "join")
PIPES = ("pipe_read", "pipe_write")
# These only guard a moment's work of another thread, so they count as compute.
_LOCKS = ("interpreter", "mutex", "launch")
# A parent that computes less than this while a child runs has only waited for it.
_BRIEF_SECONDS = 0.02
# One that mostly does so may at times be kept from its core for this long.
_HELD_UP_SECONDS = 0.25
# A child that outlasts this many others, for each that runs at once, runs in the background.
_OUTLASTED = 4


class Wait(NamedTuple):
    begin: float
    end: float
    kind: str  # A wait's manner, or `spawn` or `join`.
    peer: int
    woken: float
    object: int


@dataclass(eq=False)
class Strand:
    """A thread or a process, with the `threads` whose calls it makes."""

    threads: list[int]
    begin: float
    end: float
    is_process: bool
    spawner: int
    calls: list[Operation] = field(default_factory=list)
    waits: list[Wait] = field(default_factory=list)
    children: "list[Strand]" = field(default_factory=list)
    joined: float | None = None
    has_io: bool = False  # It has calls, or one below it has.

    @property
    def span(self) -> Span:
        """As its parent saw it."""
        return self.begin, max(self.end, self.joined or 0)

    def family(self) -> "Iterator[Strand]":
        yield self
        for child in self.children:
            yield from child.family()


class Cover:
    """The moments that lie in any of some spans."""

    def __init__(self, spans: Iterable[Span]) -> None:
        edges = np.array([span for span in spans if span[1] > span[0]] or [(0, 0)], float)
        self.edges = np.stack(stretches(edges[:, 0], edges[:, 1], 0), axis=1).ravel()
        self.totals = np.append(0, np.diff(self.edges) * (np.arange(len(self.edges) - 1) % 2 == 0))
        self.totals = self.totals.cumsum()

    def seconds(self, begin: float, end: float) -> float:
        before, after = np.interp((begin, end), self.edges, self.totals)
        return float(after - before)

    def within(self, spans: Iterable[Span]) -> Iterator[Span]:
        """The parts of these spans that are covered."""
        for begin, end in spans:
            first, last = np.searchsorted(self.edges, (begin, end)).tolist()
            for at in range(first // 2 * 2, last, 2):
                yield max(begin, self.edges[at]), min(end, self.edges[at + 1])


def strands_of(schedule: Schedule, operations: list[Operation], pinned: set[int]) -> list[Strand]:
    """One for each rank. The main thread makes the calls of the `pinned` threads."""
    threads, table = schedule.calls.threads, schedule.calls.rows
    strands = [
        Strand([number], thread.begin, thread.end, thread.is_process, thread.parent)
        for number, thread in enumerate(threads)
    ]
    for number in pinned:
        strands[threads[number].rank].threads.append(number)
    for operation in operations:
        (verb, manner, *_), number = operation.form, operation.thread
        if number == NONE:
            continue
        if operation.file is not NO_FILE:
            strands[threads[number].rank if number in pinned else number].calls.append(operation)
        elif verb in BETWEEN_THREADS and manner not in _LOCKS and not operation.flags & Flag.FAILED:
            peer, woken, thing = table[["peer", "woken", "object"]][operation.rows].tolist()
            begin, end = operation.begin, operation.end
            wait = Wait(begin, end, manner or verb, peer, end if woken < 0 else woken, thing)
            strands[number].waits.append(wait)
            if verb == "spawn" and strands[peer].is_process:
                strands[peer].begin = min(strands[peer].begin, begin)
            elif verb == "join":
                strands[peer].joined = end
    for number in pinned:
        strands[number].threads = []
    for strand in strands[schedule.ranks :]:
        strands[strand.spawner].children.append(strand)
    for main in strands[: schedule.ranks]:
        _simplify(main)
    return strands[: schedule.ranks]


def _simplify(top: Strand) -> None:
    ordered = [top]
    for strand in ordered:
        ordered += strand.children
    for strand in reversed(ordered):
        children = []
        for child in strand.children:
            children.append(child)
            if not (child.is_process or child.calls):
                # An event loop, say, hands its spawner's work on to threads of its own.
                children += child.children
                child.children, child.has_io = [], False
        strand.children = sorted(children, key=lambda child: child.begin)
        strand.has_io = bool(strand.calls) or any(child.has_io for child in children)
        if strand.calls:
            strand.begin = min(strand.begin, strand.calls[0].begin)
            strand.end = max(strand.end, strand.calls[-1].end)
        if children:
            _take_in_lone_children(strand)


def _take_in_lone_children(parent: Strand) -> None:
    """A process that runs while its parent only waits is part of the parent."""
    waiting = Cover((wait.begin, wait.end) for wait in parent.waits)
    moments = np.sort([call.begin for call in parent.calls])
    beside: dict[Strand, float] = {}
    for child, *others in side_by_side([one for one in parent.children if one.is_process])[0]:
        first, last = np.searchsorted(moments, (child.begin, child.end))
        if not others and first == last and child.joined is not None:
            beside[child] = child.end - child.begin - waiting.seconds(child.begin, child.end)
    is_habit = bool(beside) and median_low(beside.values()) < _BRIEF_SECONDS
    limit = _HELD_UP_SECONDS if is_habit else _BRIEF_SECONDS
    lone = [child for child, computed in beside.items() if computed < limit]
    lives, gone = Cover(child.span for child in lone), set(lone)
    parent.waits = [w for w in parent.waits if 2 * lives.seconds(w.begin, w.end) <= w.end - w.begin]
    parent.children = [child for child in parent.children if child not in gone]
    for child in lone:
        parent.threads += child.threads
        parent.calls += child.calls
        parent.waits += child.waits
        parent.children += child.children
    parent.calls.sort(key=lambda call: call.turn)
    parent.waits.sort()
    parent.children.sort(key=lambda child: child.begin)


def most_at_once(spans: Iterable[Span]) -> int:
    ends: list[float] = []
    most = 0
    for begin, end in sorted(spans):
        while ends and ends[0] <= begin:
            heappop(ends)
        heappush(ends, end)
        most = max(most, len(ends))
    return most


def side_by_side(children: list[Strand]) -> tuple[list[list[Strand]], list[Strand]]:
    """Of children in the order of their beginnings: the groups that overlap, and those that run in
    the background of many others."""
    groups, background = [], []
    for group in _overlapping(children):
        many = _OUTLASTED * most_at_once(child.span for child in group)
        begins = [child.begin for child in group]
        outlasted = np.searchsorted(begins, [child.span[1] for child in group])
        is_long = (outlasted - np.arange(len(group)) > many).tolist()
        background += [child for child, long in zip(group, is_long, strict=True) if long]
        groups += _overlapping([c for c, long in zip(group, is_long, strict=True) if not long])
    return _in_windows(groups), background


def window_of(group: list[Strand]) -> int | None:
    """How many ran at once, if some had to wait for others to end."""
    at_once = most_at_once(child.span for child in group)
    return at_once if at_once < len(group) else None


def _in_windows(groups: list[list[Strand]]) -> list[list[Strand]]:
    """Where a parent keeps several children running, as xargs and make do, it is by chance that
    all of them end together."""
    if 2 * sum(len(group) for group in groups if window_of(group)) <= sum(map(len, groups)):
        return groups
    merged: list[list[Strand]] = []
    reached = -np.inf
    for group in groups:
        if group[0].begin > reached + _BRIEF_SECONDS:
            merged.append([])
        merged[-1] += group
        reached = max(child.span[1] for child in group)
    return merged


def _overlapping(children: list[Strand]) -> list[list[Strand]]:
    groups: list[list[Strand]] = []
    reached = -np.inf
    for child in children:
        if child.begin >= reached:
            groups.append([])
        groups[-1].append(child)
        reached = max(reached, child.span[1])
    return groups
