from typing import Annotated

import typer

from iotwin.cli import options
from iotwin.cli.printing import present


def command(
    name: Annotated[
        str | None, typer.Argument(metavar="[PRESET]", help="Explain this one's parameters.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List the ready-made Workloads and their parameters."""
    from iotwin.features.presets.command import list_presets

    present(list_presets(name), as_json=as_json)
