"""The check that each thread uses only files that it has open, and opens none twice."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from iotwin.plan import program as nodes
from iotwin.plan.order import in_program_order, position_of
from iotwin.plan.program import Family, Node
from iotwin.plan.resolver import descendants
from iotwin.plan.sample import Sample, Visit
from iotwin.plan.terms import RANK_SLOT, Ints, Term, evaluate, ints, mix
from iotwin.support.errors import InputError


def calls_to_follow(body: list[Node]) -> set[Node]:
    """The calls on families for which the nesting of the steps does not settle the matter."""
    unsettled = set(_unsettled(body, {}))
    return {
        node
        for node in descendants(body)
        if isinstance(node, nodes.FileNode) and node.has_handle and node.family in unsettled
    }


def _unsettled(body: list[Node], held: dict[Family, Term]) -> Iterator[Family]:
    """Settled: one file at a time, always by the same index, and each block leaves it as it was."""
    for node in body:
        if isinstance(node, nodes.Spawn):
            yield from _unsettled(node.body, {f: held[f] for f in held.keys() & node.borrowed})
        elif isinstance(node, nodes.Block):
            yield from _unsettled(node.body, after := dict(held))
            yield from (family for family, _ in after.items() ^ held.items())
        elif isinstance(node, nodes.FileNode) and node.has_handle:
            if held.get(node.family) != (None if isinstance(node, nodes.Open) else node.index):
                yield node.family
            if isinstance(node, nodes.Open):
                held[node.family] = node.index
            elif isinstance(node, nodes.Close):
                held.pop(node.family, None)


def check_handles(body: list[Node], sample: Sample, places: list[str]) -> None:
    followed = calls_to_follow(body)
    unknown = {n.family for n in sample.incomplete if isinstance(n, nodes.Open | nodes.Close)}
    # The site of the spawn whose thread opens a call's file; inner spawns come later.
    openers = {
        node: spawn.site
        for spawn in descendants(body)
        if isinstance(spawn, nodes.Spawn)
        for node in descendants(spawn.body)
        if isinstance(node, nodes.FileNode) and node.family not in spawn.borrowed
    }
    by_family: dict[tuple[Family, int], list[Visit]] = defaultdict(list)
    for visit in sample.visits:
        if visit.node in followed and visit.node.family not in unknown:
            opener = openers.get(visit.node, -1)
            by_family[visit.node.family, opener] += [visit, *_second_iterations(visit, opener)]
    for (_, opener), visits in by_family.items():
        _check_family(visits, opener, places)


def _change(node: Node) -> int:
    return isinstance(node, nodes.Open) - isinstance(node, nodes.Close)


def _second_iterations(visit: Visit, opener: int) -> Iterator[Visit]:
    """A folded loop that leaves a file otherwise than it found it fails in its second iteration."""
    for loop in visit.folded if _change(visit.node) else ():
        lanes = visit.lanes.where(evaluate(loop.count, visit.lanes) > 1)
        if lanes.size and loop.site > opener:
            yield replace(visit, lanes=lanes.bind({loop.slot: ints(1)}))


def _thread(visit: Visit, opener: int) -> Ints:
    """Tells apart the ranks, and the threads that the loops around a spawn make."""
    thread = visit.lanes.values[RANK_SLOT]
    for loop in visit.loops:
        if loop.site < opener:
            thread = mix(mix(thread) ^ visit.lanes.values[loop.slot])
    return visit.lanes.spread(thread)


def _check_family(visits: list[Visit], opener: int, places: list[str]) -> None:
    order = in_program_order([position_of(v.node, v.loops, v.lanes) for v in visits])
    owner = np.repeat(np.arange(len(visits)), [v.lanes.size for v in visits])[order]
    rank = np.concatenate([v.lanes.spread(v.lanes.values[RANK_SLOT]) for v in visits])[order]
    index = np.concatenate([v.lanes.spread(evaluate(v.node.index, v.lanes)) for v in visits])[order]

    thread = np.concatenate([_thread(v, opener) for v in visits])[order]

    # The calls of one thread on one file, together and still in order.
    calls = np.lexsort((index, thread))
    is_first = np.append(True, (np.diff(thread[calls]) != 0) | (np.diff(index[calls]) != 0))
    change = ints(*(_change(v.node) for v in visits))[owner[calls]]
    opened = np.cumsum(change) - change
    opened -= opened[is_first][np.cumsum(is_first) - 1]
    wrong = calls[opened != (change != 1)]
    if not len(wrong):
        return
    first = wrong.min()
    node = visits[owner[first]].node
    file, place = f"{node.family.name}[{index[first]}]", places[node.site]
    if isinstance(node, nodes.Open):
        raise InputError(
            f"rank {rank[first]} opens {file}, which it has open already",
            place=place,
            remedy="Close it first; an 'open' with 'do' closes by itself.",
        )
    raise InputError(
        f"{file} is not open on rank {rank[first]} here",
        place=place,
        remedy="Open it first, on every rank that reaches this step.",
    )
