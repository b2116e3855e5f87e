"""`trace`: runs a command with the HDF5 connector turned on."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from iotwin.features.trace import launching as tracing
from iotwin.recording.readers.hdf5 import directory as trace_directory
from iotwin.running.watching import Unwritable, Watched, check_command, run_command, run_watched
from iotwin.support.errors import InputError, did_you_mean

LEVELS = ("events", "summary")

_USUAL_REASONS = (
    "no process opened a file through an HDF5 that took the connector. The usual causes are an "
    "HDF5 older than 1.14, a statically linked one, or a launcher that does not pass on the "
    "environment (Open MPI needs -x for each variable of --print-env)"
)


@dataclass(frozen=True)
class Traced:
    """How the command ended, the number of processes traced, and why any were not."""

    watched: Watched
    processes: int
    reasons: list[str]


def trace_environment(
    directory: Path, *, level: str = "events", command: Sequence[str] = ()
) -> dict[str, str]:
    """The variables that turn tracing on. Traces are added to whatever the directory holds."""
    if level not in LEVELS:
        raise InputError(
            f"unknown level '{level}'", place="--level", remedy=did_you_mean(level, LEVELS)
        )
    return tracing.tracing_variables(directory, level, command, os.environ)


def trace(
    command: Sequence[str], directory: Path, *, level: str = "events", force: bool = False
) -> Traced:
    """Runs a command and records its HDF5 calls. It runs even if it cannot be traced."""
    variables = trace_environment(directory, level=level, command=command)
    check_command(command, "trace")
    obstacle = tracing.obstacle(command)
    # Some versions of HDF5 crash when they are told of a connector that they cannot use.
    run = partial(run_command, command, os.environ | ({} if obstacle else variables))
    try:
        watched = run_watched(run, directory, trace_directory.written_files, "trace", force)
    except Unwritable as error:
        status = run_command(command, os.environ)
        return Traced(Watched(directory, status), 0, [f"{directory} {error.cause}"])
    found = watched.directory
    reasons = [obstacle] if obstacle else trace_directory.declined_reasons(found)
    processes = len(trace_directory.process_files(found)) if found.is_dir() else 0
    return Traced(watched, processes, reasons or [_USUAL_REASONS] * (not processes))
