"""Cray's aprun."""

from collections.abc import Sequence

from iotwin.running.launchers.interface import Dialect, Layout


class Aprun(Dialect):
    name = "aprun"
    node_options = ("-N", "--pes-per-node")

    def layout(self, layout: Layout, given: Sequence[str]) -> list[str]:
        if self.chooses_nodes(given):
            return []
        return ["-N", str(min(layout.per_node, layout.ranks))]
