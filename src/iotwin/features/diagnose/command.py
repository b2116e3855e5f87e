"""`diagnose`, of one log or of many."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from iotwin.features.diagnose.activity import Activity
from iotwin.features.diagnose.fleet import TargetScore, score_targets
from iotwin.features.diagnose.job import Diagnosis, diagnose_activity, diagnose_recording
from iotwin.features.diagnose.pages.folder import folder_page
from iotwin.features.diagnose.pages.job import job_page
from iotwin.features.diagnose.pages.tables import TABLES, export_tables
from iotwin.page.blocks import Page
from iotwin.recording.reading import find_recordings, map_recordings, read_recording
from iotwin.support.errors import InputError
from iotwin.support.output import check_output
from iotwin.support.paths import distinct

if TYPE_CHECKING:
    from iotwin.features.diagnose.trials import TrialSettings

# As in running.execution, whose imports would slow the diagnosis of one log.
Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Diagnoses:
    # Those that lose most come first.
    jobs: Sequence[Diagnosis]
    targets: Sequence[TargetScore]
    # Each log that was left out, with the reason.
    unreadable: Sequence[tuple[Path, str]]


def _quiet(stage: str, done: int, expected: int) -> None:
    return


def diagnose(inputs: Sequence[str | Path], *, progress: Progress = _quiet) -> Diagnoses:
    """Diagnoses logs, and the logs below directories, on all cores."""
    paths = _find(inputs)
    jobs, unreadable = [], []
    for done, (path, outcome) in enumerate(map_recordings(diagnose_recording, paths), start=1):
        if isinstance(outcome, InputError):
            unreadable.append((path, outcome.cause))
        else:
            jobs.append(outcome)
        progress("Reading logs", done, len(paths))
    jobs.sort(key=lambda job: -job.seconds_lost)
    return Diagnoses(jobs, score_targets(jobs), unreadable)


def diagnose_page(
    inputs: Sequence[str | Path],
    *,
    traces: bool = False,
    trial: "TrialSettings | None" = None,
    progress: Progress = _quiet,
) -> Page:
    """One log gets its own page, with DXT in its heat map if `traces`, and its remedies measured
    if there is a `trial`. If it was named itself and cannot be read, that is an error."""
    paths = _find(inputs)
    if len(paths) > 1 and trial is not None:
        raise InputError(f"takes one log, but {len(paths):,} are given", place="--try")
    if len(paths) == 1:
        try:
            activity = Activity(read_recording(paths[0], single_calls=traces))
            job = diagnose_activity(activity)
        except InputError as error:
            if trial is not None or paths[0] in map(Path, inputs):
                raise
            return folder_page([], [], [(paths[0], error.cause)])
        if trial is None:
            return job_page(job, activity)
        from iotwin.features.diagnose.trials import try_remedies

        return job_page(job, activity, try_remedies(job, activity, trial, progress))
    found = diagnose(paths, progress=progress)
    return folder_page(found.jobs, found.targets, found.unreadable)


def check_table_outputs(exports: Sequence[Path], *, force: bool, inputs: Sequence[Path]) -> None:
    if exports:
        from iotwin.support.table_export import check_exports

        check_exports(exports)
        for path in exports:
            for table in TABLES:
                check_output(_table_path(path, table), force=force, inputs=inputs)


def write_tables(page: Page, exports: Sequence[Path], *, force: bool) -> list[Path]:
    """The jobs go into each file named, and the other tables into files beside it."""
    from iotwin.support.table_export import export_table

    written = []
    for table, frame in export_tables(page.data).items():
        paths = [_table_path(path, table) for path in distinct(exports)]
        export_table(frame, paths, force=force)
        written += paths
    return written


def _table_path(path: Path, table: str) -> Path:
    return path if table == "jobs" else path.with_suffix(f".{table}{path.suffix}")


def _find(inputs: Sequence[str | Path]) -> list[Path]:
    if not inputs:
        raise InputError("no log is given")
    for path in map(Path, inputs):
        if not path.exists():
            raise InputError("does not exist", place=path)
    return find_recordings(map(Path, inputs))
