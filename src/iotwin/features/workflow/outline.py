"""A graph reduced until it fits a picture, in layers from left to right."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from iotwin.plan.graph.structure import Need, Structure, topological_order

_MOST_WITH_DATA = 60
_MOST_TASKS = 150
_MOST_STAGES = 60


@dataclass(frozen=True)
class Vertex:
    label: str
    # None for a data item.
    stage: str | None
    critical: bool
    layer: int


@dataclass(frozen=True)
class Outline:
    """`layers` lists vertices from top to bottom; `edges` says of each whether it is strict."""

    shows: Literal["tasks and data", "tasks", "stages"]
    vertices: list[Vertex]
    layers: list[list[int]]
    edges: dict[tuple[int, int], bool]


def outline_of(structure: Structure, critical: Collection[int]) -> Outline | None:
    """`critical` holds task numbers. None if even the stages are too many to draw."""
    first = len(structure.tasks)
    depths = _depths(structure)
    stages = [task.stage or task.id for task in structure.tasks]
    if first + len(structure.data) <= _MOST_WITH_DATA:
        vertices = [
            Vertex(structure.label(n), stages[n] if n < first else None, n in critical, depth)
            for n, depth in enumerate(depths)
        ]
        edges = {(first + d, t): not n for t, own in enumerate(structure.reads) for d, n in own}
        edges |= {(t, first + d): not n for t, own in enumerate(structure.writes) for d, n in own}
        edges |= {(other, t): True for t, own in enumerate(structure.after) for other in own}
        return Outline("tasks and data", vertices, _layers(vertices, edges), edges)
    if first <= _MOST_TASKS:
        vertices = [Vertex("", stages[n], n in critical, depths[n]) for n in range(first)]
        edges = _edges_between(structure, list(range(first)))
        return Outline("tasks", vertices, _layers(vertices, edges), edges)

    counts = Counter(stages)
    if len(counts) > _MOST_STAGES:
        return None
    numbers = {stage: number for number, stage in enumerate(counts)}
    shallowest: dict[str, int] = {}
    for stage, depth in zip(stages, depths, strict=False):
        shallowest[stage] = min(depth, shallowest.get(stage, depth))
    on_path = {stages[task] for task in critical}
    vertices = [Vertex(f"{s} ×{n:,}", s, s in on_path, shallowest[s]) for s, n in counts.items()]
    edges = _edges_between(structure, [numbers[stage] for stage in stages])
    return Outline("stages", vertices, _layers(vertices, edges), edges)


def _depths(structure: Structure) -> list[int]:
    """Tasks get odd depths and data even ones; an input lies just before its first reader."""
    first, successors = len(structure.tasks), structure.successors()
    depths = [1] * first + [0] * len(structure.data)
    for node in topological_order(successors):
        for later in successors[node]:
            depths[later] = max(depths[later], depths[node] + 1 + (max(node, later) < first))
    for datum, writers in enumerate(structure.writers):
        if not writers and (readers := successors[first + datum]):
            depths[first + datum] = min(depths[task] for task in readers) - 1
    return depths


def _edges_between(structure: Structure, group_of: list[int]) -> dict[tuple[int, int], bool]:
    writers = [{(group_of[task], need) for task, need in own} for own in structure.writers]
    edges: dict[tuple[int, int], bool] = defaultdict(bool)
    for task, group in enumerate(group_of):
        for datum, need in structure.reads[task]:
            for source, offered in writers[datum]:
                edges[source, group] |= max(need, offered) is Need.STRICT
        for other in structure.after[task]:
            edges[group_of[other], group] = True
    return {pair: strict for pair, strict in edges.items() if pair[0] != pair[1]}


def _layers(vertices: list[Vertex], edges: Collection[tuple[int, int]]) -> list[list[int]]:
    """Each vertex lies near the mean height of its sources, which keeps crossings few."""
    sources = defaultdict(list)
    for source, target in edges:
        sources[target].append(source)
    heights: dict[int, float] = {}

    def wanted_height(vertex: int) -> float:
        return fmean([heights[s] for s in sources[vertex] if s in heights] or [0.5])

    layers = []
    for depth in sorted({vertex.layer for vertex in vertices}):
        members = (number for number, vertex in enumerate(vertices) if vertex.layer == depth)
        layers.append(layer := sorted(members, key=wanted_height))
        heights |= {vertex: (row + 0.5) / len(layer) for row, vertex in enumerate(layer)}
    return layers
