"""IBM's jsrun. Its -n counts resource sets, which have one rank unless it is told otherwise."""

from collections.abc import Sequence

from iotwin.running.launchers.interface import Dialect, Layout


class Jsrun(Dialect):
    name = "jsrun"
    node_options = ("-r", "--rs_per_host")

    def layout(self, layout: Layout, given: Sequence[str]) -> list[str]:
        if self.chooses_nodes(given):
            return []
        return ["-r", str(min(layout.per_node, layout.ranks))]
