"""Open MPI's mpiexec."""

import os
from collections.abc import Mapping, Sequence

from iotwin.running.launchers.interface import Dialect, Layout

# On one machine, looking for a network costs seconds.
ONE_MACHINE = ("--mca", "pml", "ob1", "--mca", "btl", "^tcp,openib,ofi,uct")


def _on(hosts: Mapping[str, int]) -> list[str]:
    return ["--host", ",".join(f"{host}:{slots}" for host, slots in hosts.items())] * bool(hosts)


class OpenMpi(Dialect):
    name = "open_mpi"

    def layout(self, layout: Layout, given: Sequence[str]) -> list[str]:
        hosts = dict.fromkeys(layout.hosts, layout.per_node)
        return ["--map-by", f"ppr:{layout.per_node}:node", *_on(hosts)]

    def defaults(self, *, is_local: bool, hosts: Mapping[str, int]) -> list[str]:
        """Built without a scheduler's support, it would put all ranks on the first node."""
        words = ["--oversubscribe"] + ["--allow-run-as-root"] * (os.geteuid() == 0)
        return [*words, *(ONE_MACHINE if is_local else _on(hosts))]
