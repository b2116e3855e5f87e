"""Arguments and options that several commands share."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from iotwin.model.errors import InputError

WorkloadArgument = Annotated[
    str, typer.Argument(metavar="WORKLOAD", help="A Workload file, or a preset's name.")
]
Ranks = Annotated[int | None, typer.Option("-n", "--ranks", help="The number of ranks.")]
Sets = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Change a parameter; may be repeated."),
]
Seed = Annotated[int | None, typer.Option("--seed", min=0, help="The seed of every random choice.")]
Json = Annotated[
    bool, typer.Option("--json", help="Print one JSON document, in bytes and seconds.")
]
Force = Annotated[bool, typer.Option("--force", help="Replace an existing output.")]
PageOutput = Annotated[
    Path | None, typer.Option("-o", "--output", metavar="FILE.html", help="Also write a page.")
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


def parse_sets(assignments: Sequence[str] | None) -> dict[str, str]:
    params: dict[str, str] = {}
    for assignment in assignments or ():
        name, equals, value = (part.strip() for part in assignment.partition("="))
        if not name or not equals:
            raise InputError(f"'{assignment}' is not NAME=VALUE", place="--set")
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
        directories[name] = Path(path).expanduser()
    return directories
