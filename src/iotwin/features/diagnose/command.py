"""`diagnose`, of one log or of many."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from iotwin.features.diagnose.activity import Activity
from iotwin.features.diagnose.folder.entries import enter, enter_recording
from iotwin.features.diagnose.folder.survey import Survey, View, survey
from iotwin.features.diagnose.job import diagnose_activity
from iotwin.features.diagnose.pages.folder import entry_json, folder_page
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


def _quiet(stage: str, done: int, expected: int) -> None:
    return


def diagnose(
    inputs: Sequence[str | Path], view: View | None = None, *, progress: Progress = _quiet
) -> Survey:
    """Diagnoses logs, and the logs below directories, on all cores."""
    return _survey(_find(inputs), view or View(), progress)


def _survey(paths: Sequence[Path], view: View, progress: Progress) -> Survey:
    entries, unreadable = [], []
    for done, (path, outcome) in enumerate(map_recordings(enter_recording, paths), start=1):
        if isinstance(outcome, InputError):
            unreadable.append((path, outcome.cause))
        else:
            entries.append(outcome)
        progress("Reading logs", done, len(paths))
    return survey(entries, unreadable, view)


def diagnose_page(
    inputs: Sequence[str | Path],
    view: View | None = None,
    *,
    traces: bool = False,
    trial: "TrialSettings | None" = None,
    progress: Progress = _quiet,
) -> Page:
    """Without a `view`, one log gets its own page, with DXT in its heat map if `traces`, and its
    remedies measured if there is a `trial`. If it was named itself and cannot be read, that is an
    error."""
    paths = _find(inputs)
    if len(paths) > 1 and trial is not None:
        raise InputError(f"takes one log, but {len(paths):,} are given", place="--try")
    if len(paths) > 1 or view is not None:
        return folder_page(_survey(paths, view or View(), progress))
    try:
        activity = Activity(read_recording(paths[0], single_calls=traces))
        job = diagnose_activity(activity)
    except InputError as error:
        if trial is not None or paths[0] in map(Path, inputs):
            raise
        return folder_page(survey([], [(paths[0], error.cause)], View()))
    if trial is None:
        page = job_page(job, activity)
    else:
        from iotwin.features.diagnose.trials import try_remedies

        page = job_page(job, activity, try_remedies(job, activity, trial, progress))
    page.data["jobs"][0] |= entry_json(enter(activity, job))
    return page


def check_table_outputs(exports: Sequence[Path], *, force: bool, inputs: Sequence[Path]) -> None:
    if exports:
        from iotwin.support.table_export import check_exports

        check_exports(exports)
        for path in exports:
            for table in TABLES:
                role = f"the table of {table}"
                check_output(_table_path(path, table), force=force, inputs=inputs, role=role)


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
