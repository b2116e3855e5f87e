from pathlib import Path
from typing import Annotated

import typer

from iotwin.cli import options
from iotwin.cli.printing import check_page_output, present


def command(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...")],
    output: options.PageOutput = None,
    original: Annotated[
        list[Path] | None,
        typer.Option(metavar="LOG", help="Results: show the original's log beside its twin's run."),
    ] = None,
    from_name: options.FromName = None,
    machine_map: options.Map = None,
    export: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="Also write the data; the name's ending picks the format."
        ),
    ] = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Analyse results, suites, traces, studies, pair tables, or IOR, mdtest and IO500 output."""
    from iotwin.features.report.command import report_page
    from iotwin.page.report_kinds import ReportOptions

    check_page_output(output, force=force, inputs=[*inputs, *(original or ())])
    page = report_page(
        inputs, ReportOptions(original or (), from_name, machine_map, export or (), force)
    )
    present(page, as_json=as_json, output=output, force=force)
    if page.failed:
        raise typer.Exit(1)
