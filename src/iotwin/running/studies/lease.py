"""Lets one process at a time work on a study, from whichever machine."""

import errno
import fcntl
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from iotwin.support.errors import RunError

_BEAT_SECONDS = 10
_SILENT_SECONDS = 60


def _holder(file: IO[str], kind: int) -> str | None:
    """Takes the lock if it is free. Some file systems lock within one node only, or not at all,
    so a holder also signs the file and touches it for as long as it lives."""
    has_locks = True
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except OSError as error:
        has_locks = False
        if error.errno in (errno.EAGAIN, errno.EACCES):
            return _describe(file.read())
    host, _, pid = (signature := file.read()).partition(" ")
    if not signature or time.time() - os.fstat(file.fileno()).st_mtime > _SILENT_SECONDS:
        return None
    is_gone = host == socket.gethostname() and (has_locks or not Path("/proc", pid).exists())
    return None if is_gone else _describe(signature)


def _describe(signature: str) -> str:
    host, _, pid = signature.partition(" ")
    return f"process {pid} on {host}" if pid else "another process"


def holder_of(path: Path) -> str | None:
    try:
        with path.open(errors="replace") as file:
            return _holder(file, fcntl.LOCK_SH)
    except FileNotFoundError:
        return None


@contextmanager
def lease(path: Path, *, outwait: bool = False) -> Iterator[None]:
    """`outwait` allows for a holder that was killed on another machine a moment ago."""
    deadline = time.monotonic() + (_SILENT_SECONDS + _BEAT_SECONDS if outwait else 1)
    with path.open("a+", errors="replace") as file:
        while True:
            file.seek(0)
            if (holder := _holder(file, fcntl.LOCK_EX)) is None:
                break
            if time.monotonic() > deadline:
                raise RunError(
                    f"{holder} is working on this study",
                    place=path.parent,
                    remedy=f"If it has died, try again in {_SILENT_SECONDS} s.",
                )
            time.sleep(0.2)
        file.truncate(0)
        file.write(f"{socket.gethostname()} {os.getpid()}")
        file.flush()
        ended = threading.Event()

        def beat() -> None:
            while not ended.wait(_BEAT_SECONDS):
                with suppress(OSError):
                    os.utime(path)

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            ended.set()
            file.truncate(0)
