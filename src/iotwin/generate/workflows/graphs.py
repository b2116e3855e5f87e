"""What every importer of a graph ends with: a checked graph, in a Builder."""

from collections.abc import Mapping, Sequence
from typing import Any

from iotwin.generate import DEFAULT_RANKS
from iotwin.plan.graph.structure import link
from iotwin.support.units import counted
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import (
    Value,
    size,
)
from iotwin.workload.graph import Datum, Graph, Task
from iotwin.workload.graph_tables import Place, format_data, format_tasks

# The fewest in which the edges that were cut carry data.
ITERATIONS_OF_A_CYCLE = 2


def graph_workload(
    tasks: Sequence[Task],
    data: Sequence[Datum],
    place: Place,
    *,
    params: Mapping[str, Value] = {},
    **keys: Any,
) -> Builder:
    """`params` add to or replace the usual parameters, and `keys` are those of the graph."""
    usual = {"scale": 1, "iterations": 1, "transfer": size(2**20), "fsync": 0, "evict": 0}
    if link(tasks, data, place, place).is_cyclic:
        usual |= {"iterations": ITERATIONS_OF_A_CYCLE, "await_feedback": 0}
    builder = Builder()
    builder.ranks, builder.params = DEFAULT_RANKS, dict(params)
    keys |= {key: builder.param(key, params.get(key, value)) for key, value in usual.items()}
    builder.graph = Graph(data=format_data(data), tasks=format_tasks(tasks), **keys)
    return builder


def summary(what: str, tasks: Sequence[Task], data: Sequence[Datum]) -> str:
    return f"{what} with {counted(len(tasks), 'task')} and {counted(len(data), 'file')}."


def some_of(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" * (len(names) > most))
