"""One process's file of a trace or a recording. docs/tracing.md describes its blocks."""

import os
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iotwin.support.errors import InputError, refuse_newer
from iotwin.support.overlaps import note_inputs

BATCH_ROWS = 2**18
_FEW_BYTES = 128
MAX_BLOCK_BYTES = 2**24
MAX_BLOCK_ROWS = 2**16

_START = struct.Struct("<8sI")
_FRAME = struct.Struct("<III")

Integers = NDArray[np.int64]


class DamageError(ValueError):
    """The file contradicts its format."""


class Format(NamedTuple):
    name: str
    magic: bytes
    version: int
    columns: tuple[str, ...]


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


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    note_inputs(path)
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", place=path) from None
    except (ValueError, LookupError, struct.error) as error:
        cause = error if isinstance(error, DamageError) else "a block contradicts the format"
        raise InputError(
            f"is damaged: {cause}", place=path, remedy="Move it away to read the other processes."
        ) from None


def whole_blocks(file: BinaryIO, form: Format) -> Iterator[Block]:
    """The blocks, up to where a kill or a full disk cut the file off."""
    length = os.fstat(file.fileno()).st_size
    start = file.read(_START.size)
    if not form.magic.startswith(start[: len(form.magic)]):
        raise InputError(f"is not an iotwin {form.name}", place=file.name)
    if len(start) == _START.size:
        refuse_newer(form.name, _START.unpack(start)[1], form.version, file.name)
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
    if len(data) <= _FEW_BYTES:
        return _decode_few(data)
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


def _decode_few(data: bytes) -> NDArray[np.uint64]:
    """Each of thousands of short processes has a dozen short columns, where numpy is slower."""
    values, value, shift = [], 0, 0
    for byte in data:
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80 and shift <= 70:
            values.append(value % 2**64)
            value = shift = 0
    if shift:
        raise DamageError("a number does not end")
    return np.array(values, np.uint64)


def decode_header(payload: bytes) -> dict[str, str]:
    fields = payload.decode(errors="backslashreplace").split("\0")
    header = dict(field.partition("=")[::2] for field in fields)
    if not 0 <= int(header["epoch"]) < 2**62:
        raise DamageError("its clock is impossible")
    return header


def from_launcher(header: dict[str, str], name: str) -> int | None:
    return int(header[name]) if header[name].isdecimal() and len(header[name]) < 8 else None


def decode_definitions(payload: bytes) -> tuple[list[int], list[str]]:
    (size,) = struct.unpack_from("<I", payload)
    numbers = decode_numbers(payload[4 : 4 + size]).tolist()
    return numbers, payload[4 + size :].decode(errors="backslashreplace").split("\0")


def rows_in(payload: bytes) -> int:
    rows: int = struct.unpack_from("<I", payload)[0]
    if not 0 < rows <= MAX_BLOCK_ROWS:
        raise DamageError(f"a block claims {rows:,} events")
    return rows


def event_batches(
    file: BinaryIO, event_blocks: list[Block], form: Format
) -> Iterator[dict[str, Integers]]:
    previous: dict[str, int] = {}
    payloads: list[bytes] = []
    rows = 0
    for block in event_blocks:
        payloads.append(block.read(file))
        rows += rows_in(payloads[-1])
        if rows >= BATCH_ROWS or block is event_blocks[-1]:
            columns = _decode_events(payloads, previous, form.columns)
            previous = {name: int(values[-1]) for name, values in columns.items()}
            yield columns
            payloads, rows = [], 0


def _decode_events(
    payloads: Sequence[bytes], previous: dict[str, int], names: Sequence[str]
) -> dict[str, Integers]:
    """The columns of consecutive blocks. Values are differences, which go on from `previous`."""
    sizes = struct.Struct(f"<{1 + len(names)}I")
    pieces: list[list[bytes]] = [[] for _ in names]
    total = 0
    for payload in payloads:
        total += (rows := rows_in(payload))
        offset = sizes.size
        for column, size in zip(pieces, sizes.unpack_from(payload)[1:], strict=True):
            column.append(payload[offset : offset + size] if size else bytes(rows))
            offset += size
    columns = {}
    for name, column in zip(names, pieces, strict=True):
        coded = decode_numbers(b"".join(column))
        if len(coded) != total:
            raise DamageError(f"the column '{name}' has {len(coded):,} of {total:,} values")
        changes = (coded >> np.uint64(1)).view(np.int64) ^ -(coded & np.uint64(1)).view(np.int64)
        columns[name] = np.cumsum(changes) + previous.get(name, 0)
    return columns
