from pathlib import Path
from typing import Annotated

import typer

from iotwin.cli import options
from iotwin.cli.printing import check_page_output, present, progress_bar, say
from iotwin.support.errors import InputError
from iotwin.support.units import parse_size


def command(
    inputs: Annotated[list[Path], typer.Argument(metavar="LOG|DIR...")],
    output: options.PageOutput = None,
    export: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Also write the tables, as .csv or .parquet."),
    ] = None,
    user: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Keep this user's jobs: a name, number or pattern."),
    ] = None,
    program: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Keep this program's jobs, such as 'wrf*'."),
    ] = None,
    file_system: Annotated[
        list[str] | None,
        typer.Option(metavar="MOUNT", help="Keep the I/O on this mount point, or of this type."),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="Keep jobs that started then or later: 2026-03-14."),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="DATE", help="Keep jobs that started then or earlier.")
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY[,KEY]",
            help="Group by user, program, file-system, date, day, week, month or year.",
        ),
    ] = None,
    ranks_per_node: Annotated[
        int | None, typer.Option(min=1, help="Counts the nodes of jobs whose logs do not say.")
    ] = None,
    try_: Annotated[
        bool, typer.Option("--try", help="Measure each remedy on the job's twin, under --dir.")
    ] = False,
    directory: Annotated[
        Path | None, options.storage_option("--try: the storage to run on.")
    ] = None,
    ranks: Annotated[
        int | None,
        typer.Option("-n", "--ranks", min=1, help="--try: the twin's ranks.  [default: what fits]"),
    ] = None,
    max_bytes: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="--try: the most that a run moves.  [default: 256MiB]"),
    ] = None,
    repeat: Annotated[
        int | None, typer.Option(min=3, help="--try: runs of each variant.  [default: 5]")
    ] = None,
    launcher: options.LauncherCommand = None,
    seed: options.Seed = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Find where a job's I/O time went, and what to do; or rank a folder of jobs."""
    from iotwin.features.diagnose.command import check_table_outputs, diagnose_page, write_tables
    from iotwin.features.diagnose.folder.groups import Grouping
    from iotwin.features.diagnose.folder.selection import Selection
    from iotwin.features.diagnose.folder.survey import View

    selection = Selection(user or (), program or (), file_system or (), since, until)
    view = View(selection, Grouping.parse(by or ()), ranks_per_node)
    if try_ and view != View():
        raise InputError("takes one log, without filters, --by or --ranks-per-node", place="--try")
    of_trial = {"--dir": directory, "--ranks": ranks, "--max-bytes": max_bytes, "--repeat": repeat}
    for flag, value in (of_trial | {"--launcher": launcher, "--seed": seed}).items():
        if value is not None and not try_:
            raise InputError("goes with --try", place=flag)
    trial = None
    if try_:
        from iotwin.features.diagnose.trials import TrialSettings

        if directory is None:
            raise InputError("needs --dir, the storage to run on", place="--try")
        most = options.parsed_if_given(parse_size, max_bytes, "--max-bytes")
        given = {"max_bytes": most, "repeat": repeat, "seed": seed}
        chosen = {name: value for name, value in given.items() if value is not None}
        trial = TrialSettings(directory, ranks, launcher=launcher, **chosen)
    check_page_output(output, force=force, inputs=inputs)
    check_table_outputs(export or (), force=force, inputs=inputs)
    with progress_bar(in_bytes=False) as progress:
        page = diagnose_page(
            inputs,
            None if view == View() else view,
            traces=output is not None,
            trial=trial,
            progress=progress,
        )
    try:
        present(page, as_json=as_json, output=output, force=force)
    finally:
        # Neither a page in the way nor a closed pipe may cost the tables.
        if export:
            say(f"Tables: {', '.join(map(str, write_tables(page, export, force=force)))}")
    if not page.data["jobs"]:
        raise typer.Exit(InputError.exit_status)
