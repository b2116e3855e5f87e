"""A graph with its ids resolved, its cycles cut, and its tasks and data in order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from itertools import islice

from iotwin.support.errors import InputError, did_you_mean
from iotwin.workload.graph import Datum, Edge, Task
from iotwin.workload.graph_tables import Place, parse_data, parse_tasks
from iotwin.workload.model import Workload

MAX_TASKS = 2_000_000
MAX_EDGES = 20_000_000
_LONGEST_CYCLE_SHOWN = 40


class Need(IntEnum):
    """What an edge asks of a reader. Of a write and a read edge, the higher one holds."""

    STRICT = 0
    # Read if it is there.
    OPTIONAL = 1
    # Cut out of a cycle: read from the iteration before, if it is there.
    PREVIOUS = 2


Links = list[list[tuple[int, Need]]]


@dataclass(frozen=True)
class Structure:
    """Tasks and data are numbered by position. As nodes, the data follow the tasks."""

    tasks: list[Task]
    data: list[Datum]
    # By task.
    reads: Links
    writes: Links
    after: list[list[int]]

    @cached_property
    def writers(self) -> Links:
        """By data item. One without writers is an input of the workflow."""
        writers: Links = [[] for _ in self.data]
        for task, written in enumerate(self.writes):
            for datum, need in written:
                writers[datum].append((task, need))
        return writers

    @property
    def is_cyclic(self) -> bool:
        return any(need is Need.PREVIOUS for own in self.reads + self.writes for _, need in own)

    @cached_property
    def index_stride(self) -> int:
        """File indices to an iteration: room for the data and a mark for each write and task."""
        return len(self.data) + sum(map(len, self.writes)) + len(self.tasks)

    def successors(self, weakest: Need = Need.OPTIONAL) -> list[list[int]]:
        """By node, over the edges that are at least this strong."""
        first = len(self.tasks)
        following = [[first + d for d, need in own if need <= weakest] for own in self.writes]
        following += [[] for _ in self.data]
        for task, (read, earlier) in enumerate(zip(self.reads, self.after, strict=True)):
            for node in (*(first + d for d, need in read if need <= weakest), *earlier):
                following[node].append(task)
        return following

    def label(self, node: int) -> str:
        first = len(self.tasks)
        return self.tasks[node].id if node < first else self.data[node - first].id


def predecessor_counts(successors: Sequence[Sequence[int]]) -> list[int]:
    counts = [0] * len(successors)
    for following in successors:
        for node in following:
            counts[node] += 1
    return counts


def topological_order(successors: Sequence[Sequence[int]]) -> list[int]:
    """Nodes on or behind a cycle are left out."""
    missing = predecessor_counts(successors)
    order = [node for node, count in enumerate(missing) if count == 0]
    for node in order:
        for later in successors[node]:
            missing[later] -= 1
            if missing[later] == 0:
                order.append(later)
    return order


def structure_of(workload: Workload) -> Structure:
    graph = workload.graph
    assert graph is not None

    def place_in(table: str) -> Place:
        start = workload.place(("graph", table))
        source, _, line = start.rpartition(":")
        if source == workload.source and line.isdigit():
            return lambda row: f"{source}:{int(line) + row}"
        return lambda row: f"{start}, line {row}"

    data_place, task_place = place_in("data"), place_in("tasks")
    tasks = parse_tasks(graph.tasks, task_place)
    return link(tasks, parse_data(graph.data, data_place), task_place, data_place)


def link(
    tasks: Sequence[Task], data: Sequence[Datum], task_place: Place, data_place: Place
) -> Structure:
    """Refuses unknown and repeated ids, and a cycle of strict edges."""
    if not tasks:
        raise InputError("the graph has no task", place=task_place(1))
    data_numbers = _numbered(data, "data item", data_place)
    task_numbers = _numbered(tasks, "task", task_place)
    copies, count = [], 0
    for task in tasks:
        copies.append(range(count, count := count + task.ranks))
        if count > MAX_TASKS:
            raise InputError(f"more than {MAX_TASKS:,} tasks", place=task_place(task.line))

    structure = Structure([], list(data), [], [], [])
    edges = 0
    for task in tasks:
        try:
            reads, writes = _links(task.reads, data_numbers), _links(task.writes, data_numbers)
            earlier = [copies[_find(name, task_numbers, "task")] for name in task.after]
            edges += task.ranks * (len(reads) + len(writes) + sum(map(len, earlier)))
            if edges > MAX_EDGES:
                raise InputError(f"more than {MAX_EDGES:,} edges")
        except InputError as error:
            error.place = task_place(task.line)
            raise
        after = sorted({number for group in earlier for number in group})
        for copy in range(task.ranks):
            structure.tasks.append(task if task.ranks == 1 else _copy_of(task, copy))
            structure.reads.append(reads)
            structure.writes.append(writes)
            structure.after.append(after)
    _refuse_strict_cycle(structure, task_place)
    return _cut_cycles(structure)


def _copy_of(task: Task, copy: int) -> Task:
    rank = None if task.rank is None else task.rank + copy
    return replace(task, id=f"{task.id}.{copy}", stage=task.stage or task.id, ranks=1, rank=rank)


def _numbered(items: Sequence[Task | Datum], what: str, place: Place) -> dict[str, int]:
    numbers: dict[str, int] = {}
    for number, item in enumerate(items):
        if numbers.setdefault(item.id, number) != number:
            raise InputError(f"the {what} '{item.id}' is declared twice", place=place(item.line))
    return numbers


def unknown_id(name: str, what: str, known: Mapping[str, object]) -> InputError:
    # Comparing with every id of a large graph would take minutes.
    return InputError(
        f"unknown {what} '{name[:200]}'", remedy=did_you_mean(name[:200], islice(known, 2000))
    )


def _find(name: str, numbers: Mapping[str, int], what: str) -> int:
    if name not in numbers:
        raise unknown_id(name, what, numbers)
    return numbers[name]


def _links(edges: Sequence[Edge], numbers: Mapping[str, int]) -> list[tuple[int, Need]]:
    """An edge that is given twice counts once, and is strict if either is."""
    needs: dict[int, Need] = {}
    for name, strict in edges:
        datum = _find(name, numbers, "data item")
        needs[datum] = Need.STRICT if strict else needs.get(datum, Need.OPTIONAL)
    return list(needs.items())


def _refuse_strict_cycle(structure: Structure, place: Place) -> None:
    successors = structure.successors(Need.STRICT)
    ordered = topological_order(successors)
    if len(ordered) == len(successors):
        return
    stuck = set(range(len(successors))).difference(ordered)
    # Every stuck node has a stuck predecessor, so walking backwards must come round.
    earlier = {later: node for node in sorted(stuck, reverse=True) for later in successors[node]}
    visited: dict[int, int] = {}
    node = min(stuck)
    while node not in visited:
        visited[node] = len(visited)
        node = earlier[node]
    cycle = list(visited)[visited[node] :][::-1]
    start = cycle.index(min(cycle))
    names = [structure.label(node) for node in cycle[start:] + cycle[: start + 1]]
    if len(names) > _LONGEST_CYCLE_SHOWN:
        names[_LONGEST_CYCLE_SHOWN - 2 : -2] = ["..."]
    raise InputError(
        f"a cycle of strict edges would wait forever: {' -> '.join(names)}",
        place=place(structure.tasks[cycle[start]].line),
        remedy="Make one of its edges non-strict.",
    )


def _cut_cycles(structure: Structure) -> Structure:
    """Cuts every non-strict edge that lies on a cycle, so the order of lines decides nothing."""
    successors = structure.successors()
    if len(topological_order(successors)) == len(successors):
        return structure
    component = _components(successors)
    first = len(structure.tasks)

    def cut(links: Links) -> Links:
        return [
            [
                (d, Need.PREVIOUS if need and component[task] == component[first + d] else need)
                for d, need in own
            ]
            for task, own in enumerate(links)
        ]

    return replace(structure, reads=cut(structure.reads), writes=cut(structure.writes))


def _components(successors: list[list[int]]) -> list[int]:
    """Each node's strongly connected component."""
    # Only cyclic graphs pay for loading scipy.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    sources = [node for node, following in enumerate(successors) for _ in following]
    targets = [node for following in successors for node in following]
    matrix = coo_array(([1] * len(sources), (sources, targets)), shape=(len(successors),) * 2)
    labels: list[int] = connected_components(matrix, connection="strong")[1].tolist()
    return labels
