"""Reading text files as people save them."""

import codecs
import json
from pathlib import Path
from typing import Any

from iotwin.model.errors import InputError
from iotwin.model.units import format_bytes

MAX_TEXT_BYTES = 512 * 2**20


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """UTF-8, UTF-16 with a byte-order mark, or Windows-1252, with any line ends made "\\n"."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", place=path) from None
    if len(data) > limit:
        raise InputError(f"is larger than the limit of {format_bytes(limit)}", place=path)
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if wide else ("utf-8-sig", "cp1252"):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise InputError("is not a text file", place=path, remedy="If it is text, save it as UTF-8.")


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"is damaged: {error}", place=path) from None
