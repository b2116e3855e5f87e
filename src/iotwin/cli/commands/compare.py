from pathlib import Path
from typing import Annotated

import typer

from iotwin.cli import options
from iotwin.cli.printing import check_page_output, present
from iotwin.support.errors import InputError

_SIDE = "A Darshan log, a folder of one job's logs, a Workload, a preset, results or a trace."


def command(
    a: Annotated[str, typer.Argument(metavar="A", help=_SIDE)],
    b: Annotated[str, typer.Argument(metavar="B", help="Likewise; errors are relative to A.")],
    tolerance: Annotated[
        str, typer.Option(metavar="FRACTION", help="The error that still passes, as 0.05 or 5%.")
    ] = "0",
    storage: Annotated[
        bool, typer.Option("--storage", help="Also fail if storage sees other I/O from the two.")
    ] = False,
    output: options.PageOutput = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Check a twin against its original, or explain a before and an after."""
    from iotwin.features.compare.command import compare_page

    check_page_output(output, force=force, inputs=[Path(a), Path(b)])
    passing = options.parsed(options.parse_fraction, tolerance, "--tolerance")
    comparison, page = compare_page(a, b, tolerance=passing)
    if comparison.outcome == "undecided" and comparison.has_partial_hdf5:
        raise InputError(
            "the log's HDF5 records are partial, and the other side does more than they show",
            place=f"{a} and {b}",
            remedy="Record the job again with higher MAX_RECORDS for H5D and H5F, in the file "
            "that DARSHAN_CONFIG_PATH names.",
        )
    if comparison.outcome == "undecided":
        raise InputError(
            "no layer that moves data is known on both sides",
            place=f"{a} and {b}",
            remedy="HDF5 calls show in a log only if Darshan was built with HDF5, and PnetCDF's "
            "bytes only if no other file uses MPI-IO. Record a run under Darshan "
            "('iotwin run --wrap'), and compare the two logs.",
        )
    present(page, as_json=as_json, output=output, force=force)
    if comparison.outcome == "differs" or (storage and comparison.storage.judgement == "differs"):
        raise typer.Exit(1)
