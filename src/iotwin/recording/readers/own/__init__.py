"""Recordings as the library in native/recorder writes them: a file for each program that ran."""

from collections.abc import Iterator
from pathlib import Path


def written_files(directory: Path) -> Iterator[Path]:
    return directory.glob("[0-9][0-9]/*-*-*.calls")


def is_recording(path: Path) -> bool:
    return path.is_dir() and any(written_files(path))
