"""Running a user's own command while a library of ours watches it."""

import fcntl
import os
import secrets
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from iotwin.recording.readers.hdf5.directory import DECLINED_ENDING
from iotwin.recording.readers.process_list import PROCESS_LIST, list_processes
from iotwin.support.errors import InputError, IotwinError, RunError, os_errors_as
from iotwin.support.output import move_all, spare_name

Files = Callable[[Path], Iterable[Path]]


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


class Unwritable(InputError):
    """Raised before the command runs."""


@dataclass
class Watched:
    """The command's exit status, and where its processes' files are in the end."""

    directory: Path
    status: int = 0
    # What became of an earlier output, if it stays.
    remark: str = ""


def run_watched(
    run: Callable[[], int], directory: Path, files_in: Files, name: str, force: bool
) -> Watched:
    """Runs a command whose processes write into `directory` by themselves, beside whatever else
    it holds. Earlier files wait in a folder inside, and go only if it succeeds and leaves some."""

    def own() -> list[Path]:
        return [*files_in(directory), *directory.glob(PROCESS_LIST)]

    def moved(files: list[Path], source: Path, target: Path) -> list[Path]:
        targets = [target / path.relative_to(source) for path in files]
        with os_errors_as(RunError, "cannot be rearranged", directory):
            move_all(zip(files, targets, strict=True))
        return targets

    with _alone_in(directory, name):
        if (earlier := own()) and not force:
            raise InputError(
                f"already holds a {name}",
                place=directory,
                remedy=f"Choose another directory, or give --force to replace the {name}.",
            )
        aside = directory / f".iotwin-old-{secrets.token_hex(3)}"
        earlier, watched, has_won = moved(earlier, directory, aside), Watched(directory), False
        try:
            watched.status = run()
            processes = [path for path in files_in(directory) if path.suffix != DECLINED_ENDING]
            has_won = bool(processes) and watched.status == 0
            # A full disk must not hide the command's status, and the files can do without a list.
            with suppress(IotwinError):
                if processes:
                    list_processes(directory, processes)
        finally:
            if earlier and not has_won:
                watched.directory = spare_name(directory, "new")
                cause = "failed" if watched.status else "left nothing to replace it with"
                watched.remark = f"The earlier {name} in {directory} stays: the command {cause}."
                if moved(own(), directory, watched.directory):
                    watched.remark += f" What it left is in {watched.directory}."
                moved(earlier, aside, directory)
            shutil.rmtree(aside, ignore_errors=True)
    return watched


@contextmanager
def _alone_in(directory: Path, name: str) -> Iterator[None]:
    """Two commands at once would pass for one job. A directory that stays empty is not left."""
    if os.path.lexists(directory) and not directory.is_dir():
        raise InputError("is not a directory", place=directory)
    is_new = not directory.exists()
    with os_errors_as(Unwritable, "cannot be made", directory):
        directory.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(directory, os.O_RDONLY)
    try:
        if not os.access(directory, os.W_OK):
            raise Unwritable("is not writable", place=directory)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"another command is writing a {name} there",
                place=directory,
                remedy="Choose another directory. For one job, put its launcher after the '--'.",
            ) from None
        except OSError:
            pass  # Some file systems have no locks.
        yield
        with suppress(OSError):
            if is_new:
                directory.rmdir()
    finally:
        os.close(descriptor)
