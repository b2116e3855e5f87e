"""What one command reads and what it will write, which must not overlap.

Readers note each file as they find it, so an input is safe even if only a folder, a suite or a
script named it. Outside `one_command`, nothing is remembered.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from iotwin.support.errors import InputError
from iotwin.support.inventory import INVENTORY, read_inventory


@dataclass(frozen=True)
class _Output:
    path: Path
    role: str
    is_directory: bool
    # Of what lay there when the command checked it: all that --force may replace.
    stamp: tuple[int, int] | None


@dataclass
class _Paths:
    """Both are keyed by the path without links."""

    inputs: dict[str, Path] = field(default_factory=dict)
    outputs: dict[str, _Output] = field(default_factory=dict)


_COMMAND: ContextVar[_Paths] = ContextVar("command")


@contextmanager
def one_command() -> Iterator[None]:
    token = _COMMAND.set(_Paths())
    try:
        yield
    finally:
        _COMMAND.reset(token)


def note_inputs(*given: Path) -> None:
    """Refuses an input that an output would replace."""
    paths = _COMMAND.get(_Paths())
    for path in given:
        paths.inputs[real := os.path.realpath(path)] = path
        for place, output in paths.outputs.items():
            if output.stamp is not None:
                _refuse_overlap(place, output, real, path)


def note_output(path: Path, role: str, *, is_directory: bool, inputs: Iterable[Path]) -> None:
    """Refuses an output that would replace an input, or stand where another output goes."""
    paths, place = _COMMAND.get(_Paths()), os.path.realpath(path)
    output = _Output(path, role, is_directory, _stamp(path))
    for there, other in paths.outputs.items():
        if (
            (there == place and other.role != role)
            or (_holds(there, place) and not other.is_directory)
            or (_holds(place, there) and not is_directory)
        ):
            raise InputError(
                f"{role} cannot go there, since {other.role} goes to {other.path}",
                place=path,
                remedy="Give each output a name of its own.",
            )
    paths.inputs |= {os.path.realpath(given): given for given in inputs}
    paths.outputs.setdefault(place, output)
    _refuse_inputs(paths, place, output)


def confirm_output(path: Path) -> None:
    """Once more at the end, since a reader may have taken the refusal for a damaged input."""
    paths, place = _COMMAND.get(_Paths()), os.path.realpath(path)
    if output := paths.outputs.pop(place, None):
        _refuse_inputs(paths, place, output)
        if _stamp(path) not in (None, output.stamp):
            raise InputError("was written by something else while this command ran", place=path)


def _refuse_inputs(paths: _Paths, place: str, output: _Output) -> None:
    for real, given in paths.inputs.items() if output.stamp else ():
        _refuse_overlap(place, output, real, given)


def _refuse_overlap(place: str, output: _Output, real: str, given: Path) -> None:
    if not os.path.exists(real):
        return
    if os.path.exists(place) and os.path.samefile(place, real):
        cause = "is also an input"
    elif _holds(place, real):
        cause = f"holds the input {given}"
    elif _holds(real, place) and os.path.relpath(place, real) in read_inventory(Path(real)):
        cause = f"is a part of the input {given}"
    else:
        return
    raise InputError(cause, place=output.path, remedy="Choose another output.")


def _holds(folder: str, path: str) -> bool:
    return path.startswith(os.path.join(folder, ""))


def _stamp(path: Path) -> tuple[int, int] | None:
    """None where there is nothing that iotwin could replace."""
    try:
        status = (path / INVENTORY if path.is_dir() else path).stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns
