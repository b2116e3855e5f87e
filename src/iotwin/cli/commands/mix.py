from typing import Annotated

import typer

from iotwin.cli import options
from iotwin.cli.printing import present, progress_bar, say


def command(
    members: Annotated[
        list[str],
        typer.Argument(
            metavar="MEMBER[@START]...",
            help="A Workload, preset, Darshan log or recording. START is a duration such as 30s, "
            "or a log or recording whose job's start is taken.",
        ),
    ],
    directories: options.Directories,
    output: options.ResultsOutput = None,
    repeat: Annotated[
        int, typer.Option(min=1, help="Rounds, each with every member alone and all together.")
    ] = 3,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the order in each round.")] = 1,
    time_scale: Annotated[float, typer.Option(help="Multiplies compute gaps and starts.")] = 1,
    durable: options.Durable = False,
    launcher: options.LauncherCommand = None,
    ranks_per_node: options.RanksPerNode = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Run several Workloads at once, and measure how much each is slowed by the others."""
    from iotwin.features.mix.command import run_mix
    from iotwin.features.mix.members import load_members
    from iotwin.features.mix.page import mix_page
    from iotwin.running.execution import RunSettings
    from iotwin.running.launcher import Launcher

    settings = RunSettings(
        directories=options.parse_directories(directories),
        launcher=Launcher(launcher, ranks_per_node),
        time_scale=time_scale,
        durable=durable,
    )
    loaded = load_members(members)
    with progress_bar(in_bytes=False) as progress:
        results = run_mix(
            loaded, settings, output, repeat=repeat, seed=seed, force=force, progress=progress
        )
    present(mix_page(results), as_json=as_json)
    if output is not None:
        say(f"Results: {output}")
