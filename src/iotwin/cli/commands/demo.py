from pathlib import Path
from typing import Annotated

import typer

from iotwin.cli import options
from iotwin.cli.printing import present, print_json, progress_bar
from iotwin.support.text import legible


def command(
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="DIR", help="A new directory; by default iotwin-demo[-N]."
        ),
    ] = None,
    storage: Annotated[
        Path | None, options.storage_option("The storage to run on; by default the output.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Make a twin of a bundled Darshan log, run it, and show how well it matches."""
    from shlex import join

    from iotwin.features.demo.command import demo

    with progress_bar() as progress:
        done = demo(output, storage, progress)
    page = done.comparison
    paths = {name: str(getattr(done, name)) for name in ("log", "twin", "results", "report")}
    if as_json:
        print_json(paths | {"comparison": page.data, "cautions": page.cautions})
    else:
        present(page, as_json=False)
        print("\nThese commands do the same, and take any other log:")
        for words in (
            ["replicate", paths["log"], "-o", "twin.yaml"],
            ["run", "twin.yaml", "--dir", "scratch", "-o", "results"],
            ["report", "results", "--original", paths["log"], "-o", "report.html"],
        ):
            print(legible(f"  iotwin {join(words)}"))
        print(legible(f"\nReport: {done.report.absolute()}"))
    if not done.matches:
        raise typer.Exit(1)
