"""How many opens, definitions and `meta` steps a Plan makes in a phase."""

from iotwin.plan import program as nodes
from iotwin.plan.collectives import WEIGHT
from iotwin.plan.ledger import Where
from iotwin.plan.plan import Plan
from iotwin.plan.terms import Lanes, total
from iotwin.plan.walk import watch


def planned_metadata_calls(plan: Plan, phase: str) -> int | None:
    """Summed over ranks, as a run counts them. None if only a run can tell."""
    if plan.uncertain:
        return None
    calls = []

    def count(_: nodes.FileNode, lanes: Lanes, where: Where) -> None:
        if plan.program.phases[where.phase] == phase:
            calls.append(total(lanes.spread(lanes.values[WEIGHT])))

    watch(
        plan.program,
        plan.files,
        (nodes.Open, nodes.Meta, nodes.Truncate, nodes.Define, nodes.Extend),
        count,
    )
    return sum(calls)
