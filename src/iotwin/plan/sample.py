"""Calls that are certain to be made, kept from a walk for the checks that compare them.

There is a bound on how many are kept. What escapes these checks, the engine finds as it runs.
"""

from dataclasses import dataclass

from iotwin.plan.program import Define, Extend, FileNode, For, Node
from iotwin.plan.terms import RANK_SLOT, Lanes

MAX_SAMPLED_CALLS = 300_000
RANKS_AT_EACH_END = 512


@dataclass(frozen=True)
class Visit:
    node: FileNode
    lanes: Lanes
    loops: tuple[For, ...]
    # Those of the loops that were walked once for all their iterations.
    folded: tuple[For, ...]


class Sample:
    def __init__(self, ranks: int, wanted: set[Node], doubtful: set[Node]) -> None:
        self.ranks = ranks
        self.wanted = wanted
        # Nodes that may make calls besides those in `visits`.
        self.incomplete = set(doubtful)
        self.visits: list[Visit] = []
        self.room = MAX_SAMPLED_CALLS

    def holds_all(self, calls: set[Node]) -> bool:
        has_all_ranks = self.ranks <= 2 * RANKS_AT_EACH_END
        return not calls or (has_all_ranks and calls.isdisjoint(self.incomplete))

    def note(
        self, node: FileNode, lanes: Lanes, loops: tuple[For, ...], folded: tuple[For, ...]
    ) -> None:
        if node not in self.wanted or node in self.incomplete:
            return
        rank = lanes.values[RANK_SLOT]
        if isinstance(node, Define | Extend):
            # Any rank may use what another defined, and a team's first stands for all of it.
            lanes = lanes.where(node.team.seating[2][rank] == rank)
        else:
            lanes = lanes.where(
                (rank < RANKS_AT_EACH_END) | (rank >= self.ranks - RANKS_AT_EACH_END)
            )
        if lanes.size > self.room:
            self.incomplete.add(node)
        elif lanes.size:
            self.room -= lanes.size
            self.visits.append(Visit(node, lanes, loops, folded))
