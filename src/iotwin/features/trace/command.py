"""`trace`: runs a command with the HDF5 connector turned on."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from iotwin.features.trace import launching as tracing
from iotwin.recording.readers.hdf5 import directory as trace_directory
from iotwin.running.watching import check_command, make_way, run_command
from iotwin.support.errors import InputError, did_you_mean

LEVELS = ("events", "summary")

_USUAL_REASONS = (
    "no process opened a file through an HDF5 that took the connector. The usual causes are an "
    "HDF5 older than 1.14, a statically linked one, or a launcher that does not pass on the "
    "environment (Open MPI needs -x for each variable of --print-env)"
)


@dataclass(frozen=True)
class Traced:
    """The command's exit status, the number of processes traced, and why any were not."""

    status: int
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
    make_way(directory, trace_directory.written_files(directory), "trace", force)
    if reason := tracing.obstacle(command):
        # Some versions of HDF5 crash when they are told of a connector that they cannot use.
        return Traced(run_command(command, os.environ), 0, [reason])
    status = run_command(command, os.environ | variables)
    if not os.path.isdir(directory):
        parent = next(folder for folder in directory.absolute().parents if os.path.exists(folder))
        is_writable = parent.is_dir() and os.access(parent, os.W_OK)
        return Traced(status, 0, [_USUAL_REASONS if is_writable else f"{parent} is not writable"])
    reasons = trace_directory.declined_reasons(directory)
    processes = len(trace_directory.process_files(directory))
    if not processes and not reasons:
        is_writable = os.access(directory, os.W_OK)
        reasons = [_USUAL_REASONS if is_writable else f"{directory} is not writable"]
    return Traced(status, processes, reasons)
