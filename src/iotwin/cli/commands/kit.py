from pathlib import Path
from typing import Annotated

import typer

from iotwin.cli import options
from iotwin.cli.printing import present, say
from iotwin.support.errors import InputError


def command(
    workload: Annotated[
        str, typer.Argument(metavar="WORKLOAD", help="A Workload, a preset's name, or a suite.")
    ],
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
    from iotwin.features.kit.command import make_kit, make_suite_kit
    from iotwin.features.kit.suite import suite_page
    from iotwin.page.plan import plan_page
    from iotwin.running.suites.file import is_suite_file

    if not is_suite_file(Path(workload)):
        params = options.parse_assignments(sets)
        job = {"ranks": ranks, "seed": seed, "ranks_per_node": ranks_per_node}
        page = plan_page(make_kit(workload, output, params=params, force=force, **job))
    elif sets or (ranks, seed, ranks_per_node) != (None, None, None):
        raise InputError(
            "is a suite, which takes none of -n, --set, --seed and --ranks-per-node",
            place=workload,
            remedy="Give its entries 'nodes', 'ranks_per_node' and 'params'.",
        )
    else:
        page = suite_page(make_suite_kit(Path(workload), output, force=force))
    present(page, as_json=as_json)
    say(f"Kit: {output}")
    say(f"Read {output / 'DISCLOSURE.txt'} before you send it. README.txt is for the vendor.")
