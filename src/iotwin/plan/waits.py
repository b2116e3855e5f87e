"""The check that every strict wait can be met, by playing waits and meetings in order."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from iotwin.plan import program as nodes
from iotwin.plan.order import Position, in_program_order
from iotwin.plan.program import Team
from iotwin.plan.terms import RANK_SLOT, Ints, Lanes
from iotwin.support.errors import InputError

# Beyond this many events, only the deadlines guard against a wrong order.
MAX_EVENTS = 3_000_000


@dataclass(frozen=True)
class _Batch:
    node: nodes.Node
    team: Team
    ranks: Ints
    indices: Ints
    position: Position


class WaitOrder:
    def __init__(self, places: list[str]) -> None:
        self.places = places
        self.batches: list[_Batch] = []
        self.events = 0

    def record(
        self, node: nodes.Node, team: Team, lanes: Lanes, position: Position, index: Ints
    ) -> None:
        """Notes a wait, a publication or a collective."""
        self.events += lanes.size
        if self.events <= MAX_EVENTS:
            ranks = lanes.spread(lanes.values[RANK_SLOT])
            self.batches.append(_Batch(node, team, ranks, lanes.spread(index), position))

    def check(self) -> None:
        if not self.batches or self.events > MAX_EVENTS:
            return
        queues = self._queues()
        published: set[tuple[int, int]] = set()
        sleepers: dict[object, list[int]] = defaultdict(list)
        runnable = list(queues)
        while runnable:
            queue = queues[rank := runnable.pop()]
            while queue:
                batch, index, met = queue[-1]
                node, team = batch.node, batch.team
                if not met and getattr(node, "together", True) and not team.is_solitary:
                    meeting = (node.site, int(team.groups[rank]), "meeting")
                    queue[-1] = batch, index, True
                    if len(sleepers[meeting]) + 1 < team.seating[1][rank]:
                        sleepers[meeting].append(rank)
                        break
                    runnable += sleepers.pop(meeting)
                if isinstance(node, nodes.Publish):
                    for file in {(node.family.space, index), (node.family.space, -1)} - published:
                        published.add(file)
                        runnable += sleepers.pop(file, ())
                elif isinstance(node, nodes.Await) and (node.family.space, index) not in published:
                    sleepers[node.family.space, index].append(rank)
                    break
                queue.pop()
        self._report(queues, published)

    def _queues(self) -> dict[int, list[tuple[_Batch, int, bool]]]:
        """Each rank's events, the last one first."""
        order = in_program_order([batch.position for batch in self.batches])[::-1]
        owners = np.repeat(np.arange(len(self.batches)), [len(b.ranks) for b in self.batches])
        ranks = np.concatenate([batch.ranks for batch in self.batches])
        indices = np.concatenate([batch.indices for batch in self.batches])
        queues: dict[int, list[tuple[_Batch, int, bool]]] = defaultdict(list)
        columns = (column[order].tolist() for column in (ranks, owners, indices))
        for rank, owner, index in zip(*columns, strict=True):
            queues[rank].append((self.batches[owner], index, False))
        return queues

    def _report(
        self, queues: dict[int, list[tuple[_Batch, int, bool]]], published: set[tuple[int, int]]
    ) -> None:
        for rank, queue in sorted(queues.items()):
            node, index = (queue[-1][0].node, queue[-1][1]) if queue else (None, 0)
            if isinstance(node, nodes.Await) and (node.family.space, index) not in published:
                raise InputError(
                    f"rank {rank} would wait forever for {node.family.name}"
                    f"[{'latest' if index < 0 else index}]: nothing publishes it before this wait",
                    place=self.places[node.site],
                    remedy="Publish it earlier; or, if another job does, give 'origin: external'.",
                )
