from typing import Annotated, Literal

import typer

from iotwin.cli import options
from iotwin.cli.printing import present, say
from iotwin.support.units import parse_seconds, parse_size
from iotwin.workload.backends import Api


def command(
    workload: options.WorkloadArgument,
    output: options.WorkloadOutput,
    ranks: options.Ranks = None,
    scaling: Annotated[
        Literal["weak", "strong"] | None,
        typer.Option(help="With --ranks: keep each rank's bytes (weak, the default) or the total."),
    ] = None,
    volume: Annotated[
        float | None, typer.Option(metavar="F", help="Multiply all bytes by this.")
    ] = None,
    max_bytes: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Shrink until bytes moved and disk space fit in this."),
    ] = None,
    api: Annotated[
        Api | None,
        typer.Option(case_sensitive=False, help="Reach every file through this interface."),
    ] = None,
    layout: Annotated[
        str | None,
        typer.Option(metavar="L", help="n-1: one shared file. n-n: one each. n-8: eight files."),
    ] = None,
    collective: Annotated[
        bool | None,
        typer.Option("--collective/--independent", help="The calls of MPI-IO and HDF5."),
    ] = None,
    hints: Annotated[
        list[str] | None,
        typer.Option("--hint", metavar="NAME=VALUE", help="Add an MPI hint; may be repeated."),
    ] = None,
    max_time: options.MaxTime = None,
    blur: options.Blur = None,
    blur_seed: options.BlurSeed = None,
    sets: options.Sets = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Make a what-if variant: other ranks, volume, interface or file layout."""
    from iotwin.features.transform.command import write_variant
    from iotwin.transform.blurring import parse_blur
    from iotwin.transform.layout import parse_layout
    from iotwin.transform.variant import Change

    most = options.parsed_if_given(parse_size, max_bytes, "--max-bytes")
    given_hints = options.parse_assignments(hints, "--hint")
    files = None if layout is None else parse_layout(layout)
    seconds = options.parsed_if_given(parse_seconds, max_time, "--max-time")
    blurred = parse_blur(blur, blur_seed)
    change = Change(
        ranks, scaling, volume, most, api, files, collective, given_hints, seconds, blurred
    )
    page = write_variant(workload, change, options.parse_assignments(sets), output, force=force)
    present(page, as_json=as_json)
    say(f"Workload: {output}")
