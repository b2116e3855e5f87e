"""The child process that calls libdarshan-util, which can abort on a damaged log.

It runs as a script on the standard library alone, so that it starts in milliseconds. Requests and
replies are marshalled, and a reply holds the library's records as raw bytes in native order.
"""

import contextlib
import ctypes
import marshal
import os
import signal
import struct
import sys
from collections.abc import Iterator
from ctypes import POINTER, byref, c_char, c_char_p, c_int, c_int64, c_uint64, c_void_p, string_at
from typing import Any

# Module: the prefix of its tables of names, then its words of header, integers and floats.
COUNTED = {
    "POSIX": ("posix", 2, 69, 17),
    "MPI-IO": ("mpiio", 2, 51, 17),
    "STDIO": ("stdio", 2, 14, 15),
    "H5F": ("h5f", 2, 3, 5),
    "H5D": ("h5d", 3, 94, 17),
}
TRACED = ("DXT_POSIX", "DXT_MPIIO")
_TRACE_HEADER = struct.Struct("=Qqq64sqq")
_SEGMENT_SIZE = 32
_COMPONENT = struct.Struct("=7q16s")


class _Job(ctypes.Structure):
    _fields_ = [("numbers", c_int64 * 7), ("metadata", c_char * 1024)]


class _Module(ctypes.Structure):
    _fields_ = [("name", c_char_p)] + [(n, c_int) for n in ("size", "version", "index", "partial")]


class _Name(ctypes.Structure):
    _fields_ = [("id", c_uint64), ("name", c_void_p)]


class _Mount(ctypes.Structure):
    _fields_ = [("type", c_char * 3015), ("path", c_char * 3015)]


class _Unreadable(Exception):
    pass


def _text(raw: bytes) -> str:
    return raw.split(b"\0", 1)[0].decode(errors="replace")


class _OpenLog:
    def __init__(self, library: ctypes.CDLL, path: bytes) -> None:
        self.library = library
        self.handle = c_void_p(library.darshan_log_open(path))
        if not self.handle:
            raise _Unreadable("libdarshan-util cannot open it")

    def read(self, traces: bool) -> dict[str, Any]:
        reply = self.job()
        reply["names"] = self.names()
        reply["counter_names"] = {module: self.counter_names(module) for module in COUNTED}
        reply["modules"] = {}
        for name, index, partial in self.modules():
            reply["modules"][name] = partial
            records = self.records(name, index)
            if name in COUNTED:
                size = 8 * sum(COUNTED[name][1:])
                reply[name] = b"".join([string_at(record, size) for record in records])
            elif name == "LUSTRE":
                reply[name] = [_layout(record) for record in records]
            elif name == "HEATMAP":
                reply[name] = [_heat(record) for record in records]
            elif name in TRACED and traces:
                # Darshan after 3.5.0 changed its traces, and the counters are of use without them.
                with contextlib.suppress(_Unreadable):
                    reply[name] = [_trace(record) for record in records]
        self.library.darshan_log_close(self.handle)
        return reply

    def job(self) -> dict[str, Any]:
        job, command = _Job(), ctypes.create_string_buffer(8192)
        mounts, count = POINTER(_Mount)(), c_int()
        if (
            self.library.darshan_log_get_job(self.handle, byref(job)) < 0
            or self.library.darshan_log_get_exe(self.handle, command) < 0
        ):
            raise _Unreadable("its job record cannot be read")
        # The runtime may cut the mount table short, which does no harm to the rest.
        if self.library.darshan_log_get_mounts(self.handle, byref(mounts), byref(count)) < 0:
            count.value = 0
        listed = [(_text(m.path), _text(m.type)) for m in mounts[: count.value]] if count else []
        self.library.darshan_free(mounts)
        return {
            "job": list(job.numbers),
            "metadata": _text(job.metadata),
            "command": _text(command.value),
            "mounts": listed,
        }

    def names(self) -> dict[int, str]:
        records, count = POINTER(_Name)(), c_int(-1)
        self.library.darshan_log_get_name_records(self.handle, byref(records), byref(count))
        if count.value < 0:
            raise _Unreadable("its file names cannot be read")
        names = {}
        for record in records[: count.value]:
            names[record.id] = _text(string_at(record.name))
            self.library.darshan_free(c_void_p(record.name))
        self.library.darshan_free(records)
        return names

    def modules(self) -> list[tuple[str, int, bool]]:
        modules, count = POINTER(_Module)(), c_int()
        self.library.darshan_log_get_modules(self.handle, byref(modules), byref(count))
        found = [
            (m.name.decode(), m.index, bool(m.partial))
            if m.name
            else (f"module {m.index}", m.index, False)
            for m in modules[: count.value]
        ]
        self.library.darshan_free(modules)
        return found

    def records(self, name: str, index: int) -> Iterator[int]:
        """Each record's address, valid until the next. Unlike PyDarshan, this heeds errors."""
        while True:
            record = c_void_p()
            status = self.library.darshan_log_get_record(self.handle, index, byref(record))
            if status < 0:
                raise _Unreadable(
                    f"its {name} records cannot be read; they may also come from a Darshan "
                    "newer than 3.5.0"
                )
            if status == 0 or record.value is None:
                return
            yield record.value
            self.library.darshan_free(record)

    def counter_names(self, module: str) -> list[str]:
        prefix, _, integers, floats = COUNTED[module]
        return [
            (counter or b"").decode().split("_", 1)[1]
            for table, count in (("counter_names", integers), ("f_counter_names", floats))
            for counter in (c_char_p * count).in_dll(self.library, f"{prefix}_{table}")
        ]


def _layout(record: int) -> tuple[int, int, list[tuple[Any, ...]], tuple[int, ...]]:
    file, rank, count, stripes, components, targets = struct.unpack(
        "=QqqqQQ", string_at(record, 48)
    )
    raw = string_at(components, count * _COMPONENT.size) if count > 0 else b""
    listed = [(*fields[:7], _text(fields[7])) for fields in _COMPONENT.iter_unpack(raw)]
    ids = struct.unpack(f"={stripes}q", string_at(targets, 8 * stripes)) if stripes > 0 else ()
    return file, rank, listed, ids


def _heat(record: int) -> tuple[int, int, float, bytes, bytes]:
    api, rank, width, bins, written, read = struct.unpack("=QqdqQQ", string_at(record, 48))
    return api, rank, width, string_at(written, 8 * bins), string_at(read, 8 * bins)


def _trace(record: int) -> tuple[int, int, str, int, bytes]:
    file, rank, _, host, writes, reads = _TRACE_HEADER.unpack(string_at(record, _TRACE_HEADER.size))
    segments = string_at(record + _TRACE_HEADER.size, _SEGMENT_SIZE * (writes + reads))
    return file, rank, _text(host), writes, segments


def serve(library_path: str) -> None:
    library = ctypes.CDLL(library_path)
    library.darshan_log_open.restype = c_void_p
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C, and ends this child.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # The library prints some complaints on standard output.
    while True:
        try:
            path, traces, deadline = marshal.load(sys.stdin.buffer)
        except EOFError:
            return
        signal.alarm(deadline)  # Fatal, even inside the library.
        reply: dict[str, Any] | str
        try:
            reply = _OpenLog(library, path).read(traces)
        except _Unreadable as error:
            reply = str(error)
        signal.alarm(0)
        message = marshal.dumps(reply)
        replies.write(struct.pack("=Q", len(message)))
        replies.write(message)
        replies.flush()


if __name__ == "__main__":
    serve(sys.argv[1])
