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
    from iotwin.features.presets.command import new_workload
    from iotwin.page.plan import plan_page
    from iotwin.plan.declarations import Binding
    from iotwin.plan.plan import lower_for_any_layout
    from iotwin.support.output import check_output
    from iotwin.workload.file import write_workload

    check_output(output, force=force)
    workload = new_workload(preset, options.parse_assignments(sets), ranks=ranks, seed=seed)
    page = plan_page(lower_for_any_layout(workload, Binding()))
    write_workload(workload, output, force=force)
    present(page, as_json=as_json)
    say(f"Workload: {output}")
