"""When files come and go, for the most space that they take at one time.

All ranks are taken to pass through the program in step.
"""

from collections import defaultdict

import numpy as np

from iotwin.plan import program as nodes
from iotwin.plan.footprint import Groups
from iotwin.plan.resolver import descendants
from iotwin.plan.terms import Ints, Lanes, evaluate, ints, total
from iotwin.support.units import INT64_MAX

NEVER = INT64_MAX


class Lifetimes:
    def __init__(self, program: list[nodes.Node]) -> None:
        metas = (node for node in program if isinstance(node, nodes.Meta))
        self.unlinked = {node.family.space for node in metas if _is_unlink(node)}
        loops = [node for node in program if isinstance(node, nodes.For)] if self.unlinked else []
        self.widths = {
            loop: max(node.site for node in descendants([loop])) + 1 - loop.site for loop in loops
        }
        # For each file: its first open, its last open and its last unlink.
        self.moments: dict[int, Groups] = defaultdict(
            lambda: Groups(np.minimum, np.maximum, np.maximum)
        )

    def note(
        self, node: nodes.FileNode, index: Ints, lanes: Lanes, loops: tuple[nodes.For, ...]
    ) -> None:
        opens = isinstance(node, nodes.Open)
        if node.family.space in self.unlinked and (opens or _is_unlink(node)):
            now = self._moment(node, lanes, loops)
            columns = (now, now, ints(-1)) if opens else (ints(NEVER), ints(-1), now)
            self.moments[node.family.space].add(index, *columns)

    def _moment(self, node: nodes.Node, lanes: Lanes, loops: tuple[nodes.For, ...]) -> Ints:
        """Program order as one number: a loop's iterations share out the sites of its body."""
        place = np.array([node.site], np.float64)
        for loop in reversed(loops):
            passed = lanes.values[loop.slot] * float(self.widths[loop]) + (place - loop.site)
            place = loop.site + passed / evaluate(loop.count, lanes)
        # The bits of positive floats have their order.
        return place.view(np.int64)

    def of(self, space: int, indices: Ints) -> tuple[Ints, Ints]:
        """When each file is first opened, and when it is gone for good."""
        first, gone = np.zeros(len(indices), np.int64), np.full(len(indices), NEVER)
        if space in self.moments:
            index, first_open, last_open, last_unlink = self.moments[space].result()
            rows = np.searchsorted(indices, index)
            first[rows] = np.where(first_open == NEVER, 0, first_open)
            gone[rows] = np.where(last_unlink > last_open, last_unlink, NEVER)
        return first, gone


def peak(sizes: Ints, first: Ints, gone: Ints) -> int:
    """The largest sum of the sizes of files that exist together."""
    everything = total(sizes)
    if (gone == NEVER).all():
        return everything
    order = np.argsort(np.concatenate([first, gone]), kind="stable")
    return int(np.cumsum(np.concatenate([sizes, -sizes])[order]).max())


def _is_unlink(node: nodes.Node) -> bool:
    return isinstance(node, nodes.Meta) and node.call == "unlink"
