"""The check that collectives cannot deadlock.

All ranks follow one program order. If every member of a team reaches each of its collectives in
the same iterations with the same arguments, the earliest unfinished one can always complete.
"""

from dataclasses import dataclass, replace

import numpy as np

from iotwin.plan import program as nodes
from iotwin.plan.program import Team
from iotwin.plan.terms import RANK_SLOT, Ints, Lanes, Term, mix
from iotwin.support.errors import InputError

# Lane values that are no variables: a hash of the enclosing loops' indices, and how many
# iterations the lane stands for.
ITERATION = -1
WEIGHT = -2

Decision = nodes.For | nodes.Await


@dataclass(frozen=True)
class Control:
    """What decides at run time whether a node is reached."""

    decisions: tuple[Decision, ...] = ()
    turns: Team | None = None

    def under(self, *decisions: Decision) -> "Control":
        return replace(self, decisions=(*self.decisions, *decisions)) if decisions else self


def dissenter(team: Team, lanes: Lanes, *arguments: Ints) -> tuple[int, int] | None:
    """A rank that differs from its team's first, and that one; or None if all agree."""
    if team.is_solitary:
        return None
    signature = mix(lanes.values[ITERATION])
    for argument in arguments:
        signature = mix(signature ^ argument)
    if len(signature) == 1 and lanes.size == len(team.selected):
        return None
    sums = np.zeros(len(team.groups), np.int64)
    np.add.at(sums, lanes.spread(lanes.values[RANK_SLOT]), lanes.spread(signature))
    leaders = team.seating[2][team.selected]
    differing = np.flatnonzero(sums[team.selected] != sums[leaders])
    if not len(differing):
        return None
    return int(team.selected[differing[0]]), int(leaders[differing[0]])


class Collectives:
    def __init__(self, places: list[str]) -> None:
        self.places = places
        # The decisions on which the value in each slot rests.
        self.sources: dict[int, tuple[Decision, ...]] = {}
        self.relied_on: dict[Decision, str] = {}
        self.divided: set[nodes.Node] = set()

    def behind(self, *terms: Term | None) -> tuple[Decision, ...]:
        if not self.sources:
            return ()
        slots = (number for term in terms if term is not None for number in term.slots())
        return tuple(decision for number in slots for decision in self.sources.get(number, ()))

    def require(self, what: str, team: Team, lanes: Lanes, control: Control, *same: Ints) -> None:
        """Refuses a collective that some member would miss or call differently."""
        if team.is_solitary:
            return
        team.communicates = True
        if control.turns is not None:
            raise InputError(
                f"{what} is collective over team '{team.name}', and cannot be inside 'turns'",
                remedy="Make it by a team of size 1.",
            )
        if ranks := dissenter(team, lanes):
            raise InputError(
                f"{what} is collective over team '{team.name}', but ranks {ranks[1]} and "
                f"{ranks[0]} do not reach it in the same iterations, so it would deadlock",
                remedy="Make the loops and conditions around it the same for the whole team.",
            )
        if same and (ranks := dissenter(team, lanes, *same)):
            raise InputError(
                f"{what} is collective over team '{team.name}', but ranks {ranks[1]} and "
                f"{ranks[0]} give it different values",
                remedy="For a file to each rank, use 'by' with a team of size 1.",
            )
        for decision in control.decisions:
            if decision.team is not team:
                raise InputError(
                    f"{what} is collective over team '{team.name}', but team "
                    f"'{decision.team.name}' decides at {self.places[decision.site]} whether it "
                    "is reached, so it could deadlock"
                )
            self.relied_on.setdefault(decision, what)

    def may_share(
        self, node: nodes.Node, team: Team, lanes: Lanes, control: Control, *same: Ints
    ) -> None:
        """Notes a wait, publication or deadline that the team cannot handle as one."""
        led_by_others = any(
            decision.team is not team or decision in self.divided for decision in control.decisions
        )
        if team.is_solitary or control.turns or led_by_others or dissenter(team, lanes, *same):
            self.divided.add(node)
        elif not isinstance(node, nodes.For):
            for decision in control.decisions:
                self.relied_on.setdefault(decision, "a wait or publication")

    def settle(self, body: list[nodes.Node]) -> None:
        """Marks which nodes a team's first member decides for all."""
        for decision, what in self.relied_on.items():
            if decision in self.divided:
                raise InputError(
                    f"each rank decides this for itself, but {what} of team "
                    f"'{decision.team.name}' depends on it, so it could deadlock",
                    place=self.places[decision.site],
                    remedy="Make its index, count and conditions the same for the whole team.",
                )
        for node in body:
            if isinstance(node, nodes.For):
                node.together = node in self.relied_on
            elif isinstance(node, nodes.Await | nodes.Publish):
                node.together = node not in self.divided
            else:
                continue
            node.team.communicates |= node.together
