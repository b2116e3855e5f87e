"""IBM's jsrun. Its -n counts resource sets, which have one rank unless it is told otherwise."""

from collections.abc import Sequence

from iotwin.running.launchers.interface import Dialect, Layout, names_any


class Jsrun(Dialect):
    name = "jsrun"

    def layout(self, layout: Layout, given: Sequence[str]) -> list[str]:
        if names_any(given, "-r", "--rs_per_host"):
            return []
        return ["-r", str(min(layout.per_node, layout.ranks))]
