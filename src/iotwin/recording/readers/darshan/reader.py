"""Reads one log, or many on all cores."""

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
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from iotwin.recording.readers.darshan import library
from iotwin.recording.readers.darshan.consistency import check_consistency
from iotwin.recording.readers.darshan.container import check_container, damaged
from iotwin.recording.readers.darshan.decoding import decode
from iotwin.recording.readers.darshan.log import Log
from iotwin.recording.readers.darshan.recompression import readable_copy
from iotwin.support.errors import InputError, RunError

Digest = TypeVar("Digest")

_LOGS_PER_CHILD = 500  # The library leaks a little with every log.
_LOGS_PER_BATCH = 16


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


def _digest_each(
    digest: Callable[[Log], Digest], paths: Sequence[Path], traces: bool
) -> list[tuple[Path, Digest | InputError]]:
    outcomes: list[tuple[Path, Digest | InputError]] = []
    for path in paths:
        try:
            outcomes.append((path, digest(read_log(path, traces=traces))))
        except InputError as error:
            outcomes.append((path, error.with_traceback(None)))
    return outcomes


def map_logs(
    digest: Callable[[Log], Digest], paths: Sequence[Path], *, traces: bool = False
) -> Iterator[tuple[Path, Digest | InputError]]:
    """Each path in order with its log's digest, or with the reason that it cannot be read.

    Beyond a few dozen logs, `digest` runs in a process on each core, so it must be a module-level
    function. Only digests come back, and each process holds one log at a time.
    """
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    workers = min(cores, len(paths) // _LOGS_PER_BATCH)
    if workers < 2:
        for path in paths:
            yield from _digest_each(digest, [path], traces)
        return
    from concurrent.futures import Future, ProcessPoolExecutor
    from concurrent.futures.process import BrokenProcessPool
    from multiprocessing import get_context

    pool = ProcessPoolExecutor(
        workers, get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_IGN)
    )
    pending: deque[Future[list[tuple[Path, Digest | InputError]]]] = deque()
    try:
        for at in range(0, len(paths), _LOGS_PER_BATCH):
            batch = paths[at : at + _LOGS_PER_BATCH]
            pending.append(pool.submit(_digest_each, digest, batch, traces))
            if len(pending) > 8 * workers:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    except BrokenProcessPool:
        raise RunError("a process that was reading logs died, perhaps for lack of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)
