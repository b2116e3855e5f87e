from pathlib import Path
from typing import Annotated

import typer

from iotwin.cli import options
from iotwin.cli.printing import present, progress_bar, say
from iotwin.support.errors import InputError

_BUDGET = {"max_runs", "node_hours", "max_settings", "max_repeats", "seed"}
_READING = {"from_name", "where"}
_ALWAYS = {"inputs", "as_json", "replay", "resume"}
_LISTS = ("nodes", "ranks_per_node", "stripes", "stripe_size", "api", "layout", "collective")


def _values(text: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="A,B,...", help=text)  # type: ignore[no-any-return]


def command(
    context: typer.Context,
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="WORKLOAD",
            help="A Workload or preset; measurements with --replay; the directory with --resume.",
        ),
    ],
    directory: options.Directory = None,
    output: options.StudyOutput = None,
    nodes: Annotated[
        str | None, _values("Node counts. In every list the first is the default.")
    ] = None,
    ranks_per_node: Annotated[str | None, _values("Ranks on each node.")] = None,
    stripes: Annotated[
        str | None, _values("Stripe counts; else the directory's, then powers of two.")
    ] = None,
    stripe_size: Annotated[str | None, _values("Stripe sizes.")] = None,
    api: Annotated[str | None, _values("Interfaces: posix, stdio, mpiio, hdf5.")] = None,
    layout: Annotated[
        str | None, _values("n-1: one shared file. n-n: one each. n-8: eight files.")
    ] = None,
    collective: Annotated[str | None, _values("false, true.")] = None,
    hint: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=A,B,...", help="An MPI-IO hint's values; may be repeated."),
    ] = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=A,B,...", help="A parameter's values; may be repeated."),
    ] = None,
    sets: options.Sets = None,
    phase: Annotated[
        str | None, typer.Option(help="The phase to make fast; else all that write.")
    ] = None,
    max_runs: Annotated[
        int | None, typer.Option(help="The budget, in runs of the Workload.")
    ] = None,
    node_hours: Annotated[float | None, typer.Option(help="The budget, in node-hours.")] = None,
    max_settings: Annotated[
        int | None, typer.Option(help="Settings to try; else half of a list, a third of a grid.")
    ] = None,
    max_repeats: Annotated[int, typer.Option(help="The most runs of one setting.")] = 10,
    seed: options.Seed = None,
    targets: options.Targets = None,
    launcher: options.LauncherCommand = None,
    scheduler: options.Scheduler = None,
    submit: options.Submit = False,
    account: options.Account = None,
    partition: options.Partition = None,
    time: options.TimeLimit = None,
    job_options: options.JobOptions = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue a search, or show its result.")
    ] = False,
    replay: Annotated[
        bool, typer.Option("--replay", help="Search recorded measurements; run nothing.")
    ] = False,
    from_name: options.FromName = None,
    where: options.Where = None,
    as_json: options.Json = False,
) -> None:
    """Search for the fastest setting in few runs, and confirm it against the default."""
    from iotwin.features.study.command import site_from
    from iotwin.features.tune.command import Allowance, finish_tuning, replay_tuning, start_tuning
    from iotwin.features.tune.space import Space

    _refuse_what_does_not_apply(context, replay=replay, resume=resume)
    allowance = Allowance(max_settings, max_repeats, max_runs, node_hours)
    seed = 1 if seed is None else seed
    if replay:
        wanted = options.parse_assignments(where, "--where")
        page = replay_tuning(
            [*map(Path, inputs)], allowance, from_name=from_name, where=wanted, seed=seed
        )
        return present(page, as_json=as_json)
    if len(inputs) > 1:
        raise InputError("only --replay takes several inputs")
    if resume:
        output = Path(inputs[0])
    elif directory is None or output is None:
        raise InputError(
            "give --dir, the storage to run on, and -o, the study directory to make",
            remedy="To search recorded measurements instead, give --replay.",
        )
    else:
        lists = {name: context.params[name] for name in _LISTS if context.params[name] is not None}
        lists |= options.parse_assignments(vary, "--vary")
        lists |= {f"hint.{k}": v for k, v in options.parse_assignments(hint, "--hint").items()}
        values = {
            name: [value.strip() for value in text.split(",")] for name, text in lists.items()
        }
        site = site_from(
            directory,
            targets,
            launcher=launcher,
            scheduler=options.scheduler_named(scheduler, submit),
            account=account,
            partition=partition,
            time=time,
            options=job_options,
        )
        space = Space(inputs[0], values, options.parse_assignments(sets))
        for remark in start_tuning(space, site, output, allowance, phase=phase, seed=seed):
            say(remark)
    with progress_bar(in_bytes=False) as progress:
        page = finish_tuning(output, progress)
    return present(page, as_json=as_json)


def _refuse_what_does_not_apply(context: typer.Context, *, replay: bool, resume: bool) -> None:
    if replay and resume:
        raise InputError("does not go with --replay", place="--resume")
    for option in context.command.params:
        name = option.name or ""
        if name in _ALWAYS or context.params.get(name) in (None, (), [], option.default):
            continue
        if resume or (replay and name not in _BUDGET | _READING):
            raise InputError(
                f"does not apply to --{'resume' if resume else 'replay'}", place=option.opts[-1]
            )
        if not replay and name in _READING:
            raise InputError("applies only to --replay", place=option.opts[-1])
