"""The kinds of I/O that a Plan does, so that a variant keeps each or says that it does not."""

from collections import defaultdict
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from iotwin.plan import program as nodes
from iotwin.plan.ledger import Where
from iotwin.plan.plan import Plan
from iotwin.plan.terms import RANK_SLOT, Lanes, evaluate, ints
from iotwin.plan.walk import watch
from iotwin.transform import survey
from iotwin.workload.backends import LAYER_TITLES

SHARED, OWN, COLLECTIVE, SEEKS = "shared files", "files of one rank", "collective calls", "seeks"
_PLAIN = {nodes.Open: "opens", nodes.Sync: "syncs", nodes.Seek: SEEKS, nodes.Truncate: "truncates"}
# An interface's title, or none, and what is done.
Kind = tuple[str, str]


def kinds_of(plan: Plan) -> dict[Kind, NDArray[np.bool_]]:
    """Which ranks do each kind, in the measured run."""
    found: dict[Kind, NDArray[np.bool_]] = defaultdict(lambda: np.zeros(plan.ranks, bool))

    def note(node: nodes.FileNode, lanes: Lanes, where: Where) -> None:
        done, moves = {}, ints(1)
        if isinstance(node, nodes.Slab):
            moves = reduce(np.minimum, (evaluate(term, lanes) for term in node.factors), moves)
        elif isinstance(node, nodes.Transfer) and node.loops:
            # Its sizes vary within the call, so only the totals tell whether any is above zero.
            layer = plan.totals[node.family.api]
            moves = ints(bool(layer.bytes_written if node.writing else layer.bytes_read))
        elif isinstance(node, nodes.Transfer):
            runs = (np.minimum(evaluate(s, lanes), evaluate(n, lanes)) for s, n in node.sizes)
            moves = reduce(np.maximum, runs, ints(node.rest_in is not None))
            extras = {SEEKS: node.seeks, "syncs": node.syncs}
            done = {name: evaluate(n, lanes) * (moves > 0) for name, n in extras.items() if n}
        if isinstance(node, nodes.Transfer | nodes.Slab):
            done |= {
                "writes" if node.writing else "reads": moves,
                COLLECTIVE: moves * node.collective,
            }
        else:
            done[f"'{node.call}' calls" if isinstance(node, nodes.Meta) else _PLAIN[type(node)]] = (
                moves
            )
        ranks, title = lanes.spread(lanes.values[RANK_SLOT]), LAYER_TITLES[node.family.api]
        for what, amounts in done.items():
            found["" if isinstance(node, nodes.Meta) else title, what][
                ranks[lanes.spread(amounts > 0)]
            ] = True
        found["", "I/O in threads"][ranks] |= where.thread is not None

    watch(plan.program, plan.files, (nodes.Transfer, nodes.Slab, nodes.Meta, *_PLAIN), note)
    for space in survey.spaces(plan):
        is_own = np.equal(*space.holders())[space.index]
        found["", OWN][space.rank[is_own]] = found["", SHARED][space.rank[~is_own]] = True
    return {kind: ranks for kind, ranks in found.items() if ranks.any()}


def lost_kinds(before: Plan, after: Plan, *, by_interface: bool = True) -> list[Kind]:
    old, new = (
        {(title * by_interface, what) for title, what in kinds_of(plan)} for plan in (before, after)
    )
    return sorted(old - new)
