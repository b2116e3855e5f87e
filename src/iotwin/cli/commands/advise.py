from pathlib import Path
from typing import Annotated

import typer

from iotwin.cli import options
from iotwin.cli.printing import check_page_output, present
from iotwin.support.errors import InputError
from iotwin.support.units import parse_size

_MOST = 10**7


def command(
    nodes: Annotated[int, typer.Option(min=1, max=_MOST, help="The job's nodes.")],
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[INPUT...]", help="Studies or IOR output; without, the paper's rules."
        ),
    ] = None,
    or_fewer: Annotated[
        bool, typer.Option("--or-fewer", help="Also weigh smaller, measured numbers of nodes.")
    ] = False,
    ranks_per_node: Annotated[
        int | None, typer.Option(min=1, max=_MOST, help="Fix the ranks on each node.")
    ] = None,
    max_stripes: Annotated[
        int | None, typer.Option(min=1, max=_MOST, help="The most stripes allowed.")
    ] = None,
    size: Annotated[
        str | None,
        typer.Option(
            "--size", metavar="SIZE", help="What the job writes; else the largest measured."
        ),
    ] = None,
    collective: Annotated[
        bool, typer.Option("--collective", help="The job writes collectively.")
    ] = False,
    directory: Annotated[
        Path | None, options.storage_option("Where the job writes; its layout is the default.")
    ] = None,
    from_name: options.FromName = None,
    where: options.Where = None,
    output: options.PageOutput = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """The best stripe count and ranks per node, from existing measurements."""
    from iotwin.features.tune.advice import Limits
    from iotwin.features.tune.sweeps import advise_page

    check_page_output(output, force=force, inputs=inputs or ())
    volume = None if size is None else options.parsed(parse_size, size, "--size")
    if volume == 0:
        raise InputError("must be above zero", place="--size")
    if not inputs and (volume or or_fewer):
        raise InputError("needs measurements", place="--size" if volume else "--or-fewer")
    page = advise_page(
        inputs or (),
        Limits(nodes, or_fewer, ranks_per_node, max_stripes, volume, collective=collective),
        from_name=from_name,
        where=options.parse_assignments(where, "--where"),
        directory=directory,
    )
    present(page, as_json=as_json, output=output, force=force)
