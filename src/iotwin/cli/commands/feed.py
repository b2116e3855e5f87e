from pathlib import Path
from typing import Annotated

import typer

from iotwin.cli import options
from iotwin.cli.printing import check_page_output, present, progress_bar
from iotwin.support.units import parse_seconds


def command(
    workload: options.WorkloadArgument,
    directories: options.Directories,
    first: Annotated[int, typer.Option(min=1, help="The accelerators of the first run.")] = 1,
    most: Annotated[int, typer.Option(min=1, help="Try no more accelerators than this.")] = 4096,
    floor: Annotated[
        str | None,
        typer.Option(metavar="FRACTION", help="The utilisation to keep; else the Workload's."),
    ] = None,
    deadline: Annotated[
        str, typer.Option(metavar="DURATION", help="End the search after this long.")
    ] = "2h",
    repeat: Annotated[int, typer.Option(min=1, help="Runs of each number of accelerators.")] = 1,
    results: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep each run's results in this folder.")
    ] = None,
    durable: Annotated[
        bool, typer.Option("--durable", help="Make every read miss the client's cache.")
    ] = False,
    sets: options.Sets = None,
    seed: options.Seed = None,
    launcher: options.LauncherCommand = None,
    ranks_per_node: options.RanksPerNode = None,
    output: options.PageOutput = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Find how many accelerators the storage keeps busy with a training Workload."""
    from iotwin.features.feed.page import feed_page
    from iotwin.features.feed.search import search
    from iotwin.running.execution import RunSettings
    from iotwin.running.launcher import Launcher

    check_page_output(output, force=force, inputs=[Path(workload)])
    settings = RunSettings(
        options.parse_directories(directories), Launcher(launcher, ranks_per_node), durable=durable
    )
    with progress_bar() as progress:
        found = search(
            workload,
            settings,
            params=options.parse_assignments(sets),
            seed=seed,
            first=first,
            most=most,
            floor=options.parsed_if_given(options.parse_fraction, floor, "--floor"),
            seconds=options.parsed(parse_seconds, deadline, "--deadline"),
            repeat=repeat,
            results=results,
            force=force,
            progress=progress,
        )
    present(feed_page(found, workload), as_json=as_json, output=output, force=force)
    if not found.trials:
        raise typer.Exit(1)
