"""Logs that `darshan-convert --bzip2` made, which the darshan wheel's library cannot inflate."""

import struct
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from iotwin.recording.readers.darshan.container import BZIP2, COMPRESSION_AT, Container, inflate
from iotwin.support.errors import RunError


@contextmanager
def readable_copy(container: Container) -> Iterator[Path]:
    """The log itself, or else a temporary copy that is compressed with zlib."""
    if container.compression != BZIP2:
        yield container.path
        return
    try:
        with tempfile.NamedTemporaryFile(prefix="iotwin-", suffix=".darshan") as copy:
            _recompress(container, copy)
            yield Path(copy.name)
    except OSError as error:
        raise RunError(
            f"this bzip2 log needs a temporary copy, which failed: {error.strerror}",
            place=container.path,
            remedy="Set TMPDIR to a directory with free space.",
        ) from None


def _recompress(container: Container, copy: IO[bytes]) -> None:
    moved = {}
    with container.path.open("rb") as file:
        header = bytearray(file.read(container.regions[0][0]))
        copy.write(header)
        for region in container.regions:
            at, stream = copy.tell(), zlib.compressobj(zlib.Z_BEST_SPEED)
            copy.writelines(map(stream.compress, inflate(container, file, region)))
            copy.write(stream.flush())
            moved[region] = at, copy.tell() - at
    table = [number for entry in container.table for number in moved.get(entry, (0, 0))]
    struct.pack_into(f"{container.byte_order}{len(table)}Q", header, container.table_at, *table)
    # Zero means zlib, in an old header's one byte and its padding as in a new one's four.
    struct.pack_into("4x", header, COMPRESSION_AT)
    copy.seek(0)
    copy.write(header)
    copy.flush()
