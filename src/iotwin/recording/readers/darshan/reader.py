"""Reads one log, through the child process."""

import atexit
import contextlib
import importlib.util
import marshal
import os
import signal
import struct
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from iotwin.recording.readers.darshan import library
from iotwin.recording.readers.darshan.consistency import check_consistency
from iotwin.recording.readers.darshan.container import check_container, damaged
from iotwin.recording.readers.darshan.decoding import decode
from iotwin.recording.readers.darshan.log import Log
from iotwin.recording.readers.darshan.recompression import readable_copy
from iotwin.support.errors import InputError, RunError

_LOGS_PER_CHILD = 500  # The library leaks a little with every log.


def _library_path() -> Path:
    """libdarshan-util, found without importing `darshan`, which takes a second."""
    spec = importlib.util.find_spec("darshan")
    folders = [Path(sys.prefix, "lib")]
    if spec and spec.origin:
        package = Path(spec.origin).parent
        folders = [package.with_name("darshan.libs"), package / ".dylibs", *folders]
    for folder in folders:
        for pattern in ("libdarshan-util*.so*", "libdarshan-util*.dylib"):
            for found in sorted(folder.glob(pattern)):
                return found
    raise RunError(
        "libdarshan-util, which reads Darshan logs, is not installed",
        remedy="Install the wheel that holds it: pip install --only-binary darshan darshan==3.5.0",
    )


class _Child:
    """The process that holds the library. It is reused, and replaced after any failure."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.process: subprocess.Popen[bytes] | None = None
        self.served = 0

    def ask(self, path: Path, traces: bool) -> dict[str, Any]:
        with self.lock:
            try:
                return self._exchange(path, traces)
            except BaseException:
                self.stop()
                raise

    def _exchange(self, path: Path, traces: bool) -> dict[str, Any]:
        if self.process is None or self.served >= _LOGS_PER_CHILD or self.process.poll():
            self.stop()
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", library.__file__, _library_path()],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        assert self.process.stdin and self.process.stdout
        self.served += 1
        deadline = 60 + path.stat().st_size // 500_000
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(
                marshal.dumps((os.fsencode(path.absolute()), traces, deadline))
            )
            self.process.stdin.flush()
        head = self.process.stdout.read(8)
        size = struct.unpack("=Q", head)[0] if len(head) == 8 else 0
        message = self.process.stdout.read(size)
        if not size or len(message) < size:
            raise _failure(path, self.process.wait(timeout=deadline), deadline)
        reply: dict[str, Any] | str = marshal.loads(message)
        if isinstance(reply, str):
            raise damaged(path, reply)
        return reply

    def stop(self) -> None:
        process, self.process, self.served = self.process, None, 0
        if process is not None:
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()


def _failure(path: Path, status: int, deadline: int) -> InputError:
    if status == -signal.SIGALRM:
        return damaged(path, f"libdarshan-util did not finish reading it in {deadline} s")
    if status == -signal.SIGKILL:
        return InputError("its reader was killed, probably for lack of memory", place=path)
    return damaged(path, "libdarshan-util crashed on it")


_child = _Child()
atexit.register(_child.stop)
os.register_at_fork(after_in_child=lambda: _Child.__init__(_child))


def read_log(path: Path, *, traces: bool = False) -> Log:
    """A whole, self-consistent log, with its DXT segments if `traces`; else an InputError."""
    container = check_container(path)
    with readable_copy(container) as readable:
        try:
            reply = _child.ask(readable, traces)
        except InputError as error:
            error.place = str(path)
            raise
    log = decode(path, container.version, reply)
    check_consistency(log)
    return log
