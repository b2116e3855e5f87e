"""Cray's aprun."""

from collections.abc import Sequence

from iotwin.running.launchers.interface import Dialect, Layout, names_any


class Aprun(Dialect):
    name = "aprun"

    def layout(self, layout: Layout, given: Sequence[str]) -> list[str]:
        if names_any(given, "-N", "--pes-per-node"):
            return []
        return ["-N", str(min(layout.per_node, layout.ranks))]
