from typing import Annotated

import typer

from iotwin.cli import options
from iotwin.cli.printing import present, progress_bar, say
from iotwin.support.units import parse_seconds, parse_size


def command(
    workload: options.WorkloadArgument,
    directories: options.Directories,
    output: options.ResultsOutput = None,
    ranks: options.Ranks = None,
    sets: options.Sets = None,
    seed: options.Seed = None,
    time_scale: Annotated[float, typer.Option(help="Multiplies compute gaps; 0 drops them.")] = 1,
    repeat: Annotated[int, typer.Option(help="Run this often, each time on fresh files.")] = 1,
    keep: Annotated[bool, typer.Option("--keep", help="Leave the files under --dir.")] = False,
    verify: Annotated[
        bool, typer.Option("--verify", help="Check what is read, and read back what was written.")
    ] = False,
    durable: options.Durable = False,
    rules: Annotated[
        list[str] | None,
        typer.Option(
            "--rule", metavar="NAME=VALUE", help="Call the result invalid unless it meets this."
        ),
    ] = None,
    wrap: Annotated[
        str, typer.Option(metavar="COMMAND", help="Prefix each rank's measured process with this.")
    ] = "",
    launcher: options.LauncherCommand = None,
    ranks_per_node: options.RanksPerNode = None,
    stripes: Annotated[
        int | None, typer.Option(min=-1, help="Each file's stripe count; -1 is all, on Lustre.")
    ] = None,
    stripe_size: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Each file's stripe size.")
    ] = None,
    targets: options.Targets = None,
    start_target: Annotated[
        int | None,
        typer.Option(min=0, help="The first target: its position among --target, else its number."),
    ] = None,
    token: Annotated[
        str | None, typer.Option(help="Share files with other launches that give the same token.")
    ] = None,
    stall_timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="Fail after this long without progress.")
    ] = "10min",
    null: Annotated[bool, typer.Option("--null", help="Make no I/O calls; count them.")] = False,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Run a Workload over MPI and measure it."""
    from iotwin.features.results.page import run_page
    from iotwin.running.execution import RunSettings
    from iotwin.running.launcher import Launcher, split_command
    from iotwin.running.placement.layout import Placement, expand_targets
    from iotwin.running.rules import Rules
    from iotwin.running.storing import run_and_store
    from iotwin.running.workloads import load_workload
    from iotwin.workload.validation import validate

    demanded = validate(Rules, options.parse_assignments(rules, "--rule"), "--rule")
    settings = RunSettings(
        directories=options.parse_directories(directories),
        launcher=Launcher(launcher, ranks_per_node),
        time_scale=time_scale,
        keep=keep,
        wrap=split_command(wrap, "--wrap"),
        verify=verify,
        durable=durable or demanded.durable,
        rules=demanded,
        null=null,
        token=token,
        stall_seconds=options.parsed(parse_seconds, stall_timeout, "--stall-timeout"),
        placement=Placement(
            stripes=stripes or None,
            stripe_size=options.parsed(parse_size, stripe_size or "0", "--stripe-size") or None,
            start_target=start_target,
            targets=tuple(expand_targets(targets or ())),
        ),
    )
    loaded, binding = load_workload(
        workload, ranks=ranks, params=options.parse_assignments(sets), seed=seed
    )
    with progress_bar() as progress:
        results = run_and_store(
            loaded, binding, settings, output, repeat=repeat, force=force, progress=progress
        )
    present(run_page(results), as_json=as_json)
    for directory in results.manifest.kept:
        say(f"Files: {directory}")
    if output is not None:
        say(f"Results: {output}")
