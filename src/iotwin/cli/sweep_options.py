"""Options that say how to read recorded measurements."""

from collections.abc import Sequence
from typing import Annotated

import typer

from iotwin.cli.options import parse_sets
from iotwin.model.errors import InputError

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


def parse_assignments(given: Sequence[str] | None, flag: str) -> dict[str, str]:
    try:
        return parse_sets(given)
    except InputError as error:
        error.place = flag
        raise
