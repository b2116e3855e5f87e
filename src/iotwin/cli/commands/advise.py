from pathlib import Path
from typing import Annotated

import typer

from iotwin.cli import options
from iotwin.cli.printing import check_page_output, present
from iotwin.support.errors import InputError
from iotwin.support.units import parse_size

_MOST = 10**7


def command(
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[INPUT...]",
            help="Studies, IOR output or Darshan logs; without, the paper's rules.",
        ),
    ] = None,
    nodes: Annotated[int | None, typer.Option(min=1, max=_MOST, help="The job's nodes.")] = None,
    job: Annotated[
        Path | None,
        typer.Option(
            metavar="LOG", help="Take the job's setting from this log.  [default: the only log]"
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
    from iotwin.recording.reading import sees_bytes

    check_page_output(output, force=force, inputs=[*(inputs or ()), *([job] if job else [])])
    for path in (path for path in inputs or () if not path.exists()):
        raise InputError("does not exist", place=path)
    if job is None and len(logs := list(filter(sees_bytes, inputs or ()))) == 1:
        job, inputs = logs[0], [path for path in inputs or () if path != logs[0]]
    if nodes is None and job is None:
        raise InputError("the job is not described", remedy="Give --nodes, or its log with --job.")
    volume = options.parsed_if_given(parse_size, size, "--size")
    if volume == 0:
        raise InputError("must be above zero", place="--size")
    if not inputs and (volume or or_fewer):
        raise InputError("needs measurements", place="--size" if volume else "--or-fewer")
    page = advise_page(
        inputs or (),
        Limits(nodes or 0, or_fewer, ranks_per_node, max_stripes, volume, collective=collective),
        from_name=from_name,
        where=options.parse_assignments(where, "--where"),
        directory=directory,
        job=job,
    )
    present(page, as_json=as_json, output=output, force=force)
