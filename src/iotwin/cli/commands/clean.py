from pathlib import Path
from typing import Annotated

import typer

from iotwin.cli import options
from iotwin.cli.printing import print_json
from iotwin.support.errors import InputError


def command(
    directories: Annotated[
        list[Path] | None,
        typer.Argument(metavar="DIR...", help="A run's --dir, or what holds its -o."),
    ] = None,
    more: Annotated[list[Path] | None, typer.Option("--dir", hidden=True)] = None,
    kept: Annotated[bool, typer.Option("--kept", help="Also remove what --keep left.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    as_json: options.Json = False,
) -> None:
    """Remove what killed runs left behind, and nothing else."""
    from iotwin.page.terminal import printable
    from iotwin.running.cleaning import clean

    if not directories and not more:
        raise InputError("no directory is given", remedy="Name the one that was given to --dir.")
    cleaning = clean([*(directories or ()), *(more or ())], kept=kept, dry_run=dry_run)
    if as_json:
        print_json({name: list(map(str, paths)) for name, paths in vars(cleaning).items()})
        return
    outcomes = (
        ("Would remove" if dry_run else "Removed", cleaning.removed),
        ("Left, since a run is using it", cleaning.in_use),
        ("Left, since --keep asked for it (--kept removes it)", cleaning.kept),
        ("Left, since iotwin did not create it", cleaning.foreign),
    )
    lines = [f"{outcome}: {path}" for outcome, paths in outcomes for path in paths]
    print(printable("\n".join(lines) or "Nothing to remove."))
