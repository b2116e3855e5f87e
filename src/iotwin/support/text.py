"""Reading text files as people save them."""

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from iotwin.support.errors import InputError, os_errors_as
from iotwin.support.units import format_bytes

MAX_TEXT_BYTES = 512 * 2**20
MAX_FILES = 100_000
# gzip, bzip2, xz, Zstandard and zip.
_PACKED = (b"\x1f\x8b", b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"PK\x03\x04")
# Control characters, line breaks, and what stands for bytes that are no text.
_NOT_IN_A_LINE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def is_one_line(text: str) -> bool:
    return bool(text.strip()) and not _NOT_IN_A_LINE.search(text)


def one_line(text: str) -> str:
    """A validator of names."""
    if not is_one_line(text):
        raise ValueError("expected one line of text")
    return text


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """UTF-8, UTF-16 with a byte-order mark, or Windows-1252, with any line ends made "\\n"."""
    with os_errors_as(InputError, "cannot be read", path), path.open("rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise InputError(f"is larger than the limit of {format_bytes(limit)}", place=path)
    for encoding in ("utf-16",) if _unicode(data) == "utf-16" else ("utf-8-sig", "cp1252"):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
    refuse_packed(path)
    raise InputError("is not a text file", place=path, remedy="If it is text, save it as UTF-8.")


def glance(path: Path, size: int) -> str:
    """The start of a file, to tell its kind by. What is no text is replaced."""
    with path.open("rb") as file:
        data = file.read(size)
    return data.decode(_unicode(data), errors="replace")


def shows(path: Path, signs: re.Pattern[str]) -> bool:
    """Whether a file's first MiB has these signs, or that of one of a directory's first files."""
    if path.is_dir():
        return any(shows(file, signs) for file in islice(_files_in(path), 200))
    try:
        return signs.search(glance(path, 2**20)) is not None
    except OSError:
        return False


def files_with(paths: Sequence[Path], signs: re.Pattern[str]) -> list[Path]:
    """Each once. Directories are searched."""
    files: dict[Path, Path] = {}
    for path in paths:
        inside = sorted(islice(_files_in(path), MAX_FILES + 1)) if path.is_dir() else [path]
        if len(inside) > MAX_FILES:
            raise InputError(f"holds more than {MAX_FILES:,} files", place=path)
        files |= {file.resolve(): file for file in inside if shows(file, signs)}
    return list(files.values())


def _files_in(directory: Path) -> Iterator[Path]:
    return (path for path in directory.rglob("*") if path.is_file())


def _unicode(data: bytes) -> str:
    return "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def refuse_packed(path: Path) -> None:
    """For a file that no reader took, such as the archive that a vendor sends back."""
    if not path.is_file():
        return
    with suppress(OSError), path.open("rb") as file:
        if file.read(8).startswith(_PACKED):
            raise InputError(
                "is compressed", place=path, remedy="Unpack it first; save a spreadsheet as CSV."
            )


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"is damaged: {error}", place=path) from None
