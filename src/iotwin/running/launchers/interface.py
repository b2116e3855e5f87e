"""What iotwin must know of a program that starts ranks. All take their number as `-n N`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Layout:
    ranks: int
    per_node: int
    # Those of the allocation's nodes that are to be used; none leaves that to the launcher.
    hosts: Sequence[str] = ()

    @property
    def nodes(self) -> int:
        return -(-self.ranks // self.per_node)


class Dialect(ABC):
    # The name of its program. An mpiexec is known by its MPI instead.
    name: str
    # With one of these the user has chosen the nodes, and the layout must not contradict that.
    node_options: tuple[str, ...] = ()

    @abstractmethod
    def layout(self, layout: Layout, given: Sequence[str]) -> list[str]:
        """The words to put behind those `given`."""

    def defaults(self, *, is_local: bool, hosts: Mapping[str, int]) -> list[str]:
        """Where the user names no launcher. `hosts` are slots that it may not find by itself."""
        return []

    def spelt_out(self, mpi: str) -> str:
        """The command that its bare name stands for in a study."""
        return self.name

    def chooses_nodes(self, given: Sequence[str]) -> bool:
        return any(word.startswith(self.node_options) for word in given)
