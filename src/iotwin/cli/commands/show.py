from itertools import islice
from typing import Annotated, Any

import typer

from iotwin.cli import options
from iotwin.cli.printing import present, print_json, say


def command(
    workload: options.WorkloadArgument,
    rank: Annotated[int | None, typer.Option(help="List this rank's operations.")] = None,
    limit: Annotated[
        int, typer.Option(min=0, help="The most operations to list; 0 for all.")
    ] = 100_000,
    ranks: options.Ranks = None,
    sets: options.Sets = None,
    seed: options.Seed = None,
    ranks_per_node: Annotated[
        int | None, typer.Option(min=1, help="The layout to assume; otherwise one node.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Totals, phases and disk space of a Workload, without running it."""

    from iotwin.page.plan import plan_page
    from iotwin.page.terminal import printable
    from iotwin.running.engine import list_operations
    from iotwin.running.workloads import plan_workload

    params = options.parse_assignments(sets)
    plan = plan_workload(
        workload, ranks=ranks, params=params, seed=seed, ranks_per_node=ranks_per_node
    )
    if rank is None:
        present(plan_page(plan), as_json=as_json)
        return

    operations = list_operations(plan, rank)
    listed = islice(operations, limit or None)
    if as_json:
        print_json(plan_page(plan).data | {"rank": rank, "operations": list(listed)})
    else:
        for operation in listed:
            print(printable(_line(operation)))
    if next(operations, None) is not None:
        say(f"Only the first {limit:,} operations are listed; --limit 0 lists all.")


def _line(operation: dict[str, Any]) -> str:
    head = f"{operation.pop('operation'):8}{operation.pop('path', '')}"
    return " ".join([head, *(f"{key}={value}" for key, value in operation.items())])
