"""How many opens, definitions and `meta` steps a Plan makes in a phase."""

from dataclasses import replace

from iotwin.plan import program as nodes
from iotwin.plan.plan import Plan
from iotwin.plan.terms import constant
from iotwin.plan.walk import walk


def planned_metadata_calls(plan: Plan, phase: str) -> int | None:
    """Summed over ranks, as a run counts them. None if only a run can tell."""
    program = plan.program
    if plan.uncertain:
        return None

    # A walk adds up compute time, so each such call stands in as one nanosecond of it.
    def ticks(body: list[nodes.Node], current: int) -> list[nodes.Node]:
        kept: list[nodes.Node] = []
        for node in body:
            if isinstance(node, nodes.Block):
                inner = node.phase if isinstance(node, nodes.Phase) else current
                kept.append(replace(node, body=ticks(node.body, inner)))
            elif isinstance(node, nodes.Let):
                kept.append(node)
            elif (
                isinstance(node, nodes.Open | nodes.Meta | nodes.Define)
                and program.phases[current] == phase
            ):
                kept.append(nodes.Compute(node.site, constant(1)))
        return kept

    ledger = walk(replace(program, body=ticks(program.body, 0)), None, sharing=False)
    return int(ledger.tally.compute_by_rank.sum())
