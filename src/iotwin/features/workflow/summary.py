"""All that the report of a workflow says."""

import polars as pl

from iotwin.features.workflow.replay import Replay
from iotwin.features.workflow.spans import median_repeat, spans_of, stage_figures, task_times
from iotwin.plan.declarations import Binding
from iotwin.plan.graph.bulk import in_bulk
from iotwin.plan.graph.expansion import graph_settings
from iotwin.plan.graph.structure import Structure, structure_of
from iotwin.running.results.stored import Results


class WorkflowSummary:
    """`stages` covers all repeats; the rest is of the one numbered `repeat`."""

    def __init__(self, results: Results, structure: Structure, every: pl.DataFrame) -> None:
        self.structure = structure
        self.stages = stage_figures(every)
        self.repeat = median_repeat(every)
        self.spans = every.filter(pl.col("repeat") == self.repeat)
        self.tasks = task_times(self.spans)
        self.seconds: float = self.spans.select(pl.max("end")).item()
        # Of non-strict reads.
        self.found, self.skipped = int(self.spans["hits"].sum()), int(self.spans["misses"].sum())
        binding = Binding(ranks=results.manifest.ranks, params=results.manifest.params)
        settings, _ = graph_settings(results.workload, binding)
        replay = Replay(
            self.spans,
            structure,
            whole_tasks=bool(results.workload.steps),
            await_feedback=settings.await_feedback,
        )
        self.path, self.path_seconds = replay.critical_path(), replay.seconds
        self.savings = replay.savings()


@in_bulk()
def summarise_workflow(results: Results) -> WorkflowSummary | None:
    """None unless the results are of a graph that ran to its end."""
    if results.workload.graph is None or not results.is_complete:
        return None
    structure = structure_of(results.workload)
    every = spans_of(results.rows, structure)
    return None if every.is_empty() else WorkflowSummary(results, structure, every)
