"""Flux's `flux run`."""

from collections.abc import Sequence

from iotwin.running.launchers.interface import Dialect, Layout


class FluxRun(Dialect):
    name = "flux"
    node_options = ("-N", "--nodes")

    def layout(self, layout: Layout, given: Sequence[str]) -> list[str]:
        """It spreads ranks evenly over the nodes, and refuses --tasks-per-node beside -n."""
        if self.chooses_nodes(given):
            return []
        hosts = [f"--requires=host:{','.join(layout.hosts)}"] * bool(layout.hosts)
        return [f"--nodes={layout.nodes}", *hosts]

    def spelt_out(self, mpi: str) -> str:
        return "flux run"
