"""Starting a launcher, and ending it with all of its ranks."""

import ctypes
import os
import re
import select
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from iotwin.support.errors import RunError, os_errors_as

_PR_SET_PDEATHSIG = 1
_GRACE_SECONDS = 2
_MOST_WATCHED = 512
# The job's shared memory, which MPICH leaves behind when its ranks are killed.
_SEGMENT = re.compile(rb"/dev/shm/mpich_sh\w+$", re.MULTILINE)


def start(
    command: Sequence[str], environment: Mapping[str, str], log: Path
) -> subprocess.Popen[bytes]:
    """In a session of its own, so that Ctrl-C reaches only iotwin; it ends if iotwin is killed."""
    prctl = ctypes.CDLL(None).prctl
    with os_errors_as(RunError, "cannot be started", command[0]), log.open("wb") as output:
        return subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM)),
        )


class LocalRanks:
    """The ranks on this machine. When one is killed the launcher kills the rest at once, so only
    the order in which their lifelines close tells which was first."""

    def __init__(self, records: Path) -> None:
        self._signature = os.fsencode(records)
        self._considered: set[int] = set()
        self._watched: dict[int, tuple[int, int]] = {}
        self._poller = select.epoll()
        self._segments: set[bytes] = set()
        self.ended: list[int] = []

    def watch(self, rank: int, pid: int, lifeline: int) -> None:
        if rank in self._considered or len(self._watched) >= _MOST_WATCHED:
            return
        self._considered.add(rank)
        with suppress(OSError):
            # The same id on another node is some other process here.
            if self._signature in Path(f"/proc/{pid}/cmdline").read_bytes():
                descriptor = os.open(f"/proc/{pid}/fd/{lifeline}", os.O_RDONLY | os.O_NONBLOCK)
                self._watched[descriptor] = rank, pid
                self._poller.register(descriptor, select.EPOLLHUP | select.EPOLLONESHOT)
                self._segments.update(_SEGMENT.findall(Path(f"/proc/{pid}/maps").read_bytes()))

    def wait(self, seconds: float) -> None:
        self.ended += [self._watched[descriptor][0] for descriptor, _ in self._poller.poll(seconds)]

    def stopped(self) -> set[int]:
        found = set()
        for rank, pid in self._watched.values():
            with suppress(OSError):
                if Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][:1] == "T":
                    found.add(rank)
        return found

    def kill(self) -> None:
        self.wait(0)
        for rank, pid in self._watched.values():
            if rank not in self.ended:
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
        for _ in range(_GRACE_SECONDS * 10):
            if len(self.ended) < len(self._watched):
                self.wait(0.1)
        for segment in self._segments:
            with suppress(OSError):
                os.unlink(segment)

    def close(self) -> None:
        self._poller.close()
        for descriptor in self._watched:
            os.close(descriptor)


def stop(process: subprocess.Popen[bytes]) -> None:
    """Asks the launcher to end its job, then kills what is left of its process group."""
    for request in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, request)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE_SECONDS)
