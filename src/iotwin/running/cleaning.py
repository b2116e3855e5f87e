"""Removing what killed runs left behind."""

import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from iotwin.running import run_directory
from iotwin.running.workspace import is_records, records_in
from iotwin.support.errors import InputError, RunError, os_errors_as


@dataclass
class Cleaning:
    """Directories of runs and records by what became of them, and what belongs to others."""

    removed: list[Path] = field(default_factory=list)
    in_use: list[Path] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)
    foreign: list[Path] = field(default_factory=list)


def clean(directories: Iterable[Path], *, kept: bool = False, dry_run: bool = False) -> Cleaning:
    """Each directory was given to --dir, holds -o, or is a run's own. `kept` includes --keep's."""
    directories = list(directories)
    for directory in directories:
        if not directory.is_dir():
            raise InputError("is not a directory", place=directory)
    cleaning = Cleaning()
    for directory in _claimed(directories):
        if run_directory.is_in_use(directory):
            cleaning.in_use.append(directory)
        elif run_directory.is_kept(directory) and not kept:
            cleaning.kept.append(directory)
        elif not os.access(directory, os.W_OK):
            cleaning.foreign.append(directory)
        else:
            cleaning.removed.append(directory)
            cleaning.foreign += [] if dry_run else _remove(directory)
    return cleaning


def _claimed(directories: list[Path]) -> list[Path]:
    """A name alone does not show that iotwin made a directory; a claim inside it does."""
    found = dict.fromkeys(
        candidate
        for given in map(Path.resolve, directories)
        for candidate in (
            given,
            *sorted(given.glob(f"{run_directory.PREFIX}*")),
            *records_in(given),
        )
    )
    return [path for path in found if not path.is_symlink() and run_directory.claims(path)]


def _remove(directory: Path) -> list[Path]:
    """Returns what others had put there."""
    with os_errors_as(RunError, "cannot be removed", directory):
        if not is_records(directory):
            return run_directory.remove(directory)
        shutil.rmtree(directory)
    return []
