"""A workflow's graph and timeline as pictures."""

from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from iotwin.features.workflow.outline import Outline, outline_of
from iotwin.features.workflow.summary import WorkflowSummary
from iotwin.page.blocks import (
    BAD_COLOUR,
    GOOD_COLOUR,
    IDLE_COLOUR,
    PALETTE,
    READ_COLOUR,
    WRITE_COLOUR,
    Chart,
)
from iotwin.page.words import shortened
from iotwin.plan.graph.expansion import COMPUTE, OTHER_IO, READ, WAIT, WRITE

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLOURS = {
    WAIT: IDLE_COLOUR,
    READ: READ_COLOUR,
    COMPUTE: GOOD_COLOUR,
    WRITE: WRITE_COLOUR,
    OTHER_IO: PALETTE[4],
}
_STAGE_COLOURS = [colour for colour in PALETTE if colour != BAD_COLOUR] + ["#1f2937", "#e879a6"]
_MOST_LANES_NAMED = 70
_MOST_SPANS_AS_VECTORS = 3000
_MOST_ARROWS = 400
_LONGEST_LABEL = 26


def graph_chart(summary: WorkflowSummary) -> list[Chart]:
    outline = outline_of(summary.structure, {step.task for step in summary.path})
    if outline is None:
        return []
    caption = (
        f"The graph's {outline.shows}, flowing to the right. A red ring marks the critical path"
    )
    if not all(outline.edges.values()):
        caption += "; dashed edges are non-strict"
    height = min(max(1.2 + 0.4 * max(map(len, outline.layers)), 2.4), 4.6)
    return [Chart(f"{caption}.", lambda figure: _draw_graph(figure, outline), height)]


def _draw_graph(figure: "Figure", outline: Outline) -> None:
    axes = figure.add_subplot()
    axes.set_axis_off()
    axes.set(xlim=(-0.5, len(outline.layers) - 0.5), ylim=(1, 0))
    points = {
        vertex: (float(column), (row + 0.5) / len(layer))
        for column, layer in enumerate(outline.layers)
        for row, vertex in enumerate(layer)
    }
    _draw_edges(axes, outline, points)
    stages = dict.fromkeys(v.stage for v in outline.vertices if v.stage is not None)
    colours = dict(zip(stages, cycle(_STAGE_COLOURS)))
    for number, vertex in enumerate(outline.vertices):
        axes.scatter(
            *points[number],
            s=90 if vertex.stage is not None else 45,
            marker="o" if vertex.stage is not None else "s",
            color=IDLE_COLOUR if vertex.stage is None else colours[vertex.stage],
            edgecolors=BAD_COLOUR if vertex.critical else "white",
            linewidths=2 if vertex.critical else 0.5,
            zorder=3,
        )
        if vertex.label:
            label = shortened(vertex.label, max(8, 150 // len(outline.layers)))
            axes.annotate(
                label, points[number], (0, 7), textcoords="offset points", ha="center", size=7
            )
    if outline.shows != "stages" and len(stages) <= len(_STAGE_COLOURS):
        handles = [axes.scatter([], [], color=colour) for colour in colours.values()]
        labels = [shortened(str(stage), _LONGEST_LABEL) for stage in stages]
        figure.legend(handles, labels, loc="outside lower center", ncols=5, frameon=False)


def _draw_edges(axes: "Axes", outline: Outline, points: dict[int, tuple[float, float]]) -> None:
    from matplotlib.collections import LineCollection
    from matplotlib.patches import FancyArrowPatch

    if len(outline.edges) > _MOST_ARROWS:
        lines = [[points[source], points[target]] for source, target in outline.edges]
        styles = ["-" if strict else "--" for strict in outline.edges.values()]
        axes.add_collection(LineCollection(lines, colors=IDLE_COLOUR, lw=0.4, linestyles=styles))
        return
    for (source, target), strict in outline.edges.items():
        bend = 0.06 if points[target][0] <= points[source][0] else 0
        arrow = FancyArrowPatch(
            points[source],
            points[target],
            arrowstyle="-|>",
            connectionstyle=f"arc3,rad={bend}",
            mutation_scale=7,
            shrinkA=5,
            shrinkB=6,
            color="#8b93a1",
            linewidth=0.6,
            linestyle="-" if strict else (0, (6, 5)),
        )
        axes.add_patch(arrow)


def timeline_chart(summary: WorkflowSummary) -> Chart:
    by_task = len(summary.structure.tasks) <= _MOST_LANES_NAMED
    lane = "task" if by_task else "rank"
    working = summary.spans.filter(pl.col("phase") != WAIT)
    lanes = working.sort("start" if by_task else "rank")[lane].unique(maintain_order=True).to_list()
    caption = f"What each {lane} did. The red line joins the tasks of the critical path."
    height = 1.1 + 0.15 * min(max(len(lanes), 8), _MOST_LANES_NAMED)
    return Chart(caption, lambda figure: _draw_timeline(figure, summary, lane, lanes), height)


def _draw_timeline(figure: "Figure", summary: WorkflowSummary, lane: str, lanes: list[int]) -> None:
    from matplotlib.collections import PolyCollection

    factor, unit = (1e3, "ms") if summary.seconds < 2 else (1, "s")
    spans = summary.spans.filter(pl.col(lane).is_in(lanes)).with_columns(
        pl.col("start", "end") * factor,
        row=pl.col(lane).replace_strict(lanes, list(range(len(lanes))), default=0),
    )
    crowded = len(spans) > _MOST_SPANS_AS_VECTORS
    axes = figure.add_subplot()
    for phase, colour in _COLOURS.items():
        start, end, row = spans.filter(phase=phase).select("start", "end", "row").to_numpy().T
        if len(row):
            xs, ys = [start, end, end, start], [row - 0.4, row - 0.4, row + 0.4, row + 0.4]
            boxes = list(np.array([xs, ys]).transpose(2, 1, 0))
            axes.add_collection(
                PolyCollection(boxes, facecolors=colour, lw=0, label=phase, rasterized=crowded)
            )
    _draw_path(axes, summary, spans, crowded)
    axes.set(xlim=(0, summary.seconds * factor * 1.01), ylim=(len(lanes) - 0.4, -0.6))
    axes.set_xlabel(f"Time ({unit})")
    axes.grid(visible=False, axis="y")
    if lane == "task":
        names = [shortened(summary.structure.tasks[task].id, _LONGEST_LABEL) for task in lanes]
        axes.set_yticks(range(len(lanes)), names, size=7)
    else:
        rows = range(0, len(lanes), max(1, len(lanes) // 16))
        axes.set_yticks(rows, [f"rank {lanes[row]}" for row in rows], size=7)
    figure.legend(loc="outside upper center", ncols=6, frameon=False)


def _draw_path(axes: "Axes", summary: WorkflowSummary, spans: pl.DataFrame, crowded: bool) -> None:
    extents = (
        spans.filter(pl.col("phase") != WAIT)
        .group_by("iteration", "task")
        .agg(pl.min("start"), pl.max("end"), pl.min("row"))
    )
    found = {(iteration, task): rest for iteration, task, *rest in extents.iter_rows()}
    stops = [found[step.iteration, step.task] for step in summary.path]
    xs, ys = [], []
    next_starts = [start for start, _, _ in stops[1:]] + [float("inf")]
    for (start, end, row), next_start in zip(stops, next_starts, strict=False):
        xs += [start, min(end, next_start)]
        ys += [row, row]
    axes.plot(xs, ys, color=BAD_COLOUR, lw=0.9, label="critical path", rasterized=crowded)
