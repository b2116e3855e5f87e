"""Slurm's srun."""

import os
from collections.abc import Sequence

from iotwin.running.launchers.interface import Dialect, Layout


class Srun(Dialect):
    name = "srun"
    node_options = ("-N", "--nodes", "-w", "--nodelist")

    def layout(self, layout: Layout, given: Sequence[str]) -> list[str]:
        words = [f"--ntasks-per-node={layout.per_node}"]
        if self.chooses_nodes(given):
            return words
        # To srun the count is only a ceiling: it would spread over the whole allocation.
        words.append(f"--nodes={layout.nodes}")
        return words + [f"--nodelist={','.join(layout.hosts)}"] * bool(layout.hosts)

    def spelt_out(self, mpi: str) -> str:
        needs_pmi = mpi.startswith("MPICH") and "SLURM_MPI_TYPE" not in os.environ
        return "srun --mpi=pmi2" if needs_pmi else "srun"
