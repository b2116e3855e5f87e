"""Running a Workload into a results directory."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from iotwin.plan.declarations import Binding
from iotwin.running.execution import Progress, RunSettings, ignore_progress
from iotwin.running.results.stored import Results, write_results
from iotwin.running.runs import run_workload
from iotwin.support.errors import InputError, IotwinError, os_errors_as
from iotwin.support.output import (
    check_output_directory,
    is_taken,
    output_directory,
    room_beside,
    spare_name,
)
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
    workspace = make_room(output, settings, force)
    results, failure = run_workload(
        workload, binding, settings, workspace, repeat=repeat, progress=progress
    )
    if failure is None:
        if output is not None:
            store_results(results, output, force)
        return results
    if output is not None and not results.rows.is_empty():
        told = "The phases that finished are in {}, marked incomplete."
        keep_unfinished(partial(store_results, results, force=False), output, failure, told)
    raise failure


def keep_unfinished(
    store: Callable[[Path], None], output: Path, failure: IotwinError, told: str
) -> None:
    """Earlier results are replaced only by complete ones. The failure says where these went."""
    place = spare_name(output, "incomplete") if is_taken(output) else output
    try:
        store(place)
        kept = told.format(place)
    except IotwinError as error:
        kept = f"What had finished could not be stored. {error}"
    failure.remedy = "\n  ".join(filter(None, (failure.remedy, kept)))


def store_results(results: Results, output: Path, force: bool) -> None:
    with output_directory(output, force=force) as draft:
        write_results(results, draft)


def make_room(output: Path | None, settings: RunSettings, force: bool) -> Path:
    """Checks the output. Returns where the ranks leave their records, which all must reach."""
    if output is None:
        return settings.launcher.workspace()
    check_output_directory(output, force=force)
    place, files_stay = output.resolve(), settings.keep or settings.token is not None
    for storage in (*settings.directories.values(), *settings.homes.values()):
        if place in storage.resolve().parents or (files_stay and place == storage.resolve()):
            raise InputError(
                f"would hold the run's own files, since it works in {storage}",
                place=output,
                remedy=f"Give the results a directory of their own, such as {output / 'results'}.",
            )
    workspace = room_beside(output)
    with os_errors_as(InputError, "cannot be written", output):
        workspace.mkdir(parents=True, exist_ok=True)
    return workspace
