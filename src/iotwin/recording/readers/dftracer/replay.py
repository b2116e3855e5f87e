"""Plays a trace's calls on a model of names and descriptors, for what the recorder would have seen:
handles, offsets, failures and which files were there."""

import errno
import os
import re
from collections import defaultdict
from dataclasses import dataclass

from iotwin.recording.files import id_of
from iotwin.recording.readers.dftracer.lines import Call, Trace, Traced
from iotwin.recording.readers.own.events import OPERATIONS, Mark, Opening

_CALLS = {
    operation: re.compile(f"(?:{names})(?:64)?(?:_unlocked)?")
    for operation, names in {
        "open": "f?open|openat|creat",
        "close": "f?close",
        "read": "p?read|p?readv|fread|fgets|f?getc",
        "write": "p?write|p?writev|fwrite|fputs|f?putc",
        "seek": "lseek|fseeko?|ftello?|rewind",
        "flush": "fflush",
        "sync": "fsync",
        "data_sync": "fdatasync",
        "truncate": "f?truncate",
        "allocate": "(posix_)?fallocate",
        "stat": "(__)?[lf]?x?stat",
        "list": "opendir",
        "unlink": "unlink|remove",
        **{name: name for name in ("access", "readlink", "mkdir", "rmdir", "rename", "link")},
        **{name: name for name in ("chdir", "mmap")},
        # These ask nothing of storage.
        "": "fcntl|dup[23]?|umask|f(un|try)?lockfile|ungetc|feof|ferror|fileno|setv?buf|clearerr",
    }.items()
}
_ON_HANDLE = re.compile("close|read|write|seek|flush|sync|data_sync|allocate|mmap")
# Linux's flags of `open`.
_FLAGS = {
    0o100: Opening.CREATE,
    0o200: Opening.EXCLUSIVE,
    0o1000: Opening.TRUNCATE,
    0o2000: Opening.APPEND,
    0o10000: Opening.DATA_SYNC,
    0o4000000: Opening.SYNC,
    0o40000: Opening.DIRECT,
}
_MODES = {"r": 0, "w": 0o1101, "a": 0o2101}
_COPIES = (0, 1030)  # The commands of `fcntl` that duplicate a descriptor.
_NEEDS = {"read": Opening.READS, "write": Opening.WRITES}
_STREAM_BUFFER = 4096


@dataclass(eq=False, slots=True)
class Row:
    process: Traced
    operation: str
    thread: int
    start: int
    duration: int = 0
    name: str = ""
    to: str = ""
    flags: int = 0
    handle: int = 0
    offset: int = 0
    size: int = -1
    result: int = 0
    detail: int = 0
    other: int = 0


@dataclass(eq=False)
class _Handle:
    opening: Row
    descriptor: int | None
    position: int = 0
    seeks: int = 0
    is_used: bool = False
    # The transfer that a stream's buffer still has room in.
    buffered: Row | None = None


class Replay:
    def __init__(self, trace: Trace) -> None:
        self.rows: list[Row] = []
        self.unknown = self.copied = self.unnamed = self.unnamed_bytes = 0
        self.mapped: list[tuple[Traced, str, int]] = []
        self._trace = trace
        self._open: dict[tuple[Traced, str], list[_Handle]] = defaultdict(list)
        self._sizes: dict[str, int] = defaultdict(int)
        # The sizes of those in which the job found more than it had written.
        self._filled: dict[str, int] = {}
        operations = {
            name: next((one for one, names in _CALLS.items() if names.fullmatch(name)), None)
            for name in {call.name for call in trace.calls}
        }
        for call in sorted(trace.calls, key=lambda call: call.start):
            operation = operations[call.name]
            if not call.file:
                self.unnamed += bool(operation)
                self.unnamed_bytes += max(_moved(call), 0) if operation in _NEEDS else 0
                continue
            if operation:
                self._play(call, operation)
            self.unknown += operation is None
            self.copied += call.name.startswith("dup") or (
                call.name.startswith("fcntl") and call.how in _COPIES
            )
        for handle in (one for own in self._open.values() for one in own if not one.is_used):
            # Since release 2 an open has no result, but nothing follows one that failed.
            if handle.descriptor is None and not handle.opening.detail & Opening.CREATE:
                _fail(handle.opening)
        self._settle_names()

    def _name(self, folder: str, text: str) -> str:
        text = self._trace.texts.get(text[1:], text[1:]) if text.startswith("\0") else text
        return "/" + os.path.normpath(os.path.join(folder, text)).lstrip("/")

    def _play(self, call: Call, operation: str) -> None:
        process, result = call.process, call.result
        name = self._name(process.folder, call.file)
        row = Row(process, operation, call.thread, call.start, call.duration, name)
        if operation == "chdir":
            process.folder = name
        elif operation == "open":
            self._opened(call, row)
        elif _ON_HANDLE.fullmatch(operation) or call.name.startswith(("__f", "fstat", "ftrunc")):
            handle = self._handle(call, row)
            row.name, row.handle, handle.is_used = handle.opening.name, handle.opening.handle, True
            if operation in ("read", "write"):
                self._transfer(call, row, handle)
                return
            handle.buffered = handle.buffered if call.name.startswith("ftell") else None
            if operation == "close":
                self._open[process, self._name("/", call.file)].remove(handle)
            elif operation == "mmap":
                self.mapped.append((process, row.name, call.size))
            elif operation == "seek" and (result or 0) >= 0:
                is_told = call.name.startswith(("lseek", "ftell"))
                base = {1: handle.position, 2: self._sizes[row.name]}.get(int(call.how), 0)
                position = (result or 0) if is_told else max(base + (call.offset or 0), 0)
                if (
                    call.how == os.SEEK_END
                    and position - (call.offset or 0) > self._sizes[row.name]
                ):
                    self._sizes[row.name] = self._filled[row.name] = position - (call.offset or 0)
                handle.seeks += position != handle.position
                handle.position = position
        elif operation in ("rename", "link"):
            row.to = self._name(process.folder, call.second)
            self._sizes[row.to] = self._sizes[name]
        if operation in ("truncate", "allocate"):
            row.offset, row.size = call.offset or 0, call.size
            self._sizes[row.name] = max(
                row.offset + row.size, self._sizes[row.name] * (operation == "allocate")
            )
        elif operation in ("stat", "open"):
            row.size = self._sizes[row.name]
        elif operation == "list":
            row.size, row.flags = 0, Mark.DIRECTORY
        if operation in OPERATIONS:
            self.rows.append(row)

    def _opened(self, call: Call, row: Row) -> None:
        if call.name.startswith("openat"):
            row.name = self._name(row.name, call.second)
        flags = 0o1101 if call.name.startswith("creat") else call.how
        if isinstance(flags, str):
            flags = _MODES.get(flags[:1], 0) & ~3 | 2 if "+" in flags else _MODES.get(flags[:1], 0)
        row.detail = min(flags & 3, 2) + 1 | sum(own for bit, own in _FLAGS.items() if flags & bit)
        row.flags = Mark.DIRECTORY * bool(flags & 0o200000)
        if (call.result or 0) < 0:
            _fail(row)
            return
        if row.detail & Opening.TRUNCATE:
            self._sizes[row.name] = 0
        self._hold(call, row, call.result)

    def _hold(self, call: Call, row: Row, descriptor: int | None) -> _Handle:
        row.handle, row.other = len(self.rows) + 1, id_of(row.name) >> 1
        own = self._open[call.process, self._name("/", call.file)]
        own.append(_Handle(row, descriptor))
        return own[-1]

    def _handle(self, call: Call, row: Row) -> _Handle:
        """Without a descriptor, the name's latest opening that allows the call, by its thread."""
        key = self._name("/", call.file)
        if own := self._open[call.process, key]:
            return max(
                reversed(own),
                key=lambda one: (
                    call.descriptor is not None and one.descriptor == call.descriptor,
                    one.opening.detail & _NEEDS.get(row.operation, 0),
                    one.opening.thread == call.thread,
                ),
            )
        parent = self._trace.processes.get((call.process.host, call.process.parent))
        above = self._open[parent, key][-1:] if parent else []
        name = above[0].opening.name if above else row.name
        implied = Row(
            call.process, "inherit", call.thread, call.start - 1, name=name, detail=3, result=3
        )
        handle = self._hold(call, implied, call.descriptor)
        self.rows.append(implied)
        for one in above:
            one.is_used, handle.position = True, one.position
        return handle

    def _transfer(self, call: Call, row: Row, handle: _Handle) -> None:
        moved = _moved(call)
        row.offset = handle.position if call.offset is None else call.offset
        if row.operation == "write" and handle.opening.detail & Opening.APPEND:
            row.offset = self._sizes[row.name]
        row.size, row.result = max(call.size * call.unit, moved, 0), moved
        row.other, handle.seeks = handle.seeks, 0
        if moved < 0 or row.offset < 0:
            row.flags, row.result, row.offset = Mark.FAILED, errno.EIO, 0
            self.rows.append(row)
            return
        handle.opening.detail |= _NEEDS[row.operation]  # Its true opening may not have been traced.
        end = row.offset + moved
        handle.position = end if call.offset is None else handle.position
        if moved and end > self._sizes[row.name]:
            self._sizes[row.name] = end
            if row.operation == "read":
                self._filled[row.name] = end
        last = handle.buffered
        if last and last.operation == row.operation and last.result < _STREAM_BUFFER:
            last.size, last.result = last.result + row.size, last.result + moved
        elif moved or not call.is_stream or row.operation == "read":
            handle.buffered = row if call.is_stream else None
            self.rows.append(row)

    def _settle_names(self) -> None:
        """A name was there before the job, unless the first call that tells shows otherwise."""
        exists: dict[str, bool] = {}
        moved = {row.to for row in self.rows}
        for row in self.rows:
            is_found = not row.detail & Opening.CREATE or (
                row.name in self._filled and not row.detail & Opening.TRUNCATE
            )
            if row.operation not in ("open", "inherit") or row.flags & Mark.FAILED:
                if row.to or row.operation in ("open", "mkdir"):
                    exists.setdefault(row.to or row.name, False)
            elif row.name not in exists:
                exists[row.name] = is_found
                # A directory that holds an input was there, even if the job tried to make it.
                if is_found and moved.isdisjoint(above := _above(row.name)):
                    exists |= dict.fromkeys(above, True)
        for name in {row.name for row in self.rows} - exists.keys():
            exists[name] = all(exists.get(folder, True) for folder in _above(name))
        for row in self.rows:
            is_there = exists[row.name]
            if row.flags & Mark.FAILED or row.operation in ("read", "write", "close"):
                continue
            if row.detail & Opening.TRUNCATE or row.operation in ("truncate", "unlink", "rename"):
                self._filled.pop(row.name, None)
            elif row.operation in ("open", "stat") and is_there:
                row.size = max(row.size, self._filled.get(row.name, 0))
            if row.operation in ("open", "inherit"):
                row.flags |= Mark.EXISTED * (is_there or not row.detail & Opening.CREATE)
                exists[row.name] = True
            elif row.operation == "mkdir":
                exists[row.name] = True
                if is_there:
                    _fail(row, errno.EEXIST)
            elif not (is_there or row.handle):
                _fail(row)
            elif row.operation in ("unlink", "rmdir", "rename", "link"):
                exists |= {row.name: row.operation == "link", row.to: True}


def _moved(call: Call) -> int:
    """Negative if the transfer failed."""
    moved = call.size if call.result is None else call.result
    return int(moved >= 0) if call.name.endswith(("getc", "putc")) else moved * call.unit


def _above(name: str) -> list[str]:
    return [name[:at] for at, letter in enumerate(name) if at and letter == "/"]


def _fail(row: Row, cause: int = errno.ENOENT) -> None:
    row.flags, row.result, row.handle, row.other = row.flags | Mark.FAILED, cause, 0, 0
