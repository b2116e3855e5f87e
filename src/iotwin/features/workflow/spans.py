"""A run's rows in terms of its graph, and their sums by task and by stage."""

import polars as pl

from iotwin.plan.graph.expansion import COMPUTE, DATA, INPUT, OTHER_IO, READ, WAIT, WRITE
from iotwin.plan.graph.structure import Structure
from iotwin.running.results.bandwidth import DURATION, MOVED, bandwidths, standard_error

IO_PHASES = (READ, WRITE, OTHER_IO)
PHASES = (WAIT, READ, COMPUTE, WRITE, OTHER_IO)


def spans_of(rows: pl.DataFrame, structure: Structure) -> pl.DataFrame:
    """The tasks' rows, with `task`, `iteration`, `stage` and, where data moved, `datum`."""
    count = len(structure.tasks)
    stages = pl.Series([task.stage or task.id for task in structure.tasks], dtype=pl.String)
    is_data = pl.col("family").str.starts_with(DATA) | pl.col("family").str.starts_with(INPUT)
    datum = pl.col("file_index") % structure.index_stride
    spans = rows.filter(pl.col("phase").is_in(PHASES) & (pl.col("instance") >= 0)).with_columns(
        task=pl.col("instance") % count,
        iteration=pl.col("instance") // count,
        datum=pl.when(is_data & (datum < len(structure.data))).then(datum),
    )
    return spans.with_columns(stage=stages.gather(spans["task"])).sort("repeat", "rank", "start")


def median_repeat(spans: pl.DataFrame) -> int:
    """The repeat whose length is the median, which stands for all in timeline and path."""
    lengths = spans.group_by("repeat").agg(pl.col("end").max()).sort("end", "repeat")
    return int(lengths["repeat"][(len(lengths) - 1) // 2])


def task_times(spans: pl.DataFrame) -> pl.DataFrame:
    """Of one repeat, a row for each task and iteration. Times are means over a task's ranks."""
    ranks = pl.col("rank").n_unique()
    return (
        spans.group_by("iteration", "task")
        .agg(
            pl.col("rank", "start").min(),
            pl.col("end").max(),
            *(
                (DURATION.filter(pl.col("phase") == phase).sum() / ranks).alias(f"{phase}_seconds")
                for phase in PHASES
            ),
        )
        .sort("start", "task")
    )


def stage_figures(spans: pl.DataFrame) -> pl.DataFrame:
    """By stage and direction, in order of start: means over repeats, with standard errors.

    `task_seconds` is the time that one rank of one task spends in that direction, with opens.
    """
    keys = ["repeat", "stage", "phase"]
    moving = spans.filter(pl.col("phase").is_in(IO_PHASES)).filter(MOVED.sum().over(keys) > 0)
    busy = (DURATION - pl.col("compute_seconds")).sum()
    in_calls = (pl.col("read_seconds") + pl.col("write_seconds")).sum()
    latencies = moving.group_by(keys).agg(
        tasks=pl.col("task").n_unique(),
        task_seconds=busy / pl.struct("instance", "rank").n_unique(),
        call_seconds=in_calls / (pl.col("reads") + pl.col("writes")).sum(),
    )
    figures = ("bytes_per_second", "task_seconds", "call_seconds")
    return (
        bandwidths(moving, keys)
        .join(latencies, on=keys, maintain_order="left")
        .group_by("stage", "phase", maintain_order=True)
        .agg(
            pl.col("tasks").max(),
            pl.col("bytes").mean().round().cast(pl.Int64),
            pl.col(*figures).mean(),
            *(standard_error(pl.col(name)).alias(f"{name}_standard_error") for name in figures),
        )
        .rename({"phase": "direction"})
    )
