"""The list that `record` and `trace` leave of the processes' files, by which a lost one shows."""

import os
from collections.abc import Iterable
from pathlib import Path

from iotwin.support.output import write_output
from iotwin.support.overlaps import note_inputs

PROCESS_LIST = "iotwin-processes.txt"


def list_processes(directory: Path, files: Iterable[Path]) -> None:
    names = sorted(str(path.relative_to(directory)) for path in files)
    write_output(directory / PROCESS_LIST, "".join(f"{name}\n" for name in names), force=True)


def count_lost(directory: Path) -> int:
    """0 without a list, as after --print-env or a kill."""
    if not (path := directory / PROCESS_LIST).is_file():
        return 0
    note_inputs(path)
    names = os.fsdecode(path.read_bytes()).split("\n")[:-1]
    return sum(not (directory / name.strip()).exists() for name in names)
