"""Finds pools of workers, and cuts what they do into items that any of them could have taken."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np

from iotwin.fit.operations import Operation
from iotwin.fit.replay.races import WITH_PARENTS
from iotwin.fit.replay.rows import are, have, of_open, one_by_one
from iotwin.fit.replay.threads.strands import PIPES, Strand, Wait, most_at_once
from iotwin.recording.calls import NONE, Calls, Flag, Rows
from iotwin.workload.backends import APIS

_SLEEPS = ("semaphore", "condition", "futex")
_TRANSFERS = ("read", "write")
# A kind of call begins items if this share of a pool's bursts begin with it.
_USUAL = 0.1
# A handle with this many runs serves many items, and a run longer than this is no row of items.
_MANY_RUNS, _LONGEST_RUN = 8, 256


@dataclass(eq=False)
class Item:
    """From `begin` to `end` a worker was busy with it, and from `released` on one could have been.
    Its calls get a `thread` of their own, so that what they need of other items is found."""

    calls: list[Operation]
    begin: float
    end: float
    released: float = 0.0
    thread: int = NONE

    @property
    def kind(self) -> tuple[bool, bool]:
        verbs = {call.form.verb for call in self.calls}
        return "write" in verbs, "list" in verbs


@dataclass(eq=False)
class Pool:
    members: list[Strand]
    workers: int
    items: list[Item] = field(default_factory=list)
    # Single calls that many items rely on, which the spawner makes for them.
    shared: list[Item] = field(default_factory=list)


def with_single_items(calls: Calls, rows: Rows) -> Rows:
    """On fast storage, one worker may take several items in a row, which look like a run."""
    is_thread = np.array([not thread.is_process for thread in calls.threads])[rows["thread"]]
    moves = is_thread & are(rows, "read", "write")
    is_foreign = of_open(rows, rows["thread"], NONE) != rows["thread"]
    handles, runs = np.unique(rows["handle"][moves], return_counts=True)
    chosen = moves & (is_foreign | np.isin(rows["handle"], handles[runs >= _MANY_RUNS]))
    chosen &= (rows["wrap"] == NONE) & ((rows["stride"] == NONE) | (rows["stride"] >= rows["size"]))
    chosen &= (rows["count"] <= _LONGEST_RUN) & (rows["layer"] == APIS.index("posix"))
    return one_by_one(rows, chosen & ~have(rows, Flag.STREAM))


def take_pools(parent: Strand, numbers: Iterator[int]) -> list[Pool]:
    """Takes the workers from the parent's children. `numbers` are free for threads."""
    inside = {n for one in (parent, *parent.children) if _is_of(one, parent) for n in one.threads}
    kinds: dict[tuple[int, bool], list[Strand]] = defaultdict(list)
    for child in parent.children:
        if not any(below.has_io for below in child.children):
            kinds[child.spawner, child.is_process].append(child)
    pools = []
    for siblings in kinds.values():
        active = [
            one for one in siblings if one.calls and (not one.is_process or _serves(one, inside))
        ]
        for members in _by_role(active):
            if things := {wait.object for one in members for wait in _rests(one)}:
                idle = [one for one in siblings if not one.calls]
                members += [one for one in idle if things & {w.object for w in _rests(one)[-1:]}]
                pools.append(_pool(members, numbers))
    taken = {member for pool in pools for member in pool.members}
    parent.children = [child for child in parent.children if child not in taken]
    return pools


def _is_of(strand: Strand, process: Strand) -> bool:
    return strand is process or not strand.is_process


def _rests(worker: Strand) -> list[Wait]:
    return [wait for wait in worker.waits if wait.kind in _SLEEPS or wait.kind == "pipe_read"]


def _serves(process: Strand, parents: set[int]) -> bool:
    """Whether it takes orders, and is no mere stage of a pipeline."""
    waits = process.waits
    orders = sum(wait.kind in PIPES and wait.peer in parents for wait in waits)
    return orders > 1 or any(wait.kind in _SLEEPS and wait.peer != NONE for wait in waits)


def _by_role(workers: list[Strand]) -> list[list[Strand]]:
    """Readers and writers are apart, unless some worker is both."""
    ways = [{call.form.verb for call in one.calls}.intersection(_TRANSFERS) for one in workers]
    if any(len(way) > 1 for way in ways):
        return [workers]
    roles: dict[bool, list[Strand]] = defaultdict(list)
    for worker, way in zip(workers, ways, strict=True):
        roles["write" in way].append(worker)
    return list(roles.values())


def _pool(members: list[Strand], numbers: Iterator[int]) -> Pool:
    pool = Pool(members, most_at_once((one.begin, one.end) for one in members))
    fellows = {number for member in members for number in member.threads}
    # A worker that wakes another only passes on what came from outside.
    releases = sorted(
        [one.begin for one in members]
        + [wait.woken for one in members for wait in _rests(one) if wait.peer not in fellows]
    )
    bursts = [burst for member in members for burst in _bursts(member, pool.shared)]
    firsts = Counter(_opening(burst.calls[0]) for burst in bursts)
    openings = {kind for kind, count in firsts.items() if count >= _USUAL * len(bursts)}
    pool.items = sorted((i for b in bursts for i in _items(b, openings)), key=lambda i: i.begin)
    if pool.workers > 1:
        _share_directories(pool)
    for item in (*pool.items, *pool.shared):
        item.released = releases[max(bisect_right(releases, item.calls[0].begin) - 1, 0)]
        item.thread = next(numbers)
        for call in item.calls:
            call.thread = item.thread
    return pool


def _bursts(worker: Strand, shared: list[Item]) -> Iterator[Item]:
    """The worker's calls between its rests. A file that stays open through several is shared."""
    rests = _rests(worker)
    ends = [rest.end for rest in rests]
    places = {call: bisect_right(ends, call.begin) for call in worker.calls}
    opens = {call.handle: call for call in worker.calls if call.form.verb == "open"}
    lasting: set[Operation] = set()
    for call in worker.calls:
        opening = opens.get(call.handle) if call.form.verb == "close" else None
        if opening and places[call] - places[opening] > 1:
            lasting |= {opening, call}
    calls: list[Operation] = []
    held: set[int] = set()
    for call, following in zip_longest(worker.calls, worker.calls[1:]):
        if call in lasting:
            shared.append(Item([call], call.begin, call.end))
        else:
            calls.append(call)
            _follow(call, held)
        if calls and (following is None or (places[following] > places[call] and not held)):
            first, last = places[calls[0]], places[call]
            begin = ends[first - 1] if first else worker.begin
            end = rests[last].begin if last < len(rests) else worker.end
            yield Item(calls, min(begin, calls[0].begin), max(end, calls[-1].end))
            calls = []


def _follow(call: Operation, held: set[int]) -> None:
    if call.form.verb == "open":
        held.add(call.handle)
    elif call.form.verb == "close":
        held.discard(call.handle)


def _opening(call: Operation) -> tuple[str, str]:
    """Who comes second to make a directory only finds it."""
    verb, manner, *_ = call.form
    return "lookup" if verb == "mkdir" else verb, manner


def _items(burst: Item, openings: set[tuple[str, str]]) -> Iterator[Item]:
    """The time between two items is taken for work on what was read, or on what will be written."""
    item = Item([], burst.begin, burst.end)
    held: set[int] = set()
    is_whole = False
    for call in burst.calls:
        if item.calls and not held and _opening(call) in openings:
            last = item.calls[-1]
            is_miss = last.form.verb == call.form.verb == "lookup" and last.file is not call.file
            if is_whole or (is_miss and len(item.calls) == 1):
                item.end = last.end if item.kind[0] else call.begin
                yield item
                item, is_whole = Item([], item.end, burst.end), False
        item.calls.append(call)
        _follow(call, held)
        is_whole |= call.form.verb not in ("lookup", "mkdir")
    yield item


def _may_make(call: Operation) -> bool:
    return call.form.verb in ("mkdir", "rename", "link") or bool(call.form.flags & Flag.CREATE)


def _share_directories(pool: Pool) -> None:
    """An item that finds a directory made would wait for the whole of the item that made it."""
    found: set[object] = set()
    # One that only reads must wait for its file anyway.
    for item in (one for one in pool.items if any(map(_may_make, one.calls))):
        made = {call.file.name for call in item.calls if call.form.verb == "mkdir"}
        whole = (call.file.name for call in item.calls if call.form == WITH_PARENTS)
        made.update(above for name in whole if name for above in name.path())
        for name in {call.file.name for call in item.calls if call.form.verb != "lookup"}:
            found.update(above for above in (name.path()[:-1] if name else ()) if above not in made)
    for item in pool.items:
        makes = (c for c in item.calls if c.form.verb == "mkdir" and not c.flags & Flag.FAILED)
        if 0 < len(first := [c for c in makes if c.file.name in found]) < len(item.calls):
            item.calls = [call for call in item.calls if call not in first]
            pool.shared += [Item([call], call.begin, call.end) for call in first]
