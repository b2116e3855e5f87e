"""Finds recordings below directories."""

import os
from collections.abc import Callable
from pathlib import Path


def found_below(top: Path, is_wanted: Callable[[Path], bool]) -> list[Path]:
    """Follows links to folders, each once, unless they lead back up or are wanted whole."""
    unlistable: list[OSError] = []
    files: list[Path] = []
    whole: list[Path] = []
    real_top = top.resolve()
    seen = {real_top}
    for parent, folders, names in os.walk(top, onerror=unlistable.append, followlinks=True):
        files += (Path(parent, name) for name in names)
        above = (real_top, Path(parent).resolve())
        offered, folders[:] = sorted(folders), []
        for name in offered:
            real = Path(parent, name).resolve()
            if is_wanted(Path(parent, name)):
                whole.append(Path(parent, name))
            elif real not in seen and not any(path.is_relative_to(real) for path in above):
                seen.add(real)
                folders.append(name)
    # Folders that cannot be listed are passed on, to be named as unreadable.
    wanted = sorted([*whole, *filter(is_wanted, files)])
    return wanted + [Path(error.filename) for error in unlistable]
