from pathlib import Path
from typing import Annotated, Literal

import typer

from iotwin.cli import options
from iotwin.cli.printing import present, say


def command(
    inputs: Annotated[
        list[Path],
        typer.Argument(
            metavar="INPUT...",
            help="A recording, Darshan logs or a directory of them, or a DFTracer or HDF5 trace.",
        ),
    ],
    output: options.WorkloadOutput,
    level: Annotated[
        Literal["bytes", "hdf5"] | None,
        typer.Option(
            help="bytes (the default for logs) keeps every call; hdf5 fits a checkpoint series."
        ),
    ] = None,
    workflow: Annotated[
        bool,
        typer.Option("--workflow", help="Join several jobs by the files that they pass on."),
    ] = False,
    only: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="DIR", help="Keep a recording's files below this directory; may be repeated."
        ),
    ] = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Fit an anonymous twin to a job's recording, Darshan logs or HDF5 trace."""
    from iotwin.features.replicate.command import replicate
    from iotwin.features.replicate.page import replica_page
    from iotwin.support.output import check_output
    from iotwin.workload.file import write_workload

    check_output(output, force=force, inputs=inputs)
    replica = replicate(inputs, level=level, workflow=workflow, only=only or ())
    write_workload(replica.workload, output, force=force)
    page = replica_page(replica.plan, output, replica.cautions, replica.joined)
    present(page, as_json=as_json)
    say(f"Twin: {output}")
