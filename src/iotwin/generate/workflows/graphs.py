"""What every importer of a graph ends with: a checked graph, as the data of a Workload."""

from collections.abc import Mapping, Sequence
from typing import Any

from iotwin.generate import DEFAULT_RANKS
from iotwin.plan.graph.structure import link
from iotwin.support.units import counted
from iotwin.workload.graph import Datum, Task
from iotwin.workload.graph_tables import Place, format_data, format_tasks

# The fewest in which the edges that were cut carry data.
ITERATIONS_OF_A_CYCLE = 2


def graph_workload(
    tasks: Sequence[Task],
    data: Sequence[Datum],
    place: Place,
    *,
    params: Mapping[str, int | float | str] = {},
    options: Mapping[str, int | str] = {},
) -> dict[str, Any]:
    """`options` are keys of the graph, and `params` add to or replace the usual parameters."""
    usual = {"scale": 1, "iterations": 1, "transfer": "1MiB", "fsync": 0, "evict": 0}
    if link(tasks, data, place, place).is_cyclic:
        usual |= {"iterations": ITERATIONS_OF_A_CYCLE, "await_feedback": 0}
    tables = {"data": format_data(data), "tasks": format_tasks(tasks)}
    return {
        "iotwin": 1,
        "ranks": DEFAULT_RANKS,
        "params": dict(params) | {key: params.get(key, value) for key, value in usual.items()},
        "graph": {key: key for key in usual} | dict(options) | tables,
    }


def summary(what: str, tasks: Sequence[Task], data: Sequence[Datum]) -> str:
    return f"{what} with {counted(len(tasks), 'task')} and {counted(len(data), 'file')}."


def some_of(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" * (len(names) > most))
