"""The layout that new files in a directory would get. Nothing is written to find it."""

import errno
import os
from dataclasses import dataclass
from pathlib import Path

from iotwin.running.placement import lustre
from iotwin.running.placement.assignment import striper_for
from iotwin.support.errors import InputError


@dataclass(frozen=True)
class DirectoryLayout:
    """`file_system` is None where files cannot be striped, and `stripes` where it is unknown."""

    directory: Path
    file_system: str | None = None
    stripes: int | None = None
    is_progressive: bool = False


def read_directory_layout(directory: Path) -> DirectoryLayout:
    if not directory.is_dir():
        raise InputError("is not a directory", place=directory)
    striper = striper_for(directory)
    if striper is None:
        return DirectoryLayout(directory)
    if layout := _inherited(directory, lustre.ATTRIBUTE):
        if lustre.is_progressive(layout):
            return DirectoryLayout(directory, striper.name, is_progressive=True)
        count = lustre.default_stripes(layout)
    else:
        text = _inherited(directory, "ceph.dir.layout.stripe_count").strip(b"\0\n ")
        count = int(text) if text.isdigit() else 0
    is_count = 0 < count <= lustre.MOST_STRIPES
    return DirectoryLayout(directory, striper.name, count if is_count else None)


def _inherited(directory: Path, attribute: str) -> bytes:
    directory = directory.resolve()
    for folder in (directory, *directory.parents):
        try:
            return os.getxattr(folder, attribute)
        except OSError as error:
            if error.errno != errno.ENODATA or os.path.ismount(folder):
                break
    return b""
