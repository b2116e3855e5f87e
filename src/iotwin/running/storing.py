"""Running a Workload into a results directory."""

import secrets
from pathlib import Path

from polars.exceptions import PolarsError

from iotwin.plan.declarations import Binding
from iotwin.running.execution import Progress, RunSettings, ignore_progress
from iotwin.running.results.stored import Results, write_results
from iotwin.running.runs import run_workload
from iotwin.support.errors import InputError, IotwinError, RunError, os_errors_as
from iotwin.support.output import check_output_directory, output_directory
from iotwin.workload.model import Workload


def run_and_store(
    workload: Workload,
    binding: Binding,
    settings: RunSettings,
    output: Path | None,
    *,
    repeat: int = 1,
    force: bool = False,
    progress: Progress = ignore_progress,
) -> Results:
    """Raises if the run fails, after storing the finished phases, marked incomplete."""
    if output is not None:
        check_output_directory(output, force=force)
    workspace = workspace_for(output, settings)
    results, failure = run_workload(
        workload, binding, settings, workspace, repeat=repeat, progress=progress
    )
    if failure is None:
        if output is not None:
            store_results(results, output, force)
        return results
    if output is not None and not results.rows.is_empty():
        # Earlier results are replaced only by complete ones.
        if output.exists() and any(output.iterdir()):
            output = output.with_name(f"{output.name}.incomplete-{secrets.token_hex(2)}")
        try:
            store_results(results, output, force=False)
            kept = f"The phases that finished are in {output}, marked incomplete."
        except IotwinError:
            kept = ""
        failure.remedy = "\n  ".join(filter(None, (failure.remedy, kept)))
    raise failure


def store_results(results: Results, output: Path, force: bool) -> None:
    try:
        with output_directory(output, force=force) as draft:
            write_results(results, draft)
    except (OSError, PolarsError) as error:
        raise RunError(f"cannot be written: {error}", place=output) from None


def workspace_for(output: Path | None, settings: RunSettings) -> Path:
    """Where the ranks leave their records, which all nodes must reach."""
    if output is None:
        return settings.launcher.workspace()
    with os_errors_as(InputError, "cannot be written", output):
        output.resolve().parent.mkdir(parents=True, exist_ok=True)
    return output.resolve().parent
