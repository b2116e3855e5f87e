"""The way to a Recording from a path, whatever its source."""

import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from iotwin.recording.finding import found_below
from iotwin.recording.model import Recording, Source
from iotwin.recording.readers.darshan import recording as darshan
from iotwin.recording.readers.darshan.container import is_darshan_log
from iotwin.recording.readers.hdf5 import is_trace
from iotwin.recording.readers.own import is_recording
from iotwin.support.errors import InputError, RunError

Digest = TypeVar("Digest")

_BATCH = 16


class _Reader(NamedTuple):
    recognises: Callable[[Path], bool]
    # Takes the path, whether single calls are wanted, and the directories to keep.
    read: Callable[[Path, bool, Sequence[Path]], Recording]
    # Whether it watches the layers that move bytes. Only such are looked for in directories.
    sees_bytes: bool


def _read_own(path: Path, single_calls: bool, only: Sequence[Path]) -> Recording:
    from iotwin.recording.readers.own.recording import read

    return read(path, only)


def _read_trace(path: Path, single_calls: bool, only: Sequence[Path]) -> Recording:
    # It imports polars, which would slow the diagnosis of a log.
    from iotwin.recording.readers.hdf5.recording import read

    return read(path)


_READERS: dict[Source, _Reader] = {
    "trace": _Reader(is_trace, _read_trace, sees_bytes=False),
    "recording": _Reader(is_recording, _read_own, sees_bytes=True),
    "log": _Reader(
        is_darshan_log, lambda path, single, _: darshan.read(path, single), sees_bytes=True
    ),
}


def source_of(path: Path) -> Source | None:
    """What the path is meant as. It may still be damaged."""
    return next((source for source, reader in _READERS.items() if reader.recognises(path)), None)


def sees_bytes(path: Path) -> bool:
    """Whether the path is a recording of POSIX, stdio and MPI-IO calls, as a log is."""
    return any(reader.sees_bytes and reader.recognises(path) for reader in _READERS.values())


def read_recording(
    path: Path, *, single_calls: bool = False, only: Sequence[Path] = ()
) -> Recording:
    """Without `single_calls`, a source that also has sums may leave its single calls unread.
    What no reader recognises is refused with the reason that it is not a log."""
    source = source_of(path) or "log"
    if only and source != "recording":
        raise InputError("--only needs a recording made by 'iotwin record'", place=path)
    return _READERS[source].read(path, single_calls, only)


def find_recordings(inputs: Iterable[Path]) -> list[Path]:
    """The files given, and in sorted order what `sees_bytes` below the directories given."""
    found: list[Path] = []
    for path in inputs:
        is_folder = path.is_dir() and not sees_bytes(path)
        if not (own := found_below(path, sees_bytes) if is_folder else [path]):
            raise InputError("this directory holds no Darshan logs", place=path)
        found += own
    return list({path.parent.resolve() / path.name: path for path in found}.values())


def _digest_each(
    digest: Callable[[Recording], Digest], paths: Sequence[Path]
) -> list[tuple[Path, Digest | InputError]]:
    outcomes: list[tuple[Path, Digest | InputError]] = []
    for path in paths:
        try:
            outcomes.append((path, digest(read_recording(path))))
        except InputError as error:
            outcomes.append((path, error.with_traceback(None)))
    return outcomes


def map_recordings(
    digest: Callable[[Recording], Digest], paths: Sequence[Path]
) -> Iterator[tuple[Path, Digest | InputError]]:
    """Each path in order with its Recording's digest, or with the reason that it cannot be read.

    Beyond a few dozen paths, `digest` runs in a process on each core, so it must be a module-level
    function. Only digests come back, and each process holds one Recording at a time.
    """
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    workers = min(cores, len(paths) // _BATCH)
    if workers < 2:
        for path in paths:
            yield from _digest_each(digest, [path])
        return
    from concurrent.futures import Future, ProcessPoolExecutor
    from concurrent.futures.process import BrokenProcessPool
    from multiprocessing import get_context

    pool = ProcessPoolExecutor(
        workers, get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_IGN)
    )
    pending: deque[Future[list[tuple[Path, Digest | InputError]]]] = deque()
    try:
        for at in range(0, len(paths), _BATCH):
            batch = paths[at : at + _BATCH]
            pending.append(pool.submit(_digest_each, digest, batch))
            if len(pending) > 8 * workers:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    except BrokenProcessPool:
        raise RunError("a process that was reading logs died, perhaps for lack of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)
