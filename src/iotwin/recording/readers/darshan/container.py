"""Checks a log's header and compressed regions."""

import bz2
import gzip
import io
import os
import re
import stat
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from iotwin.support.errors import InputError, os_errors_as
from iotwin.support.text import glance

MAGIC = 6567223
VERSIONS = ("3.00", "3.10", "3.20", "3.21", "3.41")
INFLATED_LIMIT = 16 << 30
# A log that was packed with gzip is unpacked in memory.
UNPACKED_LIMIT = 1 << 30
_GZIP = b"\x1f\x8b"
_OTHER_PACKERS = {b"BZh": "bzip2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zstd"}
_NAMED = re.compile(r"\.darshan(_partial)?(\.(gz|bz2|xz|zst))?$")
_ZLIB, _BZIP2, _UNCOMPRESSED = range(3)
_COMPRESSION_AT = 16
# Small bites bound both zlib's output and the copy left in `unused_data`.
_BITE = 4096
_LARGEST_PIECE = 1 << 22
_TEXT = re.compile(r"(^|[\r\n])\W*# darshan log version: ")

# An offset and a length.
Region = tuple[int, int]


@dataclass(frozen=True)
class Container:
    path: Path
    version: str
    byte_order: str
    compression: int
    table_at: int
    # As the header lists them: the names, and then every module, present or not.
    table: list[Region]
    # Those that hold data, in the file's order, beginning with the job's.
    regions: list[Region]
    # Of each module's records, and a bit for each module that ran out of room.
    versions: tuple[int, ...]
    partial: int


def damaged(path: Path, cause: str) -> InputError:
    return InputError(
        f"this Darshan log is damaged: {cause}",
        place=path,
        remedy="Copy it again from where Darshan wrote it, or record the job again.",
    )


def _byte_order(head: bytes) -> str | None:
    for order in "<>":
        if head[8:16] == struct.pack(f"{order}q", MAGIC):
            return order
    return None


def is_parsed_text(path: Path) -> bool:
    """Whether darshan-parser or darshan-dxt-parser printed the file."""
    try:
        return path.is_file() and _TEXT.search(glance(path, 4096)) is not None
    except OSError:
        return False


def is_darshan_log(path: Path) -> bool:
    """Whether a file is meant as a log, by its name or its header. It may still be damaged."""
    if not path.is_file():
        return False
    if _NAMED.search(path.name):
        return True
    try:
        with path.open("rb") as file:
            is_packed = file.peek(2).startswith(_GZIP)
            head = (gzip.GzipFile(fileobj=file) if is_packed else file).read(16)
    except (OSError, EOFError, zlib.error):
        return False
    return _byte_order(head) is not None


@contextmanager
def open_log(path: Path) -> Iterator[BinaryIO]:
    """The log's bytes, unpacked if it was packed with gzip."""
    with os_errors_as(InputError, "cannot be read", path):
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError("not a Darshan log: it is not a regular file", place=path)
        with path.open("rb") as file:
            yield _unpacked(path, file) if file.peek(2).startswith(_GZIP) else file


def _unpacked(path: Path, file: BinaryIO) -> BinaryIO:
    whole, packed = io.BytesIO(), gzip.GzipFile(fileobj=file)
    try:
        if _byte_order(head := packed.read(16)) is None:
            raise InputError(
                "not a Darshan log: it is gzip data that holds something else",
                place=path,
                remedy="Unpack it first, if it is an archive of logs or the text of a log.",
            )
        whole.write(head)
        while whole.write(packed.read(_LARGEST_PIECE)):
            if whole.tell() > UNPACKED_LIMIT:
                raise InputError(
                    f"this log unpacks to over {UNPACKED_LIMIT >> 30} GiB, which is the limit for "
                    "a log packed with gzip; unpack it with gunzip",
                    place=path,
                )
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise damaged(path, "its gzip data is cut short or fails its checksum") from None
    whole.seek(0)
    return whole


def check_container(path: Path) -> Container:
    """The layout of a log whose regions are all there and pass their checksums."""
    with open_log(path) as file:
        container = read_header(path, file)
        _check_regions(container, file)
        return container


def read_header(path: Path, file: BinaryIO) -> Container:
    head = file.read(2048)
    order = _byte_order(head)
    if order is None:
        raise _foreign(path, head)
    version = head[:8].rstrip(b"\0").decode("latin-1")
    if not re.fullmatch(r"[0-9]\.[0-9][0-9]", version):
        raise damaged(path, "its header has no format version")
    if version not in VERSIONS:
        raise InputError(
            f"this Darshan log has format {version}; iotwin reads {VERSIONS[0]} to {VERSIONS[-1]}",
            place=path,
        )
    table_at, modules = (32, 64) if version == "3.41" else (24, 16)
    header_size = table_at + 16 * (modules + 1) + 4 * modules
    if len(head) < header_size:
        raise damaged(path, "it is cut short inside its header")
    numbers = struct.unpack_from(f"{order}{2 * (modules + 1)}Q", head, table_at)
    table = list(zip(numbers[::2], numbers[1::2], strict=True))
    regions = sorted((at, size) for at, size in table if size)
    file_size = file.seek(0, os.SEEK_END)
    declared = max((at + size for at, size in regions), default=file_size)
    if declared > file_size:
        raise damaged(path, f"it is cut short, at {file_size:,} of {declared:,} bytes")
    job_end = regions[0][0] if regions else file_size
    regions.insert(0, (header_size, job_end - header_size))
    starts = [at for at, _ in regions[1:]] + [file_size]
    if job_end <= header_size or starts != [at + size for at, size in regions]:
        raise damaged(path, "the table of regions in its header does not match the file")
    # Old headers hold the compression in one byte, followed by padding that may be anything.
    compression = head[_COMPRESSION_AT]
    if version == "3.41" and order == ">":
        compression = compression or head[_COMPRESSION_AT + 3]
    if compression not in (_ZLIB, _BZIP2, _UNCOMPRESSED):
        raise damaged(path, "its header names an unknown compression")
    versions = struct.unpack_from(f"{order}{modules}I", head, header_size - 4 * modules)
    (partial,) = struct.unpack_from(f"{order}24xQ" if version == "3.41" else f"{order}20xI", head)
    return Container(path, version, order, compression, table_at, table, regions, versions, partial)


def _check_regions(container: Container, file: BinaryIO) -> None:
    inflated = 0
    for region in () if container.compression == _UNCOMPRESSED else container.regions:
        for piece in inflate(container, file, region):
            if (inflated := inflated + len(piece)) > INFLATED_LIMIT:
                raise InputError(
                    f"this log inflates to over {INFLATED_LIMIT >> 30} GiB, which is the limit",
                    place=container.path,
                )


def _foreign(path: Path, head: bytes) -> InputError:
    if not head:
        return InputError("not a Darshan log: the file is empty", place=path)
    for sign, tool in _OTHER_PACKERS.items():
        if head.startswith(sign):
            return InputError(
                f"not a Darshan log until it is unpacked with '{tool} -d'",
                place=path,
                remedy="Unpack it first. Only a log packed with gzip is read as it is.",
            )
    remedy = ""
    if head.startswith(b"version https://git-lfs"):
        remedy = "It is a Git LFS pointer. Fetch the log with `git lfs pull`."
    elif re.search(rb"\s(X_POSIX|POSIX_OPENS)\s", head):
        remedy = "It is a part of a log's text. Keep the lines at its top that begin with '#'."
    return InputError("not a Darshan log", place=path, remedy=remedy)


def inflate(container: Container, file: BinaryIO, region: Region) -> Iterator[bytes]:
    """A region, piece by piece. It holds one stream for each rank that wrote."""
    path, (at, size) = container.path, region
    begin = zlib.decompressobj if container.compression == _ZLIB else bz2.BZ2Decompressor
    file.seek(at)
    if container.compression == _UNCOMPRESSED:
        yield file.read(size)
        return
    stream: zlib._Decompress | bz2.BZ2Decompressor | None = None
    try:
        for done in range(0, size, _BITE):
            pending = file.read(min(_BITE, size - done))
            while pending:
                stream = stream or begin()
                yield from _drain(stream, pending)
                pending, stream = (stream.unused_data, None) if stream.eof else (b"", stream)
    except (zlib.error, OSError, ValueError):
        raise damaged(path, f"the region at byte {at:,} fails its checksum") from None
    if stream is not None:
        raise damaged(path, f"the region at byte {at:,} ends in the middle of its data")


def _drain(stream: "zlib._Decompress | bz2.BZ2Decompressor", data: bytes) -> Iterator[bytes]:
    if not isinstance(stream, bz2.BZ2Decompressor):
        yield stream.decompress(data)
        return
    # Even one bite of bzip2 can hold gigabytes.
    yield stream.decompress(data, _LARGEST_PIECE)
    while not (stream.eof or stream.needs_input):
        yield stream.decompress(b"", _LARGEST_PIECE)
