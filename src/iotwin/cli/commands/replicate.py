from pathlib import Path
from typing import Annotated, Literal

import typer

from iotwin.cli import options
from iotwin.cli.printing import present, say


def command(
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT...", help="One job's Darshan logs, or a directory of them."),
    ],
    output: options.WorkloadOutput,
    level: Annotated[
        Literal["bytes", "hdf5"] | None,
        typer.Option(
            help="bytes (the default for logs) keeps every call; hdf5 fits a checkpoint series."
        ),
    ] = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Fit an anonymous twin to a job's Darshan logs or HDF5 trace."""
    from iotwin.api.replicating import replicate
    from iotwin.formats.output import check_output
    from iotwin.formats.workload_file import write_workload
    from iotwin.report.replica import replica_page

    check_output(output, force=force, inputs=inputs)
    replica = replicate(inputs, level=level)
    check_output(output, force=force, inputs=replica.inputs)
    write_workload(replica.workload, output, force=force)
    present(replica_page(replica.plan, output), as_json=as_json)
    say(f"Twin: {output}")
