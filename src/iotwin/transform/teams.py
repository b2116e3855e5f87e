"""Changes which ranks open a file together, without changing what the steps compute."""

from collections.abc import Callable
from functools import cache

import numpy as np

from iotwin.plan.program import Partition, Team
from iotwin.plan.terms import Ints
from iotwin.support.yaml_text import KeyPath
from iotwin.transform.draft import ByIndex, Draft
from iotwin.workload import model
from iotwin.workload.builder import EVERYONE
from iotwin.workload.expressions import (
    MEMBER,
    MEMBERS,
    RANK,
    SEATS,
    TEAM,
    Expression,
    Value,
    rewritten,
)
from iotwin.workload.steps import Step
from iotwin.workload.visitor import Site, with_values


def team_named(draft: Draft, name: str) -> Team:
    return next(team for team in draft.plan.program.teams if team.name == name)


def seating(groups: Ints) -> tuple[Ints, Ints, Ints]:
    """For each rank: its position in its group, the group's size and its first rank."""
    return Partition(groups).seating


def declare_team(draft: Draft, stem: str, groups: Ints) -> str:
    """The name of a team that gives each rank this communicator's number."""
    if not groups.any():
        return EVERYONE
    if groups.min() >= 0 and len(np.unique(groups)) == len(groups):
        return draft.alone()
    return draft.team(stem, model.Team(group=draft.lookup(f"{stem}_of", groups)(RANK)))


def spell_out_seats(draft: Draft, played: Ints | None = None, rank: Value = RANK) -> None:
    """Writes `member`, `members` and `team` in terms of `rank`, as the teams now define them.

    With `played`, rank r takes the values of rank `played[r]`.
    """

    @cache
    def column(name: str, seat: Expression) -> ByIndex:
        team = team_named(draft, name)
        values = team.groups if seat == TEAM else team.seating[(MEMBER, MEMBERS).index(seat)]
        return draft.lookup(f"{name}_{seat}", values if played is None else values[played])

    def change(site: Site) -> Step:
        def spelt_out(node: Expression) -> Value | None:
            is_seat = node.kind == "name" and node.name in SEATS
            return column(site.team, node)(rank) if is_seat else None

        return with_values(site.step, lambda value: rewritten(value, spelt_out), deep=False)

    draft.rewrite_all(change)


def regroup(draft: Draft, choose: Callable[[Site], str | None]) -> None:
    """Has each step on a file made by the team chosen for it; other steps keep their team."""
    sites = draft.sites()
    chosen = {site.path: choose(site) or site.team for site in sites}
    if all(chosen[site.path] == site.team for site in sites):
        return
    spell_out_seats(draft)
    # The team that makes each step, and its body.
    teams: dict[KeyPath, str] = {}
    for site in sites:
        is_teamless = site.step.kind in ("let", "block", "compute", "barrier")
        outer = teams.get(site.path[:-2], EVERYONE)
        teams[site.path] = outer if is_teamless and not _needs_team(site) else chosen[site.path]

    def change(site: Site) -> Step:
        step, outer, own = site.step, teams.get(site.path[:-2], EVERYONE), teams[site.path]
        if not _needs_team(site):
            return step if own == outer else step.but(by=own)
        step = step if outer == site.team else step.but(by=site.team)
        return step if own == site.team else step.around(step.action().but(by=own))

    draft.rewrite_all(change)


def _needs_team(site: Site) -> bool:
    """Whether the step's modifiers depend on the team that it had."""
    return site.step.by is not None or site.step.turns or site.step.deadline is not None
