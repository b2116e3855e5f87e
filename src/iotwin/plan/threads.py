"""What a spawned thread may do, which files it borrows, and whether queues can be served."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from iotwin.plan import program as nodes
from iotwin.plan.collectives import WEIGHT
from iotwin.plan.program import Node, Program
from iotwin.plan.terms import RANK_SLOT, Ints, Lanes
from iotwin.support.errors import InputError, did_you_mean
from iotwin.workload.backends import BACKENDS

# The most threads of one name that a rank runs at once, unless the step says otherwise.
DEFAULT_WORKERS = 1024
_MAIN_THREAD_ONLY = {
    nodes.Barrier: "a barrier",
    nodes.Turns: "'turns'",
    nodes.Publish: "a publication",
    nodes.Await: "a wait for a publication",
}


def settle_threads(program: Program) -> None:
    """Refuses what threads cannot do, and tells each spawn which families it borrows."""
    if program.threads:
        _settle(program, program.body, None)


def own_nodes(body: list[Node]) -> Iterator[Node]:
    """Those that the thread with this body runs itself."""
    for node in body:
        yield node
        if isinstance(node, nodes.Block) and not isinstance(node, nodes.Spawn):
            yield from own_nodes(node.body)


def _settle(program: Program, body: list[Node], thread: nodes.Spawn | None) -> None:
    own = list(own_nodes(body))
    spawns = [node for node in own if isinstance(node, nodes.Spawn)]
    for spawn in spawns:
        _settle(program, spawn.body, spawn)
    opened = {node.family for node in own if isinstance(node, nodes.Open)}
    spawned = [program.threads[spawn.name] for spawn in spawns]
    for node in own:
        place = program.places[node.site]
        if isinstance(node, nodes.Join) and (name := program.threads[node.name]) not in spawned:
            raise InputError(
                f"this thread spawns no '{name}', and can join only what it spawns",
                place=place,
                remedy=did_you_mean(name, spawned),
            )
        if thread is None:
            continue
        if what := _beyond_a_thread(node):
            raise InputError(
                f"{what} cannot be inside 'spawn: {program.threads[thread.name]}'",
                place=place,
                remedy="Only a rank's main thread may call MPI, or deal with other ranks.",
            )
        used = node.borrowed if isinstance(node, nodes.Spawn) else []
        if isinstance(node, nodes.FileNode) and node.has_handle and node.family not in opened:
            _check_borrowing(node, place)
            used = [node.family]
        thread.borrowed += [f for f in used if f not in opened and f not in thread.borrowed]


def _beyond_a_thread(node: Node) -> str | None:
    if isinstance(node, nodes.For) and node.catch_up:
        return "'catch_up'"
    if isinstance(node, nodes.FileNode) and node.has_handle and node.family.opens_collectively:
        return f"a call through {BACKENDS[node.family.api].title} on '{node.family.name}'"
    return _MAIN_THREAD_ONLY.get(type(node))


def _check_borrowing(node: nodes.FileNode, place: str) -> None:
    name = node.family.name
    if isinstance(node, nodes.Close):
        raise InputError(f"a thread cannot close '{name}', which its spawner opened", place=place)
    if isinstance(node, nodes.Transfer) and node.start is None:
        raise InputError(
            f"an access to '{name}', which the thread's spawner opened, needs 'start'",
            place=place,
            remedy="Threads share no position in a file.",
        )


class QueueBalance:
    """Counts each rank's puts and takes."""

    def __init__(self, ranks: int) -> None:
        self.counts: dict[tuple[int, type[Node]], Ints] = defaultdict(
            lambda: np.zeros(ranks, np.int64)
        )
        self.steps: dict[tuple[int, type[Node]], Node] = {}

    def note(self, node: nodes.Put | nodes.Take, lanes: Lanes) -> None:
        ranks, times = (lanes.spread(lanes.values[slot]) for slot in (RANK_SLOT, WEIGHT))
        np.add.at(self.counts[node.queue, type(node)], ranks, times)
        self.steps[node.queue, type(node)] = node

    def check(self, program: Program, doubtful: set[Node]) -> None:
        """Items may be left in a queue, as far as it has room for them."""
        unknown = {node.queue for node in doubtful if isinstance(node, nodes.Put | nodes.Take)}
        for queue, (name, capacity) in enumerate(program.queues):
            puts, takes = self.counts[queue, nodes.Put], self.counts[queue, nodes.Take]
            stuck = np.flatnonzero((takes > puts) | (puts - takes > capacity))
            if len(stuck) and queue not in unknown:
                rank = stuck[0]
                is_full = puts[rank] > takes[rank]
                step = self.steps[queue, nodes.Put if is_full else nodes.Take]
                raise InputError(
                    f"rank {rank} would wait forever: it puts {puts[rank]:,} into '{name}'"
                    + f", which holds {capacity:,}," * bool(is_full)
                    + f" and takes {takes[rank]:,}",
                    place=program.places[step.site],
                )
