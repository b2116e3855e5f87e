"""Changes which ranks open a file together, without changing what the steps compute."""

from collections.abc import Callable

import numpy as np

from iotwin.plan.program import Team
from iotwin.plan.terms import Ints, constant
from iotwin.transform.algebra import Value, renaming
from iotwin.transform.draft import MODIFIERS, Draft, Site
from iotwin.transform.fields import Data, rewrite_fields
from iotwin.workload.steps import Step


def team_named(draft: Draft, name: str) -> Team:
    return next(team for team in draft.plan.program.teams if team.name == name)


def seating(groups: Ints) -> tuple[Ints, Ints, Ints]:
    """For each rank: its position in its group, the group's size and its first rank."""
    return Team("", constant(0), groups).seating


def declare_team(draft: Draft, stem: str, groups: Ints) -> str:
    """The name of a team that gives each rank this communicator's number."""
    if not groups.any():
        return "all"
    if groups.min() >= 0 and len(np.unique(groups)) == len(groups):
        return draft.declare("teams", "alone", {"size": 1})
    return draft.declare("teams", stem, {"group": draft.lookup(f"{stem}_of", groups)("rank")})


def spell_out_seats(draft: Draft, played: Ints | None = None, rank: Value = "rank") -> None:
    """Writes `member`, `members` and `team` in terms of `rank`, as the teams now define them.

    With `played`, rank r takes the values of rank `played[r]`.
    """
    rows = np.arange(draft.plan.ranks) if played is None else played
    sites = draft.sites()
    for name in {site.team for site in sites}:
        team = team_named(draft, name)
        columns = {"member": team.seating[0], "members": team.seating[1], "team": team.groups}
        tables = {key: draft.lookup(f"{name}_{key}", of[rows]) for key, of in columns.items()}

        def spell_out(value: Value, tables: dict[str, Callable[[Value], Value]] = tables) -> Value:
            return renaming({k: v(rank) for k, v in tables.items() if k in str(value)})(value)

        for site in (site for site in sites if site.team == name):
            rewrite_fields(site.step, Step, spell_out, skip=["do"])


def regroup(draft: Draft, choose: Callable[[Site], str | None]) -> None:
    """Has each step on a file made by the team chosen for it; other steps keep their team."""
    sites = draft.sites()
    wanted = {id(site.step): (site.team, choose(site) or site.team) for site in sites}
    if all(old == new for old, new in wanted.values()):
        return
    spell_out_seats(draft)

    def visit(steps: list[Data], current: str) -> None:
        for step in steps:
            old, new = wanted[id(step)]
            body = step.get("do", [])
            needs_old = bool(step.keys() & {"by", "turns", "deadline"})
            if needs_old and (current != old or "by" in step):
                step["by"] = old
            if needs_old and new != old:
                action = {key: step.pop(key) for key in list(step) if key not in MODIFIERS}
                step["do"] = [{"by": new, **action}]
            elif not needs_old and new != current and step.keys() != {"let"}:
                if new == old and step.keys() <= {*MODIFIERS, "do", "compute", "barrier"}:
                    new = current
                else:
                    step["by"] = new
            visit(body, new)

    for section in ("prepare", "steps"):
        visit(draft.data.get(section, []), "all")
