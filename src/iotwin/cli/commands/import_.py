from pathlib import Path
from typing import Annotated

import typer

from iotwin.cli import options
from iotwin.cli.printing import present, say


def command(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE | -- TOOL ARGS...", help="TOOL is ior, mdtest, macsio or wemul."
        ),
    ],
    output: options.WorkloadOutput,
    ranks: options.Ranks = None,
    sets: options.Sets = None,
    seed: options.Seed = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Make a Workload from a workflow graph, a command line, or a file of IOR, IO500 or DLIO."""
    from iotwin.features.importing import ImportOptions, import_workload
    from iotwin.page.plan import plan_page
    from iotwin.running.workloads import check_and_write
    from iotwin.support.output import check_output

    check_output(output, force=force, inputs=[Path(words[0])])
    workload = import_workload(words, ImportOptions(ranks, options.parse_assignments(sets), seed))
    present(plan_page(check_and_write(workload, output, force=force)), as_json=as_json)
    say(f"Workload: {output}")
