"""All that the report of a workflow says."""

from dataclasses import dataclass

import polars as pl

from iotwin.features.workflow.replay import PathStep, Replay, Saving
from iotwin.features.workflow.spans import median_repeat, spans_of, stage_figures, task_times
from iotwin.plan.declarations import Binding
from iotwin.plan.graph.bulk import in_bulk
from iotwin.plan.graph.expansion import graph_settings
from iotwin.plan.graph.structure import Structure, structure_of
from iotwin.running.results.stored import Results


@dataclass(frozen=True)
class WorkflowSummary:
    """`stages` covers all repeats; the rest is of the one numbered `repeat`."""

    structure: Structure
    stages: pl.DataFrame
    repeat: int
    spans: pl.DataFrame
    tasks: pl.DataFrame
    seconds: float
    path: list[PathStep]
    path_seconds: float
    savings: list[Saving]
    # Of non-strict reads.
    found: int
    skipped: int


@in_bulk()
def summarise_workflow(results: Results) -> WorkflowSummary | None:
    """None unless the results are of a graph that ran to its end."""
    if results.workload.graph is None or not results.is_complete:
        return None
    structure = structure_of(results.workload)
    every = spans_of(results.rows, structure)
    if every.is_empty():
        return None
    repeat = median_repeat(every)
    spans = every.filter(pl.col("repeat") == repeat)
    binding = Binding(ranks=results.manifest.ranks, params=results.manifest.params)
    settings, _ = graph_settings(results.workload, binding)
    replay = Replay(
        spans,
        structure,
        whole_tasks=bool(results.workload.steps),
        await_feedback=settings.await_feedback,
    )
    seconds, found, skipped = spans.select(pl.max("end"), pl.sum("hits", "misses")).row(0)
    return WorkflowSummary(
        structure=structure,
        stages=stage_figures(every),
        repeat=repeat,
        spans=spans,
        tasks=task_times(spans),
        seconds=seconds,
        path=replay.critical_path(),
        path_seconds=replay.seconds,
        savings=replay.savings(),
        found=found,
        skipped=skipped,
    )
