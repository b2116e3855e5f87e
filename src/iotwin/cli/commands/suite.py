from pathlib import Path
from typing import Annotated, Literal

import typer

from iotwin.cli import options
from iotwin.cli.printing import announce, present, progress_bar, say
from iotwin.support.errors import InputError
from iotwin.support.units import parse_seconds, parse_size

app = typer.Typer(help="Run a set of Workloads under rules, to buy storage.", no_args_is_help=True)


@app.command("from")
def from_logs(
    inputs: Annotated[list[Path], typer.Argument(metavar="LOG|DIR...")],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="For the suite and its twins.")
    ],
    twins: Annotated[int, typer.Option(min=1, max=100, help="The most twins to make.")] = 8,
    weight: Annotated[
        Literal["bytes", "node-hours", "jobs"], typer.Option(help="What makes a job count.")
    ] = "bytes",
    ranks_per_node: Annotated[
        int | None, typer.Option(min=1, help="Counts node-hours, and spreads twins over nodes.")
    ] = None,
    max_ranks: Annotated[
        int | None, typer.Option(min=1, help="The most ranks that a twin has.")
    ] = None,
    max_bytes: Annotated[
        str | None, typer.Option(metavar="SIZE", help="The most that a twin moves or stores.")
    ] = None,
    max_time: options.MaxTime = None,
    blur: options.Blur = None,
    blur_seed: options.BlurSeed = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Make a suite from a folder of jobs: a twin of a typical job for each kind of behaviour."""
    from iotwin.features.centre.command import SUITE_FILE, Choice, make_suite
    from iotwin.features.centre.page import centre_page
    from iotwin.transform.blurring import parse_blur
    from iotwin.transform.variant import Change

    most = options.parsed_if_given(parse_size, max_bytes, "--max-bytes")
    seconds = options.parsed_if_given(parse_seconds, max_time, "--max-time")
    size = Change(max_ranks, max_bytes=most, max_seconds=seconds, blur=parse_blur(blur, blur_seed))
    choice = Choice(twins, weight, ranks_per_node, size)
    with progress_bar(in_bytes=False) as progress:
        centre = make_suite(inputs, output, choice, force=force, progress=progress)
    present(centre_page(centre), as_json=as_json)
    say(f"Suite: {output / SUITE_FILE}")


@app.command()
def run(
    source: Annotated[Path, typer.Argument(metavar="SUITE", help="A suite file.")],
    directories: options.Directories,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="DIR", help="The results to make, or to continue."),
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="NAME", help="What reports call this system.")
    ] = None,
    targets: options.Targets = None,
    skip_striping: Annotated[
        bool, typer.Option("--skip-striping", help="Leave out the settings that give stripes.")
    ] = False,
    spacing: Annotated[
        str | None, typer.Option(metavar="DURATION", help="The least time between rounds' starts.")
    ] = None,
    launcher: options.LauncherCommand = None,
    scheduler: options.Scheduler = None,
    submit: options.Submit = False,
    account: options.Account = None,
    partition: options.Partition = None,
    time: options.TimeLimit = None,
    job_options: options.JobOptions = None,
    dry_run: options.DryRun = False,
    no_wait: options.NoWait = False,
    as_json: options.Json = False,
) -> None:
    """Run a suite on one system. The same command continues one that was cut short."""
    from iotwin.features.study.command import site_from
    from iotwin.features.suite.command import check_suite, run_suite
    from iotwin.features.suite.page import plan_page

    if not dry_run and (output is None or label is None):
        raise InputError("the results need a name", remedy="Give -o DIR and --label NAME.")
    roots = options.parse_directories(directories)
    if "" not in roots:
        raise InputError("no plain directory is given", place="--dir", remedy="Add --dir PATH.")
    job = {"account": account, "partition": partition, "time": time, "options": job_options}
    scheduler = options.scheduler_named(scheduler, submit)
    site = site_from(roots.pop(""), targets, launcher=launcher, scheduler=scheduler, **job)
    site = site.model_copy(update={"roots": roots})
    if no_wait and site.scheduler is None:
        raise InputError("needs --scheduler", place="--no-wait")
    checked = check_suite(source, site, spacing=spacing, skip_striping=skip_striping)
    if dry_run or output is None or label is None:
        present(plan_page(checked), as_json=as_json)
        return
    announce(plan_page(checked))
    with progress_bar(in_bytes=False) as progress:
        run_suite(checked, output, label, wait=not no_wait, progress=progress)
    status(output, as_json)


@app.command()
def status(
    directory: Annotated[Path, typer.Argument(metavar="RESULTS", help="Of a suite, or its kit.")],
    as_json: options.Json = False,
) -> None:
    """Show whether a suite's results are whole, and which rules they broke."""
    from iotwin.features.suite.page import status_page
    from iotwin.running.suites.results import read_suite_results

    present(status_page(read_suite_results(directory)), as_json=as_json)
