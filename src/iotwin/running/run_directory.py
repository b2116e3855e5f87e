"""A directory that a run made for itself, with the list of what it may put there.

Only what the list names is ever removed, by the run itself or later by `iotwin clean`.
"""

import fcntl
import json
import os
import re
import shutil
import socket
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

from iotwin.plan.files import outline

PREFIX = "iotwin-run-"
_CLAIM_PREFIX = ".iotwin-claim-"
_BOOKKEEPING = (".iotwin-published", ".iotwin-failed")
# What MPI libraries leave beside a file when they are killed.
_MPI_LEFTOVER = re.compile(r"\.(.+)\.shfp\.[\d.]+|(.+?)(?:\.locktest\.\d+|[-_\dcid]+\.(?:lock|sm))")
_RENEWAL_SECONDS = 60
_LAPSE_SECONDS = 10 * _RENEWAL_SECONDS


class Claim:
    """One launch's list of paths, which it keeps locked for as long as it lives.

    On GPFS and some Lustre mounts a lock holds on one node only, so it also keeps the file fresh.
    """

    def __init__(self, path: Path, handle: IO[str]) -> None:
        self._path, self._handle = path, handle
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._renew, daemon=True)
        self._renewer.start()

    def _renew(self) -> None:
        while not self._released.wait(_RENEWAL_SECONDS):
            with suppress(OSError):
                os.utime(self._path)

    def release(self, *, kept: bool) -> None:
        self._released.set()
        self._renewer.join(_RENEWAL_SECONDS)
        if kept:
            self._path.with_name(self._path.name + ".kept").touch()
        with suppress(OSError):
            # Twice over, since other nodes' clocks may lag.
            os.utime(self._path, (time.time() - 2 * _LAPSE_SECONDS,) * 2)
        self._handle.close()


def claim(directory: Path, paths: Iterable[str]) -> Claim:
    path = directory / f"{_CLAIM_PREFIX}{socket.gethostname()}-{os.getpid()}-{os.urandom(3).hex()}"
    handle = path.open("x")
    # Some file systems have no locks; `is_in_use` then falls back on the process id.
    with suppress(OSError):
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    try:
        json.dump(list(paths), handle)
        handle.flush()
    except OSError:
        path.unlink()
        with suppress(OSError):
            handle.close()
        raise
    return Claim(path, handle)


def claims(directory: Path) -> list[Path]:
    found = directory.glob(f"{_CLAIM_PREFIX}*")
    return sorted(path for path in found if not path.name.endswith(".kept"))


def is_kept(directory: Path) -> bool:
    """Whether a launch left its files here on purpose."""
    return any(directory.glob(f"{_CLAIM_PREFIX}*.kept"))


def is_in_use(directory: Path) -> bool:
    return any(map(_is_held, claims(directory)))


def _is_held(path: Path) -> bool:
    host, _, pid = path.name.removeprefix(_CLAIM_PREFIX).rpartition("-")[0].rpartition("-")
    is_local = host == socket.gethostname()
    try:
        with path.open() as handle:
            if not is_local and time.time() - os.fstat(handle.fileno()).st_mtime < _LAPSE_SECONDS:
                return True
            fcntl.flock(handle, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        return False
    except PermissionError:
        return True
    except OSError:
        return is_local and pid != str(os.getpid()) and Path("/proc", pid).exists()
    return False


def remove(directory: Path) -> list[Path]:
    """Remove what was claimed here, and the directory if that empties it. Returns the rest."""
    own: set[str] = set()
    for path in claims(directory):
        with suppress(ValueError):
            own.update(json.loads(path.read_text()))
    folders = set()
    for name in own:
        while (name := name.rpartition("/")[0]) and name not in folders:
            folders.add(name)
    shutil.rmtree(directory / _BOOKKEEPING[0], ignore_errors=True)
    (directory / _BOOKKEEPING[1]).unlink(missing_ok=True)
    foreign = _remove_below(str(directory), "", own | folders)
    for path in directory.glob(f"{_CLAIM_PREFIX}*"):
        path.unlink(missing_ok=True)
    with suppress(OSError):
        directory.rmdir()
    return foreign


def _remove_below(folder: str, prefix: str, own: set[str]) -> list[Path]:
    foreign = []
    for entry in list(os.scandir(folder)):
        name = prefix + entry.name
        is_own = name in own or outline(name) in own
        leftover = None if is_own else _MPI_LEFTOVER.fullmatch(entry.name)
        if not is_own and not (leftover and prefix + (leftover[1] or leftover[2]) in own):
            if not name.startswith(_CLAIM_PREFIX):
                foreign.append(Path(entry.path))
        elif not entry.is_dir(follow_symlinks=False):
            os.unlink(entry.path)
        elif inside := _remove_below(entry.path, name + "/", own):
            foreign += inside
        else:
            os.rmdir(entry.path)
    return foreign
