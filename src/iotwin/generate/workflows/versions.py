"""Versions of a file that a recorded workflow writes again after it was read."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from iotwin.plan.graph.structure import topological_order

# In place of the task that made a version: the file under its plain name.
_ORIGINAL = -1


@dataclass
class RecordedTask:
    id: str
    stage: str
    seconds: float
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    parents: list[str] = field(default_factory=list)
    children: list[str] = field(default_factory=list)


def separate_versions(tasks: Sequence[RecordedTask]) -> dict[str, str]:
    """A task that writes what it or an ancestor read makes a version, which its descendants read.

    Renames the tasks' files, and gives the plain name of each version.
    """
    ordered = _parents_first(tasks)
    position = {task.id: number for number, task in enumerate(ordered)}
    first_read: dict[str, int] = {}
    rewritten: set[str] = set()
    for number, task in enumerate(ordered):
        for name in task.inputs:
            first_read.setdefault(name, number)
        rewritten.update(name for name in task.outputs if name in first_read)
    if not rewritten:
        return {}

    parents = [[position[name] for name in task.parents] for task in ordered]
    # By file, and by task that used it: the task that made the version which it leaves behind.
    left: dict[str, dict[int, int]] = defaultdict(dict)
    versions: dict[str, str] = {}
    for number, task in enumerate(ordered):
        for name in sorted(rewritten.intersection(task.inputs + task.outputs)):
            seen = _nearest(number, parents, left[name], first_read[name])
            if name in task.inputs:
                maker = left[name][number] = max(seen, default=_ORIGINAL)
                if maker != _ORIGINAL:
                    task.inputs = _renamed(task.inputs, name, ordered[maker])
            if name in task.outputs and (seen or number in left[name]):
                left[name][number] = number
                task.outputs = _renamed(task.outputs, name, task)
                versions[_version(name, task)] = name
    return versions


def _parents_first(tasks: Sequence[RecordedTask]) -> list[RecordedTask]:
    """Tasks on a cycle are left out; the graph is refused for it later."""
    numbers = {task.id: number for number, task in enumerate(tasks)}
    children: list[list[int]] = [[] for _ in tasks]
    for number, task in enumerate(tasks):
        for parent in task.parents:
            children[numbers[parent]].append(number)
    return [tasks[number] for number in topological_order(children)]


def _nearest(
    task: int, parents: Sequence[Sequence[int]], left: Mapping[int, int], earliest: int
) -> list[int]:
    """What the nearest ancestors that used the file left. None stands before `earliest`."""
    pending, visited = [task], set()
    for current in pending:
        for parent in () if current in left else parents[current]:
            if parent >= earliest and parent not in visited:
                visited.add(parent)
                pending.append(parent)
    return [left[ancestor] for ancestor in pending if ancestor in left]


def _version(name: str, maker: RecordedTask) -> str:
    return f"{name}@{maker.id}"


def _renamed(names: list[str], name: str, maker: RecordedTask) -> list[str]:
    return [_version(name, maker) if own == name else own for own in names]
