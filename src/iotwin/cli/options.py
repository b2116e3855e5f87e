"""Arguments and options that several commands share."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from iotwin.support.errors import InputError
from iotwin.support.paths import local

Value = TypeVar("Value")


def storage_option(text: str) -> Any:
    """--dir. A shell leaves the tilde of --dir=~/x as it is."""

    def expanded(path: Path | None) -> Path | None:
        return path and Path(os.path.expanduser(path))

    return typer.Option("--dir", metavar="PATH", help=text, callback=expanded)


WorkloadArgument = Annotated[
    str, typer.Argument(metavar="WORKLOAD", help="A Workload file, or a preset's name.")
]
Ranks = Annotated[int | None, typer.Option("-n", "--ranks", help="The number of ranks.")]
RanksPerNode = Annotated[int | None, typer.Option(min=1, help="Ranks on each node.")]
Sets = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Change a parameter; may be repeated."),
]
Seed = Annotated[int | None, typer.Option("--seed", min=0, help="The seed of every random choice.")]
Json = Annotated[
    bool, typer.Option("--json", help="Print one JSON document, in bytes and seconds.")
]
PrintEnv = Annotated[
    bool,
    typer.Option("--print-env", help="Run nothing; print the variables for a batch script."),
]
Durable = Annotated[
    bool,
    typer.Option("--durable", help="Sync each phase's writes, and let no cache serve a read."),
]
MaxTime = Annotated[
    str | None,
    typer.Option(metavar="DURATION", help="Shorten the gaps until no rank sleeps longer."),
]
Blur = Annotated[
    str | None,
    typer.Option(metavar="PERCENT", help="Move sizes, counts and gaps by up to this much."),
]
BlurSeed = Annotated[
    int | None, typer.Option(min=0, help="Repeat an earlier blur. By default it is drawn.")
]
Force = Annotated[bool, typer.Option("--force", help="Replace an existing output.")]
PageOutput = Annotated[
    Path | None, typer.Option("-o", "--output", metavar="FILE.html", help="Also write a page.")
]
ResultsOutput = Annotated[
    Path | None,
    typer.Option("-o", "--output", metavar="RESULTS", help="The results directory to write."),
]
WorkloadOutput = Annotated[
    Path, typer.Option("-o", "--output", metavar="FILE.yaml", help="The Workload to write.")
]
Directories = Annotated[
    list[str],
    typer.Option(
        "--dir",
        metavar="[NAME=]PATH",
        help="The storage to run on. NAME=PATH, repeated, puts a named root elsewhere.",
    ),
]
LauncherCommand = Annotated[
    str | None,
    typer.Option(
        "--launcher",
        metavar="COMMAND",
        help="Start ranks with this, such as 'srun --mpi=pmi2', instead of the engine's mpiexec.",
    ),
]

# Where an experiment runs, and how recorded ones are read.
Directory = Annotated[Path | None, storage_option("The storage to run on.")]
StudyOutput = Annotated[
    Path | None, typer.Option("-o", "--output", metavar="DIR", help="The study directory to make.")
]
Map = Annotated[
    Path | None,
    typer.Option("--map", metavar="FILE", help="A study's servers, routers and coordinates."),
]
Targets = Annotated[
    list[str] | None,
    typer.Option(
        "--target",
        metavar="TARGET",
        help="Spread files over these, in turn: a directory, a CephFS or Lustre pool, or numbers "
        "of Lustre or BeeGFS targets such as 0-47. May be repeated.",
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Submit each run as a job: to slurm, pbs, lsf, flux or grid-engine."
    ),
]
Submit = Annotated[bool, typer.Option("--slurm", help="The same as --scheduler slurm.")]
_IMPLIES = "Without a scheduler, it implies --slurm."
Account = Annotated[str | None, typer.Option(help=f"The jobs' account or project. {_IMPLIES}")]
Partition = Annotated[str | None, typer.Option(help=f"The jobs' partition or queue. {_IMPLIES}")]
TimeLimit = Annotated[
    str | None,
    typer.Option("--time", metavar="LIMIT", help=f"Of each job, such as 30min. {_IMPLIES}"),
]
JobOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--job-option", metavar="OPTION", help="For the command that submits. May be repeated."
    ),
]
NoWait = Annotated[bool, typer.Option("--no-wait", help="Return once the jobs are submitted.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Check it and show its cost; run nothing.")]
FromName = Annotated[
    str | None,
    typer.Option(
        metavar="PATTERN", help="Settings in the names of IOR's files, as '{nodes}_{stripe_count}'."
    ),
]
Where = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=VALUE",
        help="Use only runs with this option, or operation=read; may be repeated.",
    ),
]


def parsed(parse: Callable[[str], Value], text: str, flag: str) -> Value:
    """A refusal names the flag."""
    try:
        return parse(text)
    except InputError as error:
        error.place = flag
        raise


def parsed_if_given(parse: Callable[[str], Value], text: str | None, flag: str) -> Value | None:
    return None if text is None else parsed(parse, text, flag)


def parse_fraction(text: str) -> float:
    """0.05 or 5%. Above 1 only with the sign, since a bare 5 might mean either."""
    number = text.strip().removesuffix("%")
    is_bare = number == text.strip()
    try:
        value = float(number)
    except ValueError:
        raise InputError(f"'{text}' is not a fraction", remedy="Write 0.05 or 5%.") from None
    if is_bare and value > 1:
        raise InputError(
            f"{number} would be {value:.0%}",
            remedy=f"Write {number}% or {value:.0%}, whichever is meant.",
        )
    return value if is_bare else value / 100


def scheduler_named(name: str | None, submit: bool) -> str | None:
    if submit and name not in (None, "slurm"):
        raise InputError(f"cannot be combined with --scheduler {name}", place="--slurm")
    return "slurm" if submit else name


def parse_assignments(assignments: Sequence[str] | None, flag: str = "--set") -> dict[str, str]:
    params: dict[str, str] = {}
    for assignment in assignments or ():
        name, equals, value = (part.strip() for part in assignment.partition("="))
        if not name or not equals:
            raise InputError(f"'{assignment}' is not NAME=VALUE", place=flag)
        params[name] = value
    return params


def parse_directories(given: Sequence[str]) -> dict[str, Path]:
    """Paths by root; "" is the plain one. Write ./a=b for a path that looks like a binding."""
    directories: dict[str, Path] = {}
    for text in given:
        named = re.fullmatch(r"([^/=]+)=(.*)", text, re.DOTALL)
        name, path = (named[1], named[2]) if named else ("", text)
        if not path:
            raise InputError("a path is empty", place="--dir")
        if name in directories:
            raise InputError(f"{name or 'the plain directory'} is given twice", place="--dir")
        directories[name] = local(Path(os.path.expanduser(path)))
    return directories
