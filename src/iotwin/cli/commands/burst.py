from pathlib import Path
from typing import Annotated

import typer

from iotwin.cli import options
from iotwin.cli.printing import check_page_output, present
from iotwin.support.errors import InputError
from iotwin.support.units import parse_rate, parse_seconds, parse_size


def command(
    size: Annotated[
        str, typer.Option("--size", metavar="SIZE", help="Of one burst, from the whole job.")
    ],
    measured: Annotated[
        Path | None,
        typer.Argument(
            metavar="[MEASURED]",
            help="Take the bandwidth from results, a study, a pair table or IOR output.",
        ),
    ] = None,
    bandwidth: Annotated[
        str | None, typer.Option(metavar="RATE", help="What storage absorbs, such as 20GB/s.")
    ] = None,
    interval: Annotated[
        str | None, typer.Option(metavar="DURATION", help="The computation between two bursts.")
    ] = None,
    buffer: Annotated[
        str, typer.Option(metavar="SIZE", help="The job's memory for buffering output.")
    ] = "0",
    efficiency: Annotated[
        str, typer.Option(metavar="FRACTION", help="The wanted share of time spent computing.")
    ] = "90%",
    output: options.PageOutput = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Stall time and core efficiency of periodic output, and how often it is affordable."""
    from iotwin.features.burst.command import burst

    source = measured if bandwidth is None else options.parsed(parse_rate, bandwidth, "--bandwidth")
    if source is None or (measured is not None and bandwidth is not None):
        raise InputError("give either --bandwidth or a measurement to take it from")
    check_page_output(output, force=force, inputs=[measured] if measured else [])
    page = burst(
        options.parsed(parse_size, size, "--size"),
        source,
        interval=None
        if interval is None
        else options.parsed(parse_seconds, interval, "--interval"),
        buffer=options.parsed(parse_size, buffer, "--buffer"),
        efficiency=options.parsed(options.parse_fraction, efficiency, "--efficiency"),
    )
    present(page, as_json=as_json, output=output, force=force)
