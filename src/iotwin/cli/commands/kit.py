from pathlib import Path
from typing import Annotated

import typer

from iotwin.cli import options
from iotwin.cli.printing import present, say


def command(
    workload: options.WorkloadArgument,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="The directory to write.")
    ],
    ranks: options.Ranks = None,
    sets: options.Sets = None,
    seed: options.Seed = None,
    ranks_per_node: Annotated[
        int | None, typer.Option(min=1, help="Fix how many ranks the vendor puts on each node.")
    ] = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Write a benchmark that a vendor builds with CMake and MPI, and runs without Python."""
    from iotwin.features.kit.command import make_kit
    from iotwin.page.plan import plan_page

    plan = make_kit(
        workload,
        output,
        ranks=ranks,
        params=options.parse_assignments(sets),
        seed=seed,
        ranks_per_node=ranks_per_node,
        force=force,
    )
    present(plan_page(plan), as_json=as_json)
    say(f"Kit: {output}")
    say(f"Read {output / 'DISCLOSURE.txt'} before you send it. README.txt is for the vendor.")
