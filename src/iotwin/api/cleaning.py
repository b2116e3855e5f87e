"""Removing what killed runs left behind."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from iotwin.launch import run_directory
from iotwin.model.errors import InputError


@dataclass
class Cleaning:
    """Run directories by what became of them, and the files of others that were found inside."""

    removed: list[Path] = field(default_factory=list)
    in_use: list[Path] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)
    foreign: list[Path] = field(default_factory=list)


def clean(directories: Iterable[Path], *, kept: bool = False, dry_run: bool = False) -> Cleaning:
    """Each directory is one that was given to --dir, or a run's own. `kept` includes --keep's."""
    directories = list(directories)
    for directory in directories:
        if not directory.is_dir():
            raise InputError("is not a directory", place=directory)
    cleaning = Cleaning()
    for directory in dict.fromkeys(map(Path.resolve, directories)):
        for run in (directory, *sorted(directory.glob(f"{run_directory.PREFIX}*"))):
            if run.is_symlink() or not run_directory.claims(run):
                continue
            if run_directory.is_in_use(run):
                cleaning.in_use.append(run)
            elif run_directory.is_kept(run) and not kept:
                cleaning.kept.append(run)
            else:
                cleaning.removed.append(run)
                cleaning.foreign += [] if dry_run else run_directory.remove(run)
    return cleaning
