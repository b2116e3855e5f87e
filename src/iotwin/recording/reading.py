"""The way to a Recording from a path, whatever its source."""

import os
import re
import signal
import sys
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from iotwin.recording.finding import found_below
from iotwin.recording.model import Recording, Source
from iotwin.recording.readers.darshan import recording as darshan
from iotwin.recording.readers.darshan.container import is_darshan_log, is_parsed_text, open_log
from iotwin.recording.readers.darshan.reader import read_log
from iotwin.recording.readers.dftracer import trace_files
from iotwin.recording.readers.hdf5 import is_trace
from iotwin.recording.readers.own import is_recording
from iotwin.support.errors import InputError, RunError
from iotwin.support.overlaps import note_inputs
from iotwin.support.text import shows

Digest = TypeVar("Digest")

_BATCH = 16
_COUNTERS = re.compile(r"(POSIX|MPIIO_INDEP|STDIO)_OPENS")


class _Reader(NamedTuple):
    recognises: Callable[[Path], bool]
    # Takes the path, whether single calls are wanted, and the directories to keep.
    read: Callable[[Path, bool, Sequence[Path]], Recording]
    # Whether it watches the layers that move bytes. Only such are looked for in directories.
    sees_bytes: bool


def _read_own(
    path: Path, single_calls: bool, only: Sequence[Path], may_sample: bool = False
) -> Recording:
    from iotwin.recording.readers.dftracer import recording as dftracer
    from iotwin.recording.readers.own import recording as own

    return (own.read if is_recording(path) else dftracer.read)(path, only, may_sample)


def _read_trace(path: Path, single_calls: bool, only: Sequence[Path]) -> Recording:
    # It imports polars, which would slow the diagnosis of a log.
    from iotwin.recording.readers.hdf5.recording import read

    return read(path)


_READERS: dict[Source, _Reader] = {
    "trace": _Reader(is_trace, _read_trace, sees_bytes=False),
    "recording": _Reader(
        lambda path: is_recording(path) or bool(trace_files(path)), _read_own, sees_bytes=True
    ),
    "log": _Reader(
        lambda path: is_darshan_log(path) or is_parsed_text(path),
        lambda path, single, _: darshan.read(path, single),
        sees_bytes=True,
    ),
}


def source_of(path: Path) -> Source | None:
    """What the path is meant as. It may still be damaged."""
    return next((source for source, reader in _READERS.items() if reader.recognises(path)), None)


def sees_bytes(path: Path) -> bool:
    """Whether the path is a recording of POSIX, stdio and MPI-IO calls, as a log is."""
    return any(reader.sees_bytes and reader.recognises(path) for reader in _READERS.values())


def read_recording(
    path: Path, *, single_calls: bool = False, only: Sequence[Path] = (), may_sample: bool = False
) -> Recording:
    """Without `single_calls`, a source that also has sums may leave its single calls unread.
    What no reader recognises is refused with the reason that it is not a log.
    With `may_sample`, a very long recording is of use to the fitter alone."""
    note_inputs(path)
    source = source_of(path) or "log"
    if only and source != "recording":
        raise InputError("--only needs a recording made by 'iotwin record' or DFTracer", place=path)
    if may_sample and source == "recording":
        return _read_own(path, single_calls, only, may_sample)
    return _READERS[source].read(path, single_calls, only)


def find_recordings(inputs: Iterable[Path]) -> list[Path]:
    """The files given, and in sorted order what `sees_bytes` below the directories given."""
    found: list[Path] = []
    for path in (inputs := list(inputs)):
        is_folder = path.is_dir() and not sees_bytes(path)
        if not (own := found_below(path, sees_bytes) if is_folder else [path]):
            raise InputError(
                "this directory holds no Darshan logs or recordings",
                place=path,
                remedy="Logs may be packed with gzip one by one. Unpack a tar or zip file first.",
            )
        found += own
    note_inputs(*found)
    resolved = cache(Path.resolve)
    distinct = {resolved(path.parent) / path.name: path for path in found}
    kept = [path for real, path in distinct.items() if not _is_packed_copy(real, distinct)]
    return _without_repeats(kept, set(inputs))


def _is_packed_copy(path: Path, found: Container[Path]) -> bool:
    """'gunzip -k' leaves both forms of one log side by side."""
    if path.suffix != ".gz" or path.with_suffix("") not in found:
        return False
    try:
        with open_log(path) as packed, open_log(path.with_suffix("")) as plain:
            return packed.read() == plain.read()
    except InputError:
        return False  # Its reader will say why.


def _without_repeats(paths: list[Path], named: set[Path]) -> list[Path]:
    """A log's texts often lie beside it, and must not count as further jobs."""
    forms = {one: 2 - shows(one, _COUNTERS) if is_parsed_text(one) else 0 for one in paths}
    if len(set(forms.values())) < 2:
        return paths
    fullest: dict[object, Path] = {}
    repeats = set()
    for path in sorted(paths, key=forms.__getitem__):
        try:
            job = read_log(path).job
        except InputError:
            continue  # Its reader will say why.
        other = fullest.setdefault((job.job_id, int(job.start), job.ranks), path)
        if forms[other] < forms[path]:
            repeats.add(path)
            if path in named:
                remedy = "Give only the binary log, or join its two texts into one file."
                raise InputError(f"this is the same log as {other}", place=path, remedy=remedy)
    return [path for path in paths if path not in repeats]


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
