"""The bytes of one process's file. docs/tracing.md describes them."""

import os
import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from iotwin.support.errors import InputError, refuse_newer

MAGIC = b"IOTWINH5"
FORMAT_VERSION = 1
MAX_BLOCK_BYTES = 2**24
MAX_BLOCK_ROWS = 2**16
COLUMNS = (
    *("operation", "flags", "object", "thread", "start", "duration", "nested", "overhead"),
    *("bytes", "form", "origin", "cause", "calls"),
)

_START = struct.Struct("<8sI")
_FRAME = struct.Struct("<III")
_EVENT_SIZES = struct.Struct(f"<{1 + len(COLUMNS)}I")

Integers = NDArray[np.int64]


class DamageError(ValueError):
    """The file contradicts its format."""


class Kind(IntEnum):
    HEADER = 1
    DEFINITIONS = 2
    EVENTS = 3
    STATUS = 4


@dataclass(frozen=True, slots=True)
class Block:
    kind: Kind
    offset: int
    size: int
    checksum: int

    def read(self, file: BinaryIO) -> bytes:
        file.seek(self.offset)
        payload = file.read(self.size)
        if zlib.crc32(payload) != self.checksum:
            raise DamageError(f"the block at byte {self.offset:,} fails its checksum")
        return payload


def whole_blocks(file: BinaryIO) -> Iterator[Block]:
    """The blocks, up to where a kill or a full disk cut the file off."""
    length = os.fstat(file.fileno()).st_size
    start = file.read(_START.size)
    if not MAGIC.startswith(start[: len(MAGIC)]):
        raise InputError("is not an iotwin trace", place=file.name)
    if len(start) == _START.size:
        refuse_newer("trace", _START.unpack(start)[1], FORMAT_VERSION, file.name)
    offset = _START.size
    while offset + _FRAME.size <= length:
        file.seek(offset)
        kind, size, checksum = _FRAME.unpack(file.read(_FRAME.size))
        # After a node's crash, a file can end in zeros where data never arrived.
        if kind == size == checksum == 0:
            return
        if not Kind.HEADER <= kind <= Kind.STATUS or size > MAX_BLOCK_BYTES:
            raise DamageError(f"there is no block at byte {offset:,}")
        offset += _FRAME.size + size
        if offset <= length:
            yield Block(Kind(kind), offset - size, size, checksum)


def decode_numbers(data: bytes) -> NDArray[np.uint64]:
    """Unsigned LEB128: seven bits to a byte, lowest first."""
    raw = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(raw < 0x80)
    if len(ends) == len(raw):
        return raw.astype(np.uint64)
    lengths = np.diff(ends, prepend=-1)
    if raw[-1] >= 0x80 or lengths.max() > 10:
        raise DamageError("a number does not end")
    values = raw[ends].astype(np.uint64)
    longer = np.flatnonzero(lengths > 1)
    for back in range(1, int(lengths.max())):
        values[longer] = values[longer] << np.uint64(7) | raw[ends[longer] - back] & 0x7F
        longer = longer[lengths[longer] > back + 1]
    return values


def decode_definitions(payload: bytes) -> tuple[list[int], list[str]]:
    (size,) = struct.unpack_from("<I", payload)
    numbers = decode_numbers(payload[4 : 4 + size]).tolist()
    return numbers, payload[4 + size :].decode(errors="backslashreplace").split("\0")


def rows_in(payload: bytes) -> int:
    rows: int = _EVENT_SIZES.unpack_from(payload)[0]
    if not 0 < rows <= MAX_BLOCK_ROWS:
        raise DamageError(f"a block claims {rows:,} events")
    return rows


def decode_events(payloads: Sequence[bytes], previous: dict[str, int]) -> dict[str, Integers]:
    """The columns of consecutive blocks. Values are differences, which go on from `previous`."""
    pieces: list[list[bytes]] = [[] for _ in COLUMNS]
    total = 0
    for payload in payloads:
        total += (rows := rows_in(payload))
        offset = _EVENT_SIZES.size
        for column, size in zip(pieces, _EVENT_SIZES.unpack_from(payload)[1:], strict=True):
            column.append(payload[offset : offset + size] if size else bytes(rows))
            offset += size
    columns = {}
    for name, column in zip(COLUMNS, pieces, strict=True):
        coded = decode_numbers(b"".join(column))
        if len(coded) != total:
            raise DamageError(f"the column '{name}' has {len(coded):,} of {total:,} values")
        changes = (coded >> np.uint64(1)).view(np.int64) ^ -(coded & np.uint64(1)).view(np.int64)
        columns[name] = np.cumsum(changes) + previous.get(name, 0)
    return columns
