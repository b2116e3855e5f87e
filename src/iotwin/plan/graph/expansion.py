"""Turns a Workload's graph into one loop over tables, scheduled for the job's ranks."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, repeat

from iotwin.plan.declarations import Binding, parameters
from iotwin.plan.graph.accesses import NO_MARK, Accesses, Wait
from iotwin.plan.graph.accesses import Access as Transfer
from iotwin.plan.graph.bulk import in_bulk
from iotwin.plan.graph.schedule import Schedule, schedule
from iotwin.plan.graph.structure import Structure, structure_of
from iotwin.plan.scope import located, value_of
from iotwin.support.errors import InputError
from iotwin.support.units import INT64_MAX
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import (
    INDEX,
    OPTIONAL,
    RANK,
    Expression,
    Lookup,
    Value,
    all_of,
    compared,
    quantity,
    tree,
    variable,
)
from iotwin.workload.graph import Graph
from iotwin.workload.model import FileFamily, Workload
from iotwin.workload.shorthand import (
    FSYNC,
    let,
    loop,
    meta,
    named,
)
from iotwin.workload.steps import Access, Step
from iotwin.workload.templates import Reference, template

# A row's instance is the task's number, plus the number of tasks for each iteration before it.
WAIT, READ, COMPUTE, WRITE = "wait", "read", "compute", "write"
# For steps of a Workload's own that both read and write a file, or do neither.
OTHER_IO = "other"
# In families whose names begin so, the index, modulo the stride, is a data item's number.
DATA, INPUT = "data", "input"

_SCALE_STEPS = 10**9
# Allows for --time-scale and slow storage in the deadline of a wait.
_SLOWDOWN_ALLOWED = 10
_NANOSECOND = quantity("1ns")
_ITERATION, _TURN, _TASK, _EDGE, _ROW = map(variable, ("iteration", "j", "t", "k", "row"))
# The index of the first file of this iteration, and of the iteration that an edge comes from.
_BASE, _SOURCE = map(variable, ("base", "source"))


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
    builder = Builder(workload)
    builder.graph = None
    tables = _tables(builder, structure, plan, accesses, ranks)
    _declare_files(builder, graph, accesses, sizes, structure.index_stride, settings.iterations)
    task = _task(tables, settings, structure, min(deadline, INT64_MAX // 2))
    loops = named({_ITERATION: settings.iterations, _TURN: tables["share"][RANK]})
    builder.add(Step(by=builder.alone(), for_=loops, do=task))
    return builder.build().located(workload.source, _lines_of(workload))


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


def _declare_files(
    builder: Builder,
    graph: Graph,
    accesses: Accesses,
    sizes: list[int],
    count: int,
    iterations: int,
) -> None:
    name = builder.name_list("file", accesses.names or ["none"])
    tier = builder.name_list("tier", accesses.roots or [""])
    folder = template("iteration", INDEX // count, "/") if iterations > 1 else ""
    path, root = template(folder, name[INDEX % count]), template(tier[INDEX % count])
    builder.family(DATA, FileFamily(path=path, root=root, api=graph.api))
    inputs = FileFamily(path=template(name[INDEX]), root=template(tier[INDEX]), api=graph.api)
    length = builder.table("size", sizes or [0])[INDEX]
    builder.family(INPUT, inputs.but(origin="prepared", size=length))


def _tables(
    builder: Builder, structure: Structure, plan: Schedule, accesses: Accesses, ranks: int
) -> dict[str, Lookup]:
    """Rows are listed rank by rank, each rank's in the order in which it runs them."""
    numbers = sorted(plan.order, key=plan.rank_of.__getitem__)
    shares = [0] * min(ranks, max(plan.rank_of) + 1)
    for rank in plan.rank_of:
        shares[rank] += 1
    own = [accesses.tasks[number] for number in numbers]
    tasks: dict[str, list[int]] = {
        "number": numbers,
        "compute": [structure.tasks[number].nanoseconds for number in numbers],
        "mark": [task.end_mark for task in own],
    }
    tables = {"share": builder.table("share", chain(shares, repeat(0, ranks - len(shares))))}
    for kind in ("waits", "inputs", "reads", "writes"):
        columns = Wait._fields if kind == "waits" else Transfer._fields
        tasks[kind] = [len(getattr(task, kind)) for task in own]
        rows = [access for task in own for access in getattr(task, kind)] or [[0] * len(columns)]
        tables[kind] = builder.columns(
            kind, dict(zip(columns, zip(*rows, strict=True), strict=True))
        )
    return {"task": builder.columns("task", tasks)} | tables


def _task(
    tables: dict[str, Lookup], settings: GraphSettings, structure: Structure, deadline: int
) -> list[Step]:
    task, data, label = tables["task"].column, Reference(DATA), variable("label")

    def cell(kind: str, column: str) -> Value:
        return tables[kind].column(column)[_ROW]

    def each(kind: str, *body: Step) -> Step:
        return loop(_EDGE, task(kind)[_TASK], let({_ROW: task(kind).before(_TASK) + _EDGE}), *body)

    def timed(phase: str, step: Step, test: Value | None = None) -> Step:
        return step.but(if_=test, phase=phase, instance=label)

    def access(kind: str) -> Access:
        start = cell(kind, "start")
        return Access(bytes=cell(kind, "size"), start=start, transfer=settings.transfer)

    def publish(mark: Value) -> Step:
        return Step(if_=compared(mark, "!=", NO_MARK), publish=data[_BASE + mark])

    def source(kind: str) -> Step:
        return let({_SOURCE: _BASE - cell(kind, "lag") * structure.index_stride})

    has_source, mark = compared(_SOURCE, ">=", 0), cell("reads", "mark")
    awaited = data[_SOURCE + cell("waits", "mark")]
    wait = Step(if_=has_source, await_=awaited, wait=deadline * _NANOSECOND)
    read_input = Step(
        open=Reference(INPUT, cell("inputs", "file")), do=[Step(read=access("inputs"))]
    )
    read = Step(open=data[_SOURCE + cell("reads", "file")], do=[Step(read=access("reads"))])
    if_ready = Step(await_=data[_SOURCE + mark], wait=OPTIONAL, do=[read])
    written = data[_BASE + cell("writes", "file")]
    write = Step(open=written, do=[Step(write=access("writes")), *[FSYNC] * settings.fsync])
    writing = Step(do=[write, *[meta("evict", written)] * settings.evict])
    number = tables["share"].before(RANK) + _TURN
    return [
        let({_TASK: number, _BASE: _ITERATION * structure.index_stride}),
        let({label: _ITERATION * len(structure.tasks) + task("number")[_TASK]}),
        timed(WAIT, Step(do=[each("waits", source("waits"), wait)])),
        each("inputs", timed(READ, read_input)),
        each(
            "reads",
            source("reads"),
            timed(READ, read, all_of(compared(mark, "==", NO_MARK), has_source)),
            timed(READ, if_ready, all_of(compared(mark, "!=", NO_MARK), has_source)),
        ),
        timed(COMPUTE, Step(compute=task("compute")[_TASK] * _NANOSECOND)),
        each("writes", timed(WRITE, writing), publish(cell("writes", "mark"))),
        publish(task("mark")[_TASK]),
    ]
