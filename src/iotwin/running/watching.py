"""Running a user's own command while a library of ours watches it."""

import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from iotwin.support.errors import InputError


def run_command(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Runs it in the foreground and returns its status as a shell would. Requests to end are
    passed on, except Ctrl-C, which a terminal sends to the command as well."""
    process: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(request: int, _: object) -> None:
        if process is None:
            early.append(request)
        elif request != signal.SIGINT or not _is_in_foreground():
            process.send_signal(request)

    requests = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
    # What is ignored, as under nohup, must stay so for the command.
    heeded = [request for request in requests if signal.getsignal(request) != signal.SIG_IGN]
    handlers = {request: signal.signal(request, pass_on) for request in heeded}
    try:
        process = subprocess.Popen(command, env=environment, close_fds=False)
        for request in early:
            process.send_signal(request)
        status = process.wait()
    except OSError as error:
        raise InputError(f"cannot be started: {error.strerror}", place=command[0]) from None
    finally:
        for request, handler in handlers.items():
            signal.signal(request, handler)
    return 128 - status if status < 0 else status


def _is_in_foreground() -> bool:
    with suppress(OSError), open("/dev/tty", "rb") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def check_command(command: Sequence[str], name: str) -> None:
    if not command:
        raise InputError(
            "no command is given", remedy=f"Put it last: iotwin {name} -o DIR -- python script.py"
        )
    if shutil.which(command[0]) is None:
        raise InputError("is not a program that can be run", place=command[0])


def make_way(directory: Path, earlier: Sequence[Path], name: str, force: bool) -> None:
    """Removes the files that the library wrote there before, and nothing else."""
    if os.path.lexists(directory) and not directory.is_dir():
        raise InputError("is not a directory", place=directory)
    if earlier and not force:
        raise InputError(
            f"already holds a {name}",
            place=directory,
            remedy=f"Choose another directory, or give --force to replace the {name}.",
        )
    for path in earlier:
        path.unlink()
