"""Cuts a log's regions into records, as Darshan 3.5.0 would store them on this machine.

Darshan's own library does the same, but pip cannot supply it for every Python and processor.
"""

import struct
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np

from iotwin.recording.readers.darshan import modules
from iotwin.recording.readers.darshan.container import Container, Region, damaged, inflate
from iotwin.support.units import counted

_METADATA_BYTES = 1024
_SEGMENT_WORDS = 4


class _Cursor:
    """Reads through one inflated region. No count that a log gives is taken on trust."""

    def __init__(self, container: Container, file: BinaryIO, region: Region, what: str) -> None:
        self.data = b"".join(inflate(container, file, region))
        self.at, self.order = 0, container.byte_order
        self.damage = damaged(container.path, f"its {what} cannot be read")

    def take(self, size: int) -> bytes:
        if not 0 <= size <= len(self.data) - self.at:
            raise self.damage
        self.at += size
        return self.data[self.at - size : self.at]

    def fields(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(self.order + layout, self.take(struct.calcsize(self.order + layout)))

    def words(self, count: int) -> Any:
        """Of 8 bytes, in this machine's order."""
        return np.frombuffer(self.take(8 * count), f"{self.order}i8").astype(np.int64, copy=False)

    def records(self, read: Callable[["_Cursor", int], Any], version: int) -> list[Any]:
        found = []
        while self.at < len(self.data):
            found.append(read(self, version))
        return found


def unpack(container: Container, file: BinaryIO, *, traces: bool) -> dict[str, Any]:
    names, *regions = container.table
    parts = _job(_Cursor(container, file, container.regions[0], "job record"), container.version)
    parts["names"] = _names(_Cursor(container, file, names, "file names"), container.version)
    parts["counter_names"], parts["modules"], parts["notes"] = modules.COUNTERS, {}, []
    known = modules.in_header(container.version)
    for place, (region, version) in enumerate(zip(regions, container.versions, strict=True)):
        if not region[1]:
            continue
        name = known[place] if place < len(known) else f"module {place}"
        parts["modules"][name] = bool(container.partial >> place & 1)
        is_trace = name.startswith("DXT")
        if name not in modules.NEWEST or (is_trace and not traces):
            continue
        if version < modules.OLDEST.get(name, 0):
            continue
        # Darshan after 3.5.0 changed its traces, and the counters are of use without them.
        if is_trace and version > modules.NEWEST[name]:
            continue
        if not 0 < version <= modules.NEWEST[name]:
            newer = "; they may also come from a Darshan newer than 3.5.0" * (version > 0)
            raise damaged(container.path, f"its {name} records cannot be read{newer}")
        cursor = _Cursor(container, file, region, f"{name} records")
        parts[name] = (
            cursor.records(_VARYING[name], version)
            if name in _VARYING
            else _counted(cursor, name, version, parts["notes"])
        )
    return parts


def _text(raw: bytes) -> str:
    return raw.split(b"\0", 1)[0].decode(errors="backslashreplace")


def _job(cursor: _Cursor, version: str) -> dict[str, Any]:
    if version == "3.41":
        job = list(cursor.fields("7q"))
    else:
        user, start, end, ranks, job_id = cursor.fields("5q")
        job = [user, start, 0, end, 0, ranks, job_id]
    metadata = _text(cursor.take(_METADATA_BYTES))
    command, *lines = _text(cursor.data[cursor.at :]).split("\n")
    # The runtime may cut the mount table short, which does no harm to the rest.
    mounts = [(words[1], words[0]) for words in map(str.split, lines) if len(words) > 1]
    mounts.sort(key=lambda mount: -len(mount[0]))
    return {"job": job, "metadata": metadata, "command": command, "mounts": mounts}


def _names(cursor: _Cursor, version: str) -> dict[int, str]:
    names: dict[int, str] = {}
    while cursor.at < len(cursor.data):
        (record,) = cursor.fields("Q")
        if version == "3.00":
            name = cursor.take(*cursor.fields("I"))
        else:
            name = cursor.take(cursor.data.find(b"\0", cursor.at) + 1 - cursor.at)
        # Ranks may repeat a name, or leave it empty.
        names[record] = names.get(record) or _text(name)
    return names


def _counted(cursor: _Cursor, module: str, version: int, notes: list[str]) -> Any:
    """A row for each record. Counters that its version lacks are -1, and ids 0."""
    columns = modules.HEADS[module] + modules.COUNTERS[module]
    lacking = " ".join(new for since, new in modules.ADDED[module].items() if since > version)
    stored = [name for name in columns if name not in lacking.split()]
    if (module, version) == ("POSIX", 1):
        stored[8:8] = ["FOPENS", "FREADS", "FWRITES", "FSEEKS"]
    rows = cursor.words(-(-len(cursor.data) // (8 * len(stored))) * len(stored))
    rows = rows.reshape(-1, len(stored))
    if stored == columns:
        return rows
    if "FOPENS" in stored and (is_mixed := rows[:, stored.index("FOPENS")] > 0).any():
        rows = rows[~is_mixed]
        notes.append(
            f"Left out: {counted(is_mixed.sum(), 'record')} in which Darshan 3.0 mixed the calls "
            "of stdio and POSIX."
        )
    words = np.zeros((len(rows), len(columns)), np.int64)
    for at, name in enumerate(columns):
        if name in stored:
            words[:, at] = rows[:, stored.index(name)]
        elif name not in ("file_id", "RENAMED_FROM"):
            (words.view(np.float64) if name.startswith("F_") else words)[:, at] = -1
    return words


def _layout(cursor: _Cursor, version: int) -> tuple[Any, ...]:
    if version == 1:
        file, rank, size, count = cursor.fields("Qq24xqq")
        whole = (size, count, -1, -1, 0, -1, -1, "")
        return file, rank, [whole], tuple(cursor.words(count).tolist())
    file, rank, count, stripes = cursor.fields("Qqqq")
    if count < 1:
        return file, rank, [], ()
    listed = [cursor.fields("7q16s") for _ in range(count)]
    # A stripe size of -1 marks the first component that the runtime left unused.
    used = listed[: [*(fields[0] for fields in listed), -1].index(-1)]
    targets = cursor.words(stripes)[: max(0, sum(fields[1] for fields in used))].tolist()
    return file, rank, [(*fields[:7], _text(fields[7])) for fields in used], tuple(targets)


def _heat(cursor: _Cursor, version: int) -> tuple[Any, ...]:
    api, rank, width, bins = cursor.fields("Qqdq16x")
    return api, rank, width, cursor.words(bins).tobytes(), cursor.words(bins).tobytes()


def _trace(cursor: _Cursor, version: int, *, has_offsets: bool = True) -> tuple[Any, ...]:
    file, rank, host, writes, reads = cursor.fields("Qq8x64sqq")
    if min(writes, reads) < 0:
        raise cursor.damage
    words = cursor.words(_SEGMENT_WORDS * (writes + reads))
    if not has_offsets:
        words = words.copy()
        words[::_SEGMENT_WORDS] = -1
    return file, rank, _text(host), writes, words.tobytes()


# Modules whose records vary in length.
_VARYING: dict[str, Callable[[_Cursor, int], Any]] = {
    "LUSTRE": _layout,
    "HEATMAP": _heat,
    "DXT_POSIX": _trace,
    "DXT_MPIIO": lambda cursor, version: _trace(cursor, version, has_offsets=version > 1),
}
