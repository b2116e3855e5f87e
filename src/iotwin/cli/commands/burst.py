from pathlib import Path
from typing import Annotated

import typer

from iotwin.cli import options
from iotwin.cli.printing import check_page_output, present
from iotwin.support.errors import InputError
from iotwin.support.units import parse_rate, parse_seconds, parse_size


def command(
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[LOG] [MEASURED]",
            help="A job's Darshan log supplies what is not given. Results, a study, a pair table "
            "or IOR output supply the bandwidth.",
        ),
    ] = None,
    size: Annotated[
        str | None, typer.Option("--size", metavar="SIZE", help="Of one burst, from the whole job.")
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
    from iotwin.recording.reading import sees_bytes

    for path in (path for path in inputs or () if not path.exists()):
        raise InputError("does not exist", place=path)
    logs = [path for path in inputs or () if sees_bytes(path)]
    sources: list[float | Path] = [path for path in inputs or () if path not in logs]
    if bandwidth is not None:
        sources.append(options.parsed(parse_rate, bandwidth, "--bandwidth"))
    if len(sources) > 1:
        raise InputError("give either --bandwidth or a measurement to take it from")
    if len(logs) > 1:
        raise InputError(f"takes the log of one job, but {len(logs):,} are given", place="burst")
    check_page_output(output, force=force, inputs=inputs or ())
    page = burst(
        options.parsed_if_given(parse_size, size, "--size"),
        sources[0] if sources else None,
        log=logs[0] if logs else None,
        interval=options.parsed_if_given(parse_seconds, interval, "--interval"),
        buffer=options.parsed(parse_size, buffer, "--buffer"),
        efficiency=options.parsed(options.parse_fraction, efficiency, "--efficiency"),
    )
    present(page, as_json=as_json, output=output, force=force)
