"""What a run ran on: nodes, memory, mounts and libraries, as the engine found them."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import BaseModel

from iotwin.running.file_systems import unescaped


class Node(BaseModel):
    host: str
    # The bytes that the node has, and those that the Workload's `hold_memory` took of them.
    memory: int
    held_memory: int = 0
    cores: int
    kernel: str


class Mount(BaseModel, frozen=True):
    point: str
    source: str
    type: str
    options: tuple[str, ...]


class Platform(BaseModel):
    nodes: list[Node]
    # Those that hold the run's files. One that differs between nodes is listed in each form.
    mounts: list[Mount]
    # Versions by name: mpi, compiler, and the optional back ends that the engine has.
    libraries: dict[str, str]

    @property
    def memory(self) -> int:
        return sum(node.memory for node in self.nodes)


def read_platform(
    records: Path, libraries: Mapping[str, str], held_memory: Sequence[int]
) -> Platform | None:
    """From the engine's `node.N` files, each a node and then its mounts. None if there are none."""
    nodes: list[Node] = []
    lines: dict[str, None] = {}
    while (path := records / f"node.{len(nodes)}").exists():
        node, *mounts = map(json.loads, path.read_text(errors="replace").split("\n")[:-1])
        nodes.append(Node(**node, held_memory=held_memory[len(nodes)] if held_memory else 0))
        lines.update(dict.fromkeys(mount["mount"] for mount in mounts))
    mounts = list(dict.fromkeys(map(_mount, lines)))
    return Platform(nodes=nodes, mounts=mounts, libraries=dict(libraries)) if nodes else None


def _mount(line: str) -> Mount:
    """From a line of /proc/self/mountinfo."""
    if not line:
        return Mount(point="", source="", type="unknown", options=())
    own, _, shared = line.partition(" - ")
    point, options = own.split(" ")[4:6]
    kind, source, more = shared.split(" ", 2)
    return Mount(
        point=unescaped(point),
        source=unescaped(source),
        type=kind,
        options=tuple(dict.fromkeys(map(unescaped, f"{options},{more}".split(",")))),
    )
