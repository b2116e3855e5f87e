"""Program order, for calls that a walk meets many iterations at a time."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from iotwin.plan.program import For, Node
from iotwin.plan.terms import Ints, Lanes, ints

# For each lane: the site and index of each loop around a node, and then the node's site.
Position = list[Ints]


def position_of(node: Node, loops: Sequence[For], lanes: Lanes) -> Position:
    keys = [key for loop in loops for key in (ints(loop.site), lanes.values[loop.slot])]
    return [lanes.spread(key) for key in (*keys, ints(node.site))]


def in_program_order(positions: Sequence[Position]) -> NDArray[np.intp]:
    """The numbers of all their lanes, counted through, from the earliest to the latest."""
    keys = [
        np.concatenate([p[level] if level < len(p) else np.zeros_like(p[0]) for p in positions])
        for level in range(max(map(len, positions)))
    ]
    return np.lexsort(keys[::-1])
