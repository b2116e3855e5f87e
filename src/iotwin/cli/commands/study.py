from pathlib import Path
from typing import Annotated

import typer

from iotwin.cli import options
from iotwin.cli.printing import announce, present, print_json, progress_bar
from iotwin.support.errors import InputError

app = typer.Typer(
    help="Repeat an experiment over settings, nodes, targets and time.", no_args_is_help=True
)

StudyDirectory = Annotated[Path, typer.Argument(metavar="DIR", help="A study's directory.")]


@app.command()
def run(
    source: Annotated[
        str, typer.Argument(metavar="STUDY", help="A study file, or a template's name.")
    ],
    output: options.StudyOutput = None,
    directory: options.Directory = None,
    targets: options.Targets = None,
    machine_map: options.Map = None,
    sets: options.Sets = None,
    nodes: Annotated[
        int | None, typer.Option(min=1, help="Nodes; for a template, the most that it may use.")
    ] = None,
    ranks_per_node: Annotated[
        int | None, typer.Option(min=1, help="Ranks on each node; for a template, the most.")
    ] = None,
    runs: Annotated[int | None, typer.Option(min=1, help="Allocations, spaced in time.")] = None,
    rounds: Annotated[
        int | None, typer.Option(min=1, help="Instances of each setting in a run.")
    ] = None,
    spacing: Annotated[
        str | None, typer.Option(metavar="DURATION", help="The least time between runs' starts.")
    ] = None,
    seed: options.Seed = None,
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
    """Show a study's cost, then run it. Options override the file."""
    from iotwin.features.study.command import plan_study, site_changes, store_study
    from iotwin.features.study.page import cost_page
    from iotwin.running.studies.store import check_new

    if output is not None:
        check_new(output)
    elif not dry_run:
        raise InputError("no study directory is named", remedy="Give -o DIR, or --dry-run.")
    given = {
        "map": machine_map and machine_map.absolute(),
        "params": options.parse_assignments(sets) or None,
        "nodes": nodes,
        "ranks_per_node": ranks_per_node,
        "runs": runs,
        "rounds": rounds,
        "spacing": spacing,
        "seed": seed,
    }
    changes = {key: value for key, value in given.items() if value is not None} | site_changes(
        directory,
        targets,
        launcher=launcher,
        scheduler=options.scheduler_named(scheduler, submit),
        account=account,
        partition=partition,
        time=time,
        options=job_options,
    )
    planned = plan_study(source, changes)
    if no_wait and planned.proposal.manifest.site.scheduler is None:
        raise InputError("needs --scheduler", place="--no-wait")
    cost = cost_page(planned.proposal, planned.cost)
    if dry_run or output is None:
        present(cost, as_json=as_json)
        return
    announce(cost)
    store_study(planned, output)
    resume(output, no_wait, as_json)


@app.command()
def status(directory: StudyDirectory, as_json: options.Json = False) -> None:
    """Show how far a study has come."""
    from iotwin.features.study.command import study_status

    present(study_status(directory), as_json=as_json)


@app.command()
def resume(
    directory: StudyDirectory, no_wait: options.NoWait = False, as_json: options.Json = False
) -> None:
    """Run, or submit, the instances that have not finished."""
    from iotwin.features.study.command import resume_study

    with progress_bar(in_bytes=False) as progress:
        page = resume_study(directory, wait=not no_wait, progress=progress)
    present(page, as_json=as_json)


@app.command()
def templates(as_json: options.Json = False) -> None:
    """List the ready-made studies."""
    from iotwin.features.study.templates import all_templates

    listed = all_templates().values()
    if as_json:
        print_json({"templates": [{"name": t.name, "summary": t.summary} for t in listed]})
        return
    width = max(len(template.name) for template in listed)
    for template in listed:
        print(f"{template.name:{width}}  {template.summary}")


@app.command(hidden=True)
def work(directory: StudyDirectory, number: int) -> None:
    """Do one run in this allocation. Batch scripts call this."""
    from iotwin.running.studies.driver import work_as_job
    from iotwin.running.studies.store import open_study

    work_as_job(open_study(directory), number)
