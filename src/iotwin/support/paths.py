"""The paths that a command is given."""

import re
from collections.abc import Iterable
from pathlib import Path

from iotwin.support.errors import InputError


def local(path: Path) -> Path:
    """Refuses what was a URL before it became a Path: s3://bucket would make a directory `s3:`."""
    if path.parts and re.fullmatch(r"[A-Za-z][A-Za-z0-9+.-]+:", path.parts[0]):
        raise InputError(
            "is a URL, but iotwin works only on mounted file systems",
            place=f"{path.parts[0]}//{'/'.join(path.parts[1:])}",
            remedy="Give the path at which the storage is mounted, or else a full path.",
        )
    return path


def distinct(paths: Iterable[Path]) -> list[Path]:
    """A file that is named twice must not count twice."""
    return list({path.resolve(): path for path in paths}.values())
