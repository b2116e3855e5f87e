"""Turns a Workload's graph into one loop over tables, scheduled for the job's ranks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from iotwin.plan.declarations import Binding, parameters
from iotwin.plan.graph.accesses import NO_MARK, Access, Accesses, Wait
from iotwin.plan.graph.bulk import in_bulk
from iotwin.plan.graph.schedule import Schedule, schedule
from iotwin.plan.graph.structure import Structure, structure_of
from iotwin.plan.scope import located, value_of
from iotwin.support.errors import InputError
from iotwin.support.units import INT64_MAX
from iotwin.workload.expressions import Expression, tree
from iotwin.workload.graph import Graph
from iotwin.workload.model import Workload
from iotwin.workload.tables import columns_text, table_text
from iotwin.workload.validation import make_workload

# A row's instance is the task's number, plus the number of tasks for each iteration before it.
WAIT, READ, COMPUTE, WRITE = "wait", "read", "compute", "write"
# For steps of a Workload's own that both read and write a file, or do neither.
OTHER_IO = "other"
# In families whose names begin so, the index, modulo the stride, is a data item's number.
DATA, INPUT = "data", "input"

_SCALE_STEPS = 10**9
# Allows for --time-scale and slow storage in the deadline of a wait.
_SLOWDOWN_ALLOWED = 10

Steps = list[dict[str, Any]]


@dataclass(frozen=True)
class GraphSettings:
    unit: int
    scale: int
    transfer: int
    iterations: int
    await_feedback: bool
    fsync: bool
    evict: bool
    wait: int


@in_bulk()
def expand_graph(workload: Workload, binding: Binding) -> Workload:
    """A Workload of steps only. One that has steps already is returned as it is."""
    graph = workload.graph
    if graph is None or workload.steps:
        return workload
    for key in ("teams", "files", "prepare", "tables", "names"):
        if getattr(workload, key):
            raise InputError(f"a graph takes no '{key}'", place=workload.place((key,)))
    settings, ranks = graph_settings(workload, binding)
    structure = structure_of(workload)
    sizes = [int(d.size * settings.unit * settings.scale // _SCALE_STEPS) for d in structure.data]
    with located(workload.place(("graph",))):
        if sum(sizes) * settings.iterations > INT64_MAX:
            raise InputError("the sizes do not fit in 64 bits")
        split = graph.writers == "split"
        plan = schedule(structure, ranks, _moved(structure, sizes, split))
        accesses = Accesses(
            structure, plan, sizes, split=split, await_feedback=settings.await_feedback
        )
    deadline = settings.wait + _SLOWDOWN_ALLOWED * plan.nanoseconds * settings.iterations
    count = structure.index_stride
    kept = workload.but(graph=None, steps=[]).to_dict()
    expanded = kept | {
        "teams": {"alone": {"size": 1}},
        "files": _files(graph, count, settings.iterations),
        "steps": _steps(settings, len(structure.tasks), count, min(deadline, INT64_MAX // 2)),
        "tables": _tables(structure, plan, accesses, ranks) | {"size": table_text(sizes or [0])},
        "names": {"file": accesses.names or ["none"], "tier": accesses.roots or [""]},
    }
    return make_workload(expanded, workload.source, _lines_of(workload))


def _lines_of(workload: Workload) -> dict[tuple[str | int, ...], int]:
    """Errors in what was generated point at the graph."""
    line = workload.place(("graph",)).rpartition(":")[2]
    keys = ("files", "steps", "tables", "names") if line.isdigit() else ()
    return {(key,): int(line) for key in keys}


def graph_settings(workload: Workload, binding: Binding) -> tuple[GraphSettings, int]:
    """The values of the graph's keys, and the number of ranks."""
    graph = workload.graph
    assert graph is not None
    scope, ranks = parameters(workload, binding)

    def number(key: str, least: int, factor: int = 1) -> int:
        with located(workload.place(("graph", key))):
            value = scope.fixed(
                Expression("*", (tree(factor), tree(getattr(graph, key)))),
                f"'{key}'",
                least=-INT64_MAX,
            )
            if value < least:
                raise InputError(f"'{key}' must be {'above 0' if least else '0 or 1'}")
            return value

    with located(workload.place(("graph", "wait"))):
        wait = scope.duration(graph.wait)
        if wait.op != "const" or wait.value < 0:
            raise InputError("'wait' must be one duration for all ranks")
    settings = GraphSettings(
        unit=number("unit", 1),
        scale=number("scale", 1, _SCALE_STEPS),
        transfer=number("transfer", 1),
        iterations=number("iterations", 1),
        await_feedback=bool(number("await_feedback", 0)),
        fsync=bool(number("fsync", 0)),
        evict=bool(number("evict", 0)),
        wait=value_of(wait),
    )
    return settings, ranks


def _moved(structure: Structure, sizes: Sequence[int], split: bool) -> list[int]:
    return [
        sum(sizes[datum] for datum, _ in reads)
        + sum(sizes[d] // (len(structure.writers[d]) if split else 1) for d, _ in writes)
        for reads, writes in zip(structure.reads, structure.writes, strict=True)
    ]


def _files(graph: Graph, count: int, iterations: int) -> dict[str, Any]:
    row = f"i % {count}"
    folder = f"iteration{{i // {count}}}/" if iterations > 1 else ""
    return {
        DATA: {"path": f"{folder}{{file[{row}]}}", "root": f"{{tier[{row}]}}", "api": graph.api},
        INPUT: {
            "path": "{file[i]}",
            "root": "{tier[i]}",
            "api": graph.api,
            "origin": "prepared",
            "size": "size[i]",
        },
    }


def _tables(structure: Structure, plan: Schedule, accesses: Accesses, ranks: int) -> dict[str, str]:
    """Rows are listed rank by rank, each rank's in the order in which it runs them."""
    numbers = sorted(plan.order, key=plan.rank_of.__getitem__)
    shares = [0] * min(ranks, max(plan.rank_of) + 1)
    for rank in plan.rank_of:
        shares[rank] += 1
    own = [accesses.tasks[number] for number in numbers]
    tasks: dict[str, list[int] | list[str]] = {
        "number": numbers,
        "compute": [structure.tasks[number].nanoseconds for number in numbers],
        "mark": [task.end_mark for task in own],
    }
    tables = {"share": f"{table_text(shares)}0*{ranks - len(shares)}\n"}
    for kind in ("waits", "inputs", "reads", "writes"):
        columns = Wait._fields if kind == "waits" else Access._fields
        tasks[kind] = [len(getattr(task, kind)) for task in own]
        rows = [access for task in own for access in getattr(task, kind)] or [[0] * len(columns)]
        tables[kind] = columns_text(dict(zip(columns, zip(*rows, strict=True), strict=True)))
    return {"task": columns_text(tasks)} | tables


def _steps(settings: GraphSettings, tasks: int, files: int, deadline: int) -> Steps:
    def each(kind: str, *body: dict[str, Any]) -> dict[str, Any]:
        row = {"let": {"row": f"before(task.{kind}, t) + k"}}
        return {"for": {"k": f"task.{kind}[t]"}, "do": [row, *body]}

    def phase(name: str) -> dict[str, Any]:
        return {"phase": name, "instance": "label"}

    def access(kind: str) -> dict[str, Any]:
        size, start = f"{kind}.size[row]", f"{kind}.start[row]"
        return {"bytes": size, "start": start, "transfer": settings.transfer}

    def publish(mark: str) -> dict[str, Any]:
        return {"if": f"{mark} != {NO_MARK}", "publish": f"{DATA}[base + {mark}]"}

    def source(kind: str) -> dict[str, Any]:
        return {"let": {"source": f"base - {kind}.lag[row] * {files}"}}

    wait = {"await": f"{DATA}[source + waits.mark[row]]", "wait": f"{deadline}ns"}
    waits = each("waits", source("waits"), {"if": "source >= 0"} | wait)
    read_input = {"open": f"{INPUT}[inputs.file[row]]", "do": [{"read": access("inputs")}]}
    read = {"open": f"{DATA}[source + reads.file[row]]", "do": [{"read": access("reads")}]}
    if_ready = {"await": f"{DATA}[source + reads.mark[row]]", "wait": "optional", "do": [read]}
    written = f"{DATA}[base + writes.file[row]]"
    write: Steps = [{"write": access("writes")}] + [{"sync": "storage"}] * settings.fsync
    evict: Steps = [{"meta": {"evict": written}}] * settings.evict
    task = [
        {"let": {"t": "before(share, rank) + j", "base": f"iteration * {files}"}},
        {"let": {"label": f"iteration * {tasks} + task.number[t]"}},
        phase(WAIT) | {"do": [waits]},
        each("inputs", phase(READ) | read_input),
        each(
            "reads",
            source("reads"),
            {"if": f"reads.mark[row] == {NO_MARK} and source >= 0"} | phase(READ) | read,
            {"if": f"reads.mark[row] != {NO_MARK} and source >= 0"} | phase(READ) | if_ready,
        ),
        phase(COMPUTE) | {"compute": "task.compute[t] * 1ns"},
        each(
            "writes",
            phase(WRITE) | {"do": [{"open": written, "do": write}, *evict]},
            publish("writes.mark[row]"),
        ),
        publish("task.mark[t]"),
    ]
    loops = {"iteration": settings.iterations, "j": "share[rank]"}
    return [{"by": "alone", "for": loops, "do": task}]
