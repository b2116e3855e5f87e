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
    from iotwin.running.workloads import check_and_write
    from iotwin.support.output import check_output

    check_output(output, force=force)
    workload = new_workload(preset, options.parse_assignments(sets), ranks=ranks, seed=seed)
    present(plan_page(check_and_write(workload, output, force=force)), as_json=as_json)
    say(f"Workload: {output}")
