"""Runs a command with the recorder preloaded."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from iotwin.recording.readers.own import is_recording, written_files
from iotwin.running.installed import recorder_path
from iotwin.running.watching import Watched, check_command, run_command, run_watched
from iotwin.support.errors import InputError, RunError
from iotwin.support.units import counted

_NOTHING = (
    "Nothing was recorded. The program is linked statically or setuid, or it could not write there."
)
# What Open MPI's `mpiexec` is a link to, or has beside it.
_OPEN_MPI = ("prterun", "orterun", "ompi_info")


@dataclass(frozen=True)
class Recorded:
    """How the command ended, the number of processes recorded, and what was not seen."""

    watched: Watched
    processes: int
    cautions: list[str]


def record_environment(directory: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that turn recording on. Processes are added to whatever the directory holds."""
    library = str(recorder_path())
    if re.search(r"[\s:]", library):
        raise RunError(
            f"the loader cannot preload {library}, whose path has a space or a colon",
            remedy="Install iotwin in another place.",
        )
    # Last, so that a library which must come first, as a sanitizer's must, still does.
    others = [one for one in re.split(r"[\s:]+", environment.get("LD_PRELOAD", "")) if one]
    return {
        "LD_PRELOAD": ":".join(dict.fromkeys([*others, library])),
        "IOTWIN_RECORD_DIR": str(directory.absolute()),
    }


def record(command: Sequence[str], directory: Path, *, force: bool = False) -> Recorded:
    variables = record_environment(directory, os.environ)
    check_command(command, "record")
    run = partial(run_command, _forwarding(command, list(variables)), os.environ | variables)
    watched = run_watched(run, directory, written_files, "recording", force)
    if not is_recording(watched.directory):
        return Recorded(watched, 0, [_NOTHING])
    try:
        return Recorded(watched, *_review(watched.directory))
    except InputError as error:
        return Recorded(watched, 0, [str(error)])


def _forwarding(command: Sequence[str], names: list[str]) -> list[str]:
    """Open MPI hands other nodes only the variables that it is told to, program by program."""
    launcher = Path(shutil.which(command[0]) or command[0]).resolve()
    is_launcher = re.match(r"mpiexec|mpirun|prterun|orterun", Path(command[0]).name)
    is_open_mpi = any(launcher.with_name(name).exists() for name in _OPEN_MPI)
    if not is_launcher or not is_open_mpi or "hydra" in launcher.name:
        return list(command)
    flags = [word for name in names for word in ("-x", name)]
    rest = [each for word in command[1:] for each in ([word, *flags] if word == ":" else [word])]
    return [command[0], *flags, *rest]


def _review(directory: Path) -> tuple[int, list[str]]:
    # These import numpy, which should not hold up the job's start.
    from iotwin.recording.readers.own.choice import Choice
    from iotwin.recording.readers.own.images import read_contents
    from iotwin.recording.readers.own.unseen import unseen_in

    contents = read_contents(directory)
    cautions = unseen_in(contents, Choice(contents))
    if cut_short := contents.cut_short:
        cautions.append(
            f"The recording is incomplete: {counted(cut_short, 'process', 'processes')} did not "
            "end in order, or ran on after the command."
        )
    return sum(not one.last.is_launcher for one in contents.processes), cautions
