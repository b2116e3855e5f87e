from pathlib import Path
from typing import Annotated

import typer

from iotwin.cli import options
from iotwin.cli.printing import present, say


def command(
    words: Annotated[
        list[str],
        typer.Argument(metavar="FILE | -- TOOL ARGS...", help="TOOL is ior, macsio or wemul."),
    ],
    output: options.WorkloadOutput,
    ranks: options.Ranks = None,
    sets: options.Sets = None,
    seed: options.Seed = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Make a Workload from a workflow graph, an IOR script or another tool's command line."""
    from iotwin.api.importers import ImportOptions, import_workload
    from iotwin.formats.output import check_output
    from iotwin.formats.workload_file import write_workload
    from iotwin.lowering.declarations import Binding
    from iotwin.lowering.plan import lower_for_any_layout
    from iotwin.report.plan import plan_page

    check_output(output, force=force, inputs=[Path(words[0])])
    workload = import_workload(words, ImportOptions(ranks, options.parse_assignments(sets), seed))
    plan = lower_for_any_layout(workload, Binding())
    write_workload(workload, output, force=force)
    present(plan_page(plan), as_json=as_json)
    say(f"Workload: {output}")
