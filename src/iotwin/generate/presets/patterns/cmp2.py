"""The preset cmp2: figure 4 of the Wemul paper, for any number of nodes."""

from typing import Annotated, Literal

from pydantic import Field

from iotwin.generate.presets.patterns.common import Positive, PositiveSize
from iotwin.generate.presets.preset import Factor, Parameters, Request, Seconds
from iotwin.generate.workflows.graphs import graph_workload
from iotwin.support.units import NANOSECONDS
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import (
    fraction,
    size,
    variable,
)
from iotwin.workload.graph import Datum, Edge, Task

TASKS_PER_NODE = 8
# Every analysis task writes to every node's micro snapshot, so edges grow with the square.
MAX_NODES = 1024
_KINDS = ("patch", "sim_patch", "feedback")


class Cmp2(Parameters):
    nodes: Annotated[Positive, Field(le=MAX_NODES)] = Field(1, description="Eight tasks to each")
    size: PositiveSize = Field(4 * 2**20, description="Of each file")
    iterations: Positive = Field(2, description="Of the cycle")
    await_feedback: bool = Field(True, description="Else the macro model runs ahead without it")
    compute: Seconds = Field(0.1, description="By each task")
    api: Literal["posix", "mpiio"] = Field("posix", description="posix or mpiio")
    transfer: PositiveSize = Field(2**20, description="The most that one call moves")
    scale: Factor = Field(1, description="Multiplies the size of every file")
    fsync: bool = Field(True, description="Sync each file to storage before closing it")
    evict: bool = Field(False, description="Drop each file from its writer's page cache")


def ranks(given: Cmp2) -> int:
    return given.nodes * TASKS_PER_NODE


def build(given: Cmp2, request: Request) -> Builder:
    nodes = range(given.nodes)
    data = [Datum(f"{kind}.{n}", 1, tier=kind) for n in nodes for kind in ("macro", "micro")]
    data += [
        Datum(f"{kind}.{n}.{half}", 1, tier=kind) for n in nodes for kind in _KINDS for half in "ab"
    ]
    params = {
        "size": size(given.size),
        "scale": fraction(given.scale),
        "iterations": given.iterations,
        "transfer": size(given.transfer),
        "await_feedback": int(given.await_feedback),
        "fsync": int(given.fsync),
        "evict": int(given.evict),
    }
    tasks = [task for node in nodes for task in _tasks_of(node, given)]
    unit = variable("size")
    return graph_workload(tasks, data, lambda _: "cmp2", params=params, unit=unit, api=given.api)


def _tasks_of(node: int, given: Cmp2) -> list[Task]:
    """Each node's macro model takes the feedback of its own node and of the one before."""
    sources = sorted({node, (node - 1) % given.nodes})
    feedback = [Edge(f"feedback.{n}.{half}", strict=False) for n in sources for half in "ab"]
    macro, micro = [Edge(f"macro.{node}")], [Edge(f"micro.{n}") for n in range(given.nodes)]
    patches = [Edge(f"patch.{node}.{half}") for half in "ab"]
    tasks = []
    for second, half in enumerate("ab"):
        patch, simulated, analysed = ([Edge(f"{kind}.{node}.{half}")] for kind in _KINDS)
        stages = {
            "macro_model": (feedback, macro),
            "patch_selection": (macro, patches),
            "micro_simulation": (patch, simulated),
            "micro_analysis": (simulated, analysed + micro),
        }
        for position, (stage, (reads, writes)) in enumerate(stages.items()):
            rank = node * TASKS_PER_NODE + 2 * position + second
            nanoseconds = round(given.compute * NANOSECONDS)
            tasks.append(Task(f"T{rank + 1}", stage, nanoseconds, reads, writes, rank=rank))
    return sorted(tasks, key=lambda task: task.rank or 0)
