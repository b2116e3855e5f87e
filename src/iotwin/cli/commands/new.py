from typing import Annotated

import typer

from iotwin.cli import options
from iotwin.cli.printing import present, say


def command(
    preset: Annotated[str, typer.Argument(metavar="PRESET", help="See 'iotwin presets'.")],
    output: options.WorkloadOutput,
    ranks: options.Ranks = None,
    sets: options.Sets = None,
    seed: options.Seed = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Write a preset out as a Workload file, to edit."""
    from iotwin.api.presets import new_workload
    from iotwin.formats.output import check_output
    from iotwin.formats.workload_file import write_workload
    from iotwin.lowering.declarations import Binding
    from iotwin.lowering.plan import lower_for_any_layout
    from iotwin.report.plan import plan_page

    check_output(output, force=force)
    workload = new_workload(preset, options.parse_assignments(sets), ranks=ranks, seed=seed)
    page = plan_page(lower_for_any_layout(workload, Binding()))
    write_workload(workload, output, force=force)
    present(page, as_json=as_json)
    say(f"Workload: {output}")
