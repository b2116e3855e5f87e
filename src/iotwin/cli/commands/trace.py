import shlex
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from iotwin.cli import options
from iotwin.cli.printing import print_exports, say
from iotwin.support.units import counted


def command(
    words: Annotated[list[str] | None, typer.Argument(metavar="-- COMMAND...")] = None,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="The trace to write.")
    ] = Path("iotwin-trace"),
    level: Annotated[
        str,
        typer.Option(metavar="events|summary", help="Record every call, or sums for each object."),
    ] = "events",
    print_env: options.PrintEnv = False,
    force: options.Force = False,
) -> None:
    """Record the HDF5 calls of a command, and pass on its exit status."""
    from iotwin.features.trace.command import trace, trace_environment

    if print_env:
        print_exports(partial(trace_environment, output, level=level, command=words or ()), force)
        return

    traced = trace(words or (), output, level=level, force=force)
    for reason in traced.reasons:
        say(f"{'Not all' if traced.processes else 'Nothing'} was traced: {reason}.")
    if traced.watched.remark:
        say(traced.watched.remark)
    elif traced.processes:
        processes = counted(traced.processes, "process", "processes")
        say(f"Traced {processes}. Next: iotwin report {shlex.quote(str(output))}")
    raise typer.Exit(traced.watched.status)
