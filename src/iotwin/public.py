"""The functions that `import iotwin` offers. docs/commands.md says what they promise."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from iotwin.features.compare import command as comparing
from iotwin.features.replicate import command as replicating
from iotwin.features.report.command import report_page
from iotwin.features.results.page import run_page
from iotwin.page.blocks import Page
from iotwin.page.json_text import json_text
from iotwin.page.plan import plan_page
from iotwin.page.report_kinds import ReportOptions
from iotwin.running.execution import RunSettings
from iotwin.running.results.stored import Results, read_results
from iotwin.running.storing import run_and_store
from iotwin.running.workloads import load_workload, plan_workload
from iotwin.support.output import check_output, write_output
from iotwin.support.overlaps import one_command
from iotwin.workload.file import write_workload

Location = str | Path
# What the matching command prints with --json.
Document = dict[str, Any]


@dataclass(frozen=True)
class Run:
    """`summary` is what `run --json` prints, and `rows` is rows.parquet."""

    summary: Document
    rows: pl.DataFrame


@one_command()
def replicate(
    inputs: Location | Sequence[Location], output: Location, *, force: bool = False
) -> Document:
    """Write the twin of one job's Darshan logs or HDF5 trace, and return what `show` says of it."""
    paths = _paths(inputs)
    check_output(Path(output), force=force, inputs=paths)
    replica = replicating.replicate(paths)
    write_workload(replica.workload, Path(output), force=force)
    return _document(plan_page(replica.plan))


def show(
    workload: Location, *, ranks: int | None = None, params: Mapping[str, object] | None = None
) -> Document:
    """Totals, phases and disk space of a Workload file or a preset."""
    return _document(plan_page(plan_workload(workload, ranks=ranks, params=params)))


@one_command()
def run(
    workload: Location,
    directory: Location,
    output: Location | None = None,
    *,
    ranks: int | None = None,
    params: Mapping[str, object] | None = None,
    time_scale: float = 1,
    repeat: int = 1,
    durable: bool = False,
    force: bool = False,
) -> Run:
    """Run a Workload file or a preset under `directory`, storing the results in `output`."""
    loaded, binding = load_workload(workload, ranks=ranks, params=params)
    settings = RunSettings({"": Path(directory)}, time_scale=time_scale, durable=durable)
    stored = None if output is None else Path(output)
    return _as_run(run_and_store(loaded, binding, settings, stored, repeat=repeat, force=force))


def read_run(results: Location) -> Run:
    """Open a results directory."""
    return _as_run(read_results(Path(results)))


def compare(a: Location, b: Location, *, tolerance: float = 0) -> Document:
    """The error of each quantity of `b` against `a`: logs, traces, Workloads or results."""
    return _document(comparing.compare_page(a, b, tolerance=tolerance)[1])


@one_command()
def analyse(
    inputs: Location | Sequence[Location], output: Location | None = None, *, force: bool = False
) -> Document:
    """What `iotwin report` says of results, traces, studies, pair tables or IOR output."""
    from iotwin.page.html import render_html

    paths = _paths(inputs)
    if output is not None:
        check_output(Path(output), force=force, inputs=paths, role="the page")
    page = report_page(paths, ReportOptions())
    if output is not None:
        write_output(Path(output), render_html(page), force=force)
    return _document(page)


def _paths(inputs: Location | Sequence[Location]) -> list[Path]:
    return [Path(inputs)] if isinstance(inputs, str | Path) else list(map(Path, inputs))


def _document(page: Page) -> Document:
    document: Document = json.loads(json_text(page.data))
    return document


def _as_run(results: Results) -> Run:
    return Run(_document(run_page(results)), results.rows)
