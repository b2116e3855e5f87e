from pathlib import Path
from typing import Annotated

import typer

from iotwin.cli import options
from iotwin.cli.printing import present


def command(
    directory: Annotated[
        Path | None, options.storage_option("The storage for the trial run.")
    ] = None,
    launcher: options.LauncherCommand = None,
    as_json: options.Json = False,
) -> None:
    """Try this installation, its nodes and its storage, and say how to get what it lacks."""
    from iotwin.features.doctor.installation import check_installation
    from iotwin.features.doctor.page import installation_page
    from iotwin.running.launcher import Launcher

    page = installation_page(check_installation(Launcher(launcher), directory))
    present(page, as_json=as_json)
    if not page.data["ok"]:
        raise typer.Exit(1)
