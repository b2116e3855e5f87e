"""What the report of a run adds for a workflow: where it waited, and what would shorten it."""

import shlex
from collections.abc import Callable, Sequence
from typing import Any

from iotwin.features.workflow.charts import graph_chart, timeline_chart
from iotwin.features.workflow.replay import PathStep
from iotwin.features.workflow.spans import PHASES
from iotwin.features.workflow.summary import WorkflowSummary, summarise_workflow
from iotwin.page.blocks import Block, Facts, Section, Table
from iotwin.page.words import with_error
from iotwin.plan.graph.expansion import COMPUTE, OTHER_IO, READ, WAIT, WRITE
from iotwin.running.results.stored import Results
from iotwin.support.units import counted, format_bytes, format_rate, format_seconds

_MOST_ROWS = 200
_TOP = 10


def workflow_report(results: Results) -> tuple[list[Section], dict[str, Any]]:
    """Sections, and keys for the JSON. Both are empty for a Workload without a graph."""
    if (summary := summarise_workflow(results)) is None:
        return [], {}
    repeats = len(results.manifest.repeats)
    sections = [
        Section("Workflow", [_facts(summary, repeats), *graph_chart(summary)]),
        Section("Tasks over time", [timeline_chart(summary)], in_terminal=False),
        Section("Critical path", _path(summary)),
        Section("Stages", _stages(summary, repeats)),
        Section("On a faster tier", _savings(summary)),
        Section("Longest waits", _waits(summary), in_terminal=False),
    ]
    return sections, {"workflow": _json(summary)}


def _facts(summary: WorkflowSummary, repeats: int) -> Facts:
    structure = summary.structure
    iterations = summary.tasks["iteration"].n_unique()
    size = f"{counted(len(structure.tasks), 'task')}, {counted(len(structure.data), 'data item')}"
    length = format_seconds(summary.seconds)
    if repeats > 1:
        length += f" in repeat {summary.repeat + 1}, the median of {repeats}, which is shown here"
    shares = {
        phase: sum(step.seconds.get(phase, 0) for step in summary.path)
        / (summary.path_seconds or 1)
        for phase in (READ, COMPUTE, WRITE, OTHER_IO)
    }
    parts = ", ".join(f"{share:.0%} {phase}" for phase, share in shares.items() if share)
    pairs = [
        ("Graph", size + (f", {iterations:,} iterations" if iterations > 1 else "")),
        ("Length", length),
        ("Critical path", f"{format_seconds(summary.path_seconds)}: {parts}"),
    ]
    if summary.found or summary.skipped:
        pairs.append(("Non-strict reads", f"{summary.found:,} found, {summary.skipped:,} absent"))
    return Facts(pairs)


def _task_name(summary: WorkflowSummary, task: int, iteration: int) -> str:
    name = summary.structure.tasks[task].id
    return f"{name} (iteration {iteration + 1})" if iteration else name


def _cause(summary: WorkflowSummary, step: PathStep) -> str:
    if step is summary.path[0]:
        return "the start"
    if step.waited_for is not None:
        return summary.structure.data[step.waited_for].id
    return "the task above" if step.follows else "a free rank"


def _capped(columns: Sequence[str], rows: list[list[str]], total: int, what: str) -> list[Block]:
    table = Table(columns, rows, terminal_rows=12)
    rest = f"The first {len(rows):,} of {total:,} {what}; --json has all."
    return [table] if len(rows) == total else [table, rest]


def _path(summary: WorkflowSummary) -> list[Block]:
    phases = [READ, COMPUTE, WRITE] + [OTHER_IO] * any(OTHER_IO in s.seconds for s in summary.path)
    rows = [
        [
            _task_name(summary, step.task, step.iteration),
            _cause(summary, step),
            *(format_seconds(step.seconds.get(phase)) for phase in phases),
        ]
        for step in summary.path[:_MOST_ROWS]
    ]
    columns = ("Task", "Waited for", *map(str.title, phases))
    return _capped(columns, rows, len(summary.path), "tasks")


def _stages(summary: WorkflowSummary, repeats: int) -> list[Block]:
    def figure(row: dict[str, Any], name: str, spell: Callable[[float | None], str]) -> str:
        return with_error(row[name], row[f"{name}_standard_error"], spell)

    rows = [
        [
            row["stage"],
            row["direction"],
            f"{row['tasks']:,}",
            format_bytes(row["bytes"]),
            figure(row, "bytes_per_second", format_rate),
            figure(row, "task_seconds", format_seconds),
            figure(row, "call_seconds", format_seconds),
        ]
        for row in summary.stages.head(_MOST_ROWS).iter_rows(named=True)
    ]
    if not rows:
        return ["No task moved data."]
    columns = ("Stage", "I/O", "Tasks", "Bytes", "Bandwidth", "Latency of a task", "Of a call")
    basis = f"Means ± standard errors over {repeats} repeats."
    return [
        *_capped(columns, rows, len(summary.stages), "rows"),
        basis if repeats > 1 else "One run; --repeat adds standard errors.",
    ]


def _savings(summary: WorkflowSummary) -> list[Block]:
    if not summary.savings:
        return ["No single data item would shorten the critical path."]
    data = summary.structure.data
    rows = [
        {
            "Data item": data[one.datum].id,
            "Its I/O, all ranks": format_seconds(one.io_seconds),
            "Saves at most": f"{format_seconds(one.seconds)} ({one.seconds / summary.seconds:.1%})",
            "To move it": f"--dir {shlex.quote(data[one.datum].root)}=PATH",
        }
        for one in summary.savings[:_TOP]
    ]
    return [
        Table.of(rows, 5),
        "Each saving is for that item alone, on storage that takes no time; they do not add up.",
    ]


def _waits(summary: WorkflowSummary) -> list[Block]:
    longest = summary.tasks.sort(f"{WAIT}_seconds", descending=True).head(_TOP)
    rows = [
        (
            _task_name(summary, row["task"], row["iteration"]),
            str(row["rank"]),
            *(format_seconds(row[f"{phase}_seconds"]) for phase in (WAIT, READ, COMPUTE, WRITE)),
        )
        for row in longest.iter_rows(named=True)
        if row[f"{WAIT}_seconds"] > 0
    ]
    columns = ("Task", "Rank", "Wait", "Read", "Compute", "Write")
    return [Table(columns, rows) if rows else "No task waited for another rank."]


def _json(summary: WorkflowSummary) -> dict[str, Any]:
    tasks, data = summary.structure.tasks, summary.structure.data
    path = [
        {
            "task": tasks[step.task].id,
            "iteration": step.iteration,
            "waited_for": None if step.waited_for is None else data[step.waited_for].id,
            **{f"{phase}_seconds": step.seconds.get(phase, 0) for phase in PHASES if phase != WAIT},
        }
        for step in summary.path
    ]
    return {
        "tasks": len(tasks),
        "data_items": len(data),
        "repeat": summary.repeat,
        "seconds": summary.seconds,
        "non_strict_reads": {"found": summary.found, "absent": summary.skipped},
        "critical_path": {"seconds": summary.path_seconds, "tasks": path},
        "stages": summary.stages.to_dicts(),
        "faster_tier": [
            {"data": data[s.datum].id, "io_seconds": s.io_seconds, "seconds_saved": s.seconds}
            for s in summary.savings
        ],
        "timeline": [row | {"task": tasks[row["task"]].id} for row in summary.tasks.to_dicts()],
    }
