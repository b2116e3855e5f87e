"""The mpiexec of MPICH, Intel MPI and MVAPICH. That of HPE's PALS takes the same words."""

from collections.abc import Sequence

from iotwin.running.launchers.interface import Dialect, Layout


class Hydra(Dialect):
    name = "hydra"

    def layout(self, layout: Layout, given: Sequence[str]) -> list[str]:
        hosts = ["-hosts", ",".join(layout.hosts)] * bool(layout.hosts)
        return ["-ppn", str(layout.per_node), *hosts]
