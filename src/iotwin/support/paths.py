"""The paths that a command is given."""

from collections.abc import Iterable
from pathlib import Path


def distinct(paths: Iterable[Path]) -> list[Path]:
    """A file that is named twice must not count twice."""
    return list({path.resolve(): path for path in paths}.values())
