"""Wemul's staged format: who reads and writes each file, and the stage in which that happens."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from iotwin.generate.workflows.graphs import graph_workload, some_of
from iotwin.generate.workflows.wemul_text import content_lines
from iotwin.plan.graph.bulk import in_bulk
from iotwin.plan.graph.structure import topological_order, unknown_id
from iotwin.plan.scope import located
from iotwin.support.errors import InputError, did_you_mean
from iotwin.support.units import counted
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import (
    variable,
)
from iotwin.workload.graph import Datum, Edge, Task
from iotwin.workload.graph_tables import parse_count
from iotwin.workload.shorthand import (
    named,
)

# Wemul's defaults.
BLOCK_SIZE, SEGMENT_COUNT = 1_000_000, 10

_SECTIONS = ("READ", "WRITE", "NONSTRICT", "STAGES")
_HEADER = re.compile(r"^[^\S\n]*(?:read|write|stages)[\t :]*(?:#.*|//.*)?$", re.I | re.M)
_WRITE, _READ = 0, 1


@dataclass
class _Sections:
    """Tasks by data item, with the line that names each."""

    readers: dict[str, dict[str, int]] = field(default_factory=lambda: defaultdict(dict))
    writers: dict[str, dict[str, int]] = field(default_factory=lambda: defaultdict(dict))
    non_strict: dict[tuple[str, str], int] = field(default_factory=dict)
    stages: dict[str, tuple[int, int]] = field(default_factory=dict)
    # In order of first appearance.
    ranks: dict[str, int] = field(default_factory=dict)
    data: dict[str, int] = field(default_factory=dict)


def is_wemul_staged(text: str) -> bool:
    return _HEADER.search(text) is not None and ":" in text


@in_bulk()
def read_wemul_staged(
    text: str, source: str, block_size: int = BLOCK_SIZE, segment_count: int = SEGMENT_COUNT
) -> Builder:
    sections = _parse(text, source)
    _check_ids(sections, source)
    stages = _stages(sections)
    tasks = _steps(sections, stages)
    data = [Datum(name, 1, line=line) for name, line in sections.data.items()]
    block, segments = variable("block_size"), variable("segment_count")
    builder = graph_workload(
        tasks,
        data,
        lambda line: f"{source}:{line}",
        params=named({block: block_size, segments: segment_count})
        | {"transfer": block, "fsync": 1},
        api="mpiio",
        unit=block * segments,
        writers="whole",
    )
    notes = ["A task has a step for each stage and direction, and keeps its rank throughout."]
    if unstaged := [name for name in sections.data if name not in sections.stages]:
        notes.append(
            "Wemul never touches a file that STAGES leaves out. Here each follows its writers' "
            f"inputs: {some_of(unstaged)}."
        )
    what = f"{counted(len(sections.ranks), 'task')} and {counted(len(data), 'file')}"
    builder.description = f"A staged Wemul workflow with {what}."
    builder.notes, builder.ranks = notes, len(sections.ranks)
    return builder


def _parse(text: str, source: str) -> _Sections:
    sections, section = _Sections(), ""
    for number, line in content_lines(text):
        key, colon, rest = (part.strip() for part in line.partition(":"))
        names = [name for name in re.split(r"[,\s]+", rest) if name]
        with located(f"{source}:{number}"):
            if key.upper() in _SECTIONS and not rest:
                section = key.upper()
            elif not colon:
                raise InputError(
                    f"unknown section '{line[:60]}'", remedy=did_you_mean(line[:60], _SECTIONS)
                )
            elif not section:
                raise InputError("no section has begun", remedy="Begin with READ or WRITE.")
            elif not key or not names or ":" in rest:
                form = "number:data,data" if section == "STAGES" else "data:task,task"
                raise InputError(f"expected {form}")
            else:
                _enter(sections, section, key, names, number)
    return sections


def _enter(sections: _Sections, section: str, key: str, names: list[str], line: int) -> None:
    for name in names:
        if section == "STAGES":
            if name in sections.stages:
                raise InputError(f"'{name}' has a stage on line {sections.stages[name][1]} already")
            sections.stages[name] = parse_count(key, "a stage", least=0), line
        elif section == "NONSTRICT":
            sections.non_strict[key, name] = line
        else:
            (sections.readers if section == "READ" else sections.writers)[key][name] = line
            sections.ranks.setdefault(name, len(sections.ranks))
            sections.data.setdefault(key, line)


def _check_ids(sections: _Sections, source: str) -> None:
    for name, (_, line) in sections.stages.items():
        with located(f"{source}:{line}"):
            if name not in sections.data:
                raise unknown_id(name, "data item", sections.data)
    for (name, task), line in sections.non_strict.items():
        with located(f"{source}:{line}"):
            if name not in sections.data:
                raise unknown_id(name, "data item", sections.data)
            if task not in sections.readers[name]:
                raise unknown_id(task, f"reader of '{name}',", sections.readers[name])
    if not sections.stages:
        raise InputError("no file has a stage", place=source, remedy="Add a STAGES section.")
    # Otherwise a misspelt name would become an input of the workflow, which nobody waits for.
    for name, line in sections.data.items():
        if name not in sections.stages and not sections.writers[name]:
            with located(f"{source}:{line}"):
                raise unknown_id(name, "data item", sections.stages)


def _stages(sections: _Sections) -> dict[str, int]:
    """A file without a stage comes one stage after the strict inputs of its writers."""
    first = min(stage for stage, _ in sections.stages.values())
    names = list(sections.data)
    task_node = {task: len(names) + rank for task, rank in sections.ranks.items()}
    successors: list[list[int]] = [[] for _ in range(len(names) + len(task_node))]
    for node, name in enumerate(names):
        for task in sections.readers[name].keys() - sections.writers[name].keys():
            if (name, task) not in sections.non_strict:
                successors[node].append(task_node[task])
        for task in sections.writers[name] if name not in sections.stages else ():
            successors[task_node[task]].append(node)
    stage = [sections.stages.get(name, (first,))[0] for name in names] + [first] * len(task_node)
    for node in topological_order(successors):
        for later in successors[node]:
            stage[later] = max(stage[later], stage[node] + (node < len(names)))
    return dict(zip(names, stage, strict=False))


def _steps(sections: _Sections, stages: dict[str, int]) -> list[Task]:
    """In each stage all files are written and then read, so the steps can form no cycle."""
    edges: dict[tuple[int, int, str], list[Edge]] = defaultdict(list)
    for name, stage in stages.items():
        for task in sections.writers[name]:
            edges[stage, _WRITE, task].append(Edge(name))
        for task in sections.readers[name]:
            edges[stage, _READ, task].append(Edge(name, (name, task) not in sections.non_strict))
    steps: list[Task] = []
    latest: dict[str, str] = {}
    for stage, direction, task in sorted(edges, key=lambda key: (*key[:2], sections.ranks[key[2]])):
        own = edges[stage, direction, task]
        verb = "read" if direction == _READ else "write"
        steps.append(
            Task(
                id=f"{task}:{verb}{stage}",
                stage=f"{stage}:{verb}",
                reads=own if direction == _READ else (),
                writes=own if direction == _WRITE else (),
                after=[latest[task]] if task in latest else (),
                rank=sections.ranks[task],
                line=sections.data[own[0].data],
            )
        )
        latest[task] = steps[-1].id
    return steps
