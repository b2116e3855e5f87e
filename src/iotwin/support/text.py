"""Reading text files as people save them."""

import codecs
import io
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar, cast

from iotwin.support.errors import InputError, os_errors_as
from iotwin.support.overlaps import note_inputs
from iotwin.support.units import format_bytes

Value = TypeVar("Value")

MAX_TEXT_BYTES = 512 * 2**20
MAX_FILES = 100_000
# gzip, bzip2, xz, Zstandard and zip.
_PACKED = (b"\x1f\x8b", b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"PK\x03\x04")
# Control characters, line breaks, and what stands for bytes that are no text.
_NOT_IN_A_LINE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
# A terminal's colour codes, and NULs.
_UNPRINTED = re.compile(r"\x1b\[[0-9;]*[mK]|\x00")


def is_one_line(text: str) -> bool:
    return bool(text.strip()) and not _NOT_IN_A_LINE.search(text)


def legible(value: Value) -> Value:
    """With \\xe9 for each byte of a path that is not UTF-8, which polars and matplotlib refuse.
    Lists, tuples and the values of dictionaries are looked into."""
    made: Any = value
    if isinstance(value, str) and not value.isascii():
        made = re.sub(r"[\ud800-\udfff]", lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", value)
    elif isinstance(value, dict):
        made = {key: legible(item) for key, item in value.items()}
    elif isinstance(value, list | tuple):
        made = type(value)(map(legible, value))
    return cast(Value, made)


def one_line(text: str) -> str:
    """A validator of names."""
    if not is_one_line(text):
        raise ValueError("expected one line of text")
    return text


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """UTF-8, UTF-16 with a byte-order mark, or Windows-1252, with any line ends made "\\n"."""
    note_inputs(path)
    with os_errors_as(InputError, "cannot be read", path), path.open("rb") as file:
        is_too_long = path.stat().st_size > limit or len(data := file.read(limit + 1)) > limit
    if is_too_long:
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


def read_printed(path: Path) -> str:
    """A job's output. Any program may have written into it, so stray bytes do not spoil it."""
    with os_errors_as(InputError, "cannot be read", path):
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(
                f"is larger than the limit of {format_bytes(MAX_TEXT_BYTES)}",
                place=path,
                remedy="Copy the benchmark's lines to a file of their own.",
            )
        text = "".join(_pieces(path))
    return unicodedata.normalize("NFKC", _UNPRINTED.sub("", text))


def _pieces(path: Path) -> Iterator[str]:
    """Whole lines, about a MiB at a time. A program, an archive or a data file gives none."""
    with path.open("rb") as file:
        encoding = _unicode(file.peek(2))
        with io.TextIOWrapper(file, encoding, errors="replace") as text:
            if (start := text.read(4096)).count("\0") > 4:
                return
            while piece := start + text.read(2**20) + text.readline(2**20):
                yield piece
                start = ""


def shows(path: Path, signs: re.Pattern[str]) -> bool:
    """Whether these signs stand anywhere in a text file, or in one of a directory's."""
    if path.is_dir():
        return any(shows(file, signs) for file in islice(_files_in(path), MAX_FILES))
    try:
        return any(map(signs.search, _pieces(path)))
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
    note_inputs(*files.values())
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
        start = file.read(262)
        if start.startswith(_PACKED) or start[257:] == b"ustar":
            cause = "is compressed" if start.startswith(_PACKED) else "is a tar archive"
            raise InputError(
                cause, place=path, remedy="Unpack it first; save a spreadsheet as CSV."
            )


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"is damaged: {error}", place=path) from None
