"""`demo`: the main job, end to end, on the log of examples/simulation.c."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path

from iotwin.features.compare.offer import beside_original, fidelity_page
from iotwin.features.replicate.offer import replicate
from iotwin.features.results.offer import run_page
from iotwin.page.blocks import Page
from iotwin.page.html import render_html
from iotwin.plan.declarations import Binding
from iotwin.running.execution import Progress, RunSettings, ignore_progress
from iotwin.running.installed import DEMO_LOG
from iotwin.running.storing import run_and_store
from iotwin.support.errors import InputError
from iotwin.support.output import is_taken, write_output
from iotwin.workload.file import read_workload, write_workload


@dataclass(frozen=True)
class Demo:
    log: Path
    twin: Path
    results: Path
    report: Path
    matches: bool
    comparison: Page


def demo(
    output: Path | None = None, storage: Path | None = None, progress: Progress = ignore_progress
) -> Demo:
    """Everything is left in `output`, by default a new directory in the current one."""
    folder = _new_directory(output)
    log, twin = folder / "simulation.darshan", folder / "twin.yaml"
    results, report = folder / "results", folder / "report.html"
    write_output(log, DEMO_LOG.read_bytes(), force=False)

    progress("Fitting a twin to the Darshan log", 0, 0)
    write_workload(replicate([log]).workload, twin)
    settings = RunSettings({"": storage or folder})
    run = run_and_store(read_workload(twin), Binding(), settings, results, progress=progress)

    progress("Comparing it with the original", 0, 0)
    page = beside_original(run_page(run), log, run)
    write_output(report, render_html(page), force=False)
    return Demo(log, twin, results, report, *fidelity_page(log, results))


def _new_directory(asked: Path | None) -> Path:
    numbered = (Path("iotwin-demo" + f"-{number}" * (number > 1)) for number in count(1))
    while True:
        folder = asked or next(numbered)
        try:
            folder.mkdir(parents=True)
            return folder
        except FileExistsError:
            if asked and asked.is_dir() and not is_taken(asked):
                return asked
            if asked:
                raise InputError(
                    "already exists", place=asked, remedy="Name a new directory."
                ) from None
        except OSError as error:
            raise InputError(
                f"cannot be made: {error.strerror}",
                place=folder,
                remedy="Give -o a new directory in a place that you can write to.",
            ) from None
