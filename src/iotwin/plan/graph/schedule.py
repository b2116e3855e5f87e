"""A static list schedule: a free rank takes the ready task with the longest way to the end."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from heapq import heappop, heappush

from iotwin.plan.graph.structure import Structure, predecessor_counts, topological_order

# The schedule must not depend on the storage under test, so it assumes 1 GB/s and 0.1 ms a file.
NANOSECONDS_PER_FILE = 100_000
_UNPINNED = -1


@dataclass(frozen=True)
class Schedule:
    """Every rank follows `order`, which is topological; so no wait can deadlock."""

    order: list[int]
    rank_of: list[int]
    nanoseconds: int


def schedule(structure: Structure, ranks: int, moved: Sequence[int]) -> Schedule:
    """`moved` holds the bytes that each task reads and writes."""
    costs = [
        1 + task.nanoseconds + volume + NANOSECONDS_PER_FILE * (len(reads) + len(writes))
        for task, volume, reads, writes in zip(
            structure.tasks, moved, structure.reads, structure.writes, strict=True
        )
    ]
    pins = [_UNPINNED if task.rank is None else task.rank % ranks for task in structure.tasks]
    return _Simulation(structure.successors(), costs, pins).run(ranks)


class _Simulation:
    def __init__(self, successors: list[list[int]], costs: list[int], pins: list[int]) -> None:
        self.successors = successors
        self.costs = costs
        self.pins = pins
        self.missing = predecessor_counts(successors)
        self.remaining = costs + [0] * (len(successors) - len(costs))
        for node in reversed(topological_order(successors)):
            self.remaining[node] += max(
                map(self.remaining.__getitem__, successors[node]), default=0
            )
        # Ready tasks by pin, the most urgent first; and the ranks that may have one to start.
        self.ready: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self.woken: list[int] = []

    def release(self, node: int) -> None:
        if node >= len(self.costs):
            self.finish(node)
            return
        heappush(self.ready[self.pins[node]], (-self.remaining[node], node))
        if self.pins[node] != _UNPINNED:
            self.woken.append(self.pins[node])

    def finish(self, node: int) -> None:
        for later in self.successors[node]:
            self.missing[later] -= 1
            if self.missing[later] == 0:
                self.release(later)

    def run(self, ranks: int) -> Schedule:
        order: list[int] = []
        rank_of = [0] * len(self.costs)
        running: list[tuple[int, int]] = []
        busy: set[int] = set()
        # May also list busy ranks, which are dropped when they come up.
        free = list(range(min(ranks, len(self.costs))))
        now = 0

        def start(rank: int, queue: list[tuple[int, int]]) -> None:
            if rank not in busy and queue:
                task = heappop(queue)[1]
                busy.add(rank)
                rank_of[task] = rank
                order.append(task)
                heappush(running, (now + self.costs[task], task))

        for node in [node for node, count in enumerate(self.missing) if count == 0]:
            self.release(node)
        while True:
            while self.woken:
                rank = self.woken.pop()
                start(rank, self.ready[rank])
            while free and self.ready[_UNPINNED]:
                start(heappop(free), self.ready[_UNPINNED])
            if not running:
                return Schedule(order, rank_of, now)
            now = running[0][0]
            while running and running[0][0] == now:
                task = heappop(running)[1]
                busy.remove(rank_of[task])
                heappush(free, rank_of[task])
                self.woken.append(rank_of[task])
                self.finish(task)
