"""Finds the logs below directories."""

import os
from collections.abc import Iterable
from pathlib import Path

from iotwin.recording.readers.darshan.container import is_darshan_log
from iotwin.support.errors import InputError


def find_logs(inputs: Iterable[Path]) -> list[Path]:
    """The files given, and in sorted order the logs anywhere below the directories given."""
    found: list[Path] = []
    for path in inputs:
        if not (logs := _logs_below(path) if path.is_dir() else [path]):
            raise InputError("this directory holds no Darshan logs", place=path)
        found += logs
    return list({path.parent.resolve() / path.name: path for path in found}.values())


def _logs_below(top: Path) -> list[Path]:
    """Follows links to folders, each once, unless they lead back up."""
    unlistable: list[OSError] = []
    files: list[Path] = []
    real_top = top.resolve()
    seen = {real_top}
    for parent, folders, names in os.walk(top, onerror=unlistable.append, followlinks=True):
        files += (Path(parent, name) for name in names)
        above = (real_top, Path(parent).resolve())
        offered, folders[:] = sorted(folders), []
        for name in offered:
            real = Path(parent, name).resolve()
            if real not in seen and not any(path.is_relative_to(real) for path in above):
                seen.add(real)
                folders.append(name)
    # Folders that cannot be listed are passed on, to be named as unreadable.
    return sorted(filter(is_darshan_log, files)) + [Path(error.filename) for error in unlistable]
