import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from iotwin.cli import options
from iotwin.cli.printing import print_exports, say
from iotwin.support.units import counted


def command(
    words: Annotated[list[str] | None, typer.Argument(metavar="-- COMMAND...")] = None,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="The recording to write.")
    ] = Path("iotwin-recording"),
    print_env: options.PrintEnv = False,
    force: options.Force = False,
) -> None:
    """Record the I/O calls and waits of a command, and pass on its exit status."""
    from iotwin.features.record.command import record, record_environment

    if print_env:
        print_exports(lambda: record_environment(output, os.environ), force)
        return

    recorded = record(words or (), output, force=force)
    for caution in recorded.cautions:
        say(caution)
    if recorded.watched.remark:
        say(recorded.watched.remark)
    elif recorded.processes:
        processes = counted(recorded.processes, "process", "processes")
        say(f"Recorded {processes}. Next: iotwin replicate {shlex.quote(str(output))} -o twin.yaml")
    raise typer.Exit(recorded.watched.status)
