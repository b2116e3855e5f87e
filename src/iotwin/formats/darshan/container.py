"""Checks a log's header and compressed regions, which libdarshan-util takes on trust."""

import bz2
import os
import re
import stat
import struct
import zlib
from pathlib import Path
from typing import BinaryIO

from iotwin.model.errors import InputError

MAGIC = 6567223
VERSIONS = ("3.00", "3.10", "3.20", "3.21", "3.41")
INFLATED_LIMIT = 16 << 30
_ZLIB, _BZIP2, _UNCOMPRESSED = range(3)
_PIECE = 1 << 16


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


def is_darshan_log(path: Path) -> bool:
    """Whether a file is meant as a log, by its name or its header. It may still be damaged."""
    if not path.is_file():
        return False
    if path.suffix in (".darshan", ".darshan_partial"):
        return True
    try:
        with path.open("rb") as file:
            return _byte_order(file.read(16)) is not None
    except OSError:
        return False


def check_container(path: Path) -> str:
    """The format version of a log whose regions are all there and pass their checksums."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError("not a Darshan log: it is not a regular file", place=path)
        with path.open("rb") as file:
            return _check(path, file)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", place=path) from None


def _check(path: Path, file: BinaryIO) -> str:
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
    table = struct.unpack_from(f"{order}{2 * (modules + 1)}Q", head, table_at)
    regions = sorted((at, size) for at, size in zip(table[::2], table[1::2], strict=True) if size)
    file_size = os.fstat(file.fileno()).st_size
    declared = max((at + size for at, size in regions), default=file_size)
    if declared > file_size:
        raise damaged(path, f"it is cut short, at {file_size:,} of {declared:,} bytes")
    job_end = regions[0][0] if regions else file_size
    regions.insert(0, (header_size, job_end - header_size))
    starts = [at for at, _ in regions[1:]] + [file_size]
    if job_end <= header_size or starts != [at + size for at, size in regions]:
        raise damaged(path, "the table of regions in its header does not match the file")
    # Old headers hold the compression in one byte, followed by padding that may be anything.
    compression = head[16] if version != "3.41" or order == "<" else head[16] or head[19]
    if compression not in (_ZLIB, _BZIP2, _UNCOMPRESSED):
        raise damaged(path, "its header names an unknown compression")
    if compression != _UNCOMPRESSED:
        inflated = 0
        for at, size in regions:
            inflated += _inflated_size(path, file, at, size, compression, INFLATED_LIMIT - inflated)
    return version


def _foreign(path: Path, head: bytes) -> InputError:
    if not head:
        return InputError("not a Darshan log: the file is empty", place=path)
    remedy = ""
    if head.startswith(b"\x1f\x8b"):
        remedy = "It is gzip data. Unpack it first; logs of Darshan 2 are not supported."
    elif head.startswith(b"version https://git-lfs"):
        remedy = "It is a Git LFS pointer. Fetch the log with `git lfs pull`."
    elif head.startswith(b"# darshan log version"):
        remedy = "It is darshan-parser's text. Give the binary log that it was printed from."
    return InputError("not a Darshan log", place=path, remedy=remedy)


def _inflated_size(
    path: Path, file: BinaryIO, at: int, size: int, compression: int, limit: int
) -> int:
    """Inflates a region, one stream for each rank that wrote, and keeps none of it."""
    file.seek(at)
    stream: zlib._Decompress | bz2.BZ2Decompressor | None = None
    total = 0
    try:
        for done in range(0, size, _PIECE):
            pending = file.read(min(_PIECE, size - done))
            while pending:
                if stream is None:
                    stream = zlib.decompressobj() if compression == _ZLIB else bz2.BZ2Decompressor()
                # Small bites bound both the output and the copy left in `unused_data`.
                total += len(stream.decompress(pending[:4096]))
                pending = pending[4096:]
                if stream.eof:
                    pending, stream = stream.unused_data + pending, None
                if total > limit:
                    raise InputError(
                        f"this log inflates to over {INFLATED_LIMIT >> 30} GiB, which is the limit",
                        place=path,
                    )
    except (zlib.error, OSError, ValueError):
        raise damaged(path, f"the region at byte {at:,} fails its checksum") from None
    if stream is not None:
        raise damaged(path, f"the region at byte {at:,} ends in the middle of its data")
    return total
