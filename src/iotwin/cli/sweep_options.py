"""Options that say how to read recorded measurements."""

from typing import Annotated

import typer

FromName = Annotated[
    str | None,
    typer.Option(
        metavar="PATTERN", help="Settings in the names of IOR's files, as '{nodes}_{stripe_count}'."
    ),
]
Where = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=VALUE",
        help="Use only runs with this option, or operation=read; may be repeated.",
    ),
]
