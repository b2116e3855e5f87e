"""Reads one log."""

from pathlib import Path

from iotwin.recording.readers.darshan.container import check_container, is_parsed_text, open_log
from iotwin.recording.readers.darshan.decoding import decode
from iotwin.recording.readers.darshan.log import Log
from iotwin.recording.readers.darshan.mending import mended
from iotwin.recording.readers.darshan.unpacking import unpack
from iotwin.support.errors import InputError


def read_log(path: Path, *, traces: bool = False) -> Log:
    """A whole, self-consistent log, with its DXT segments if `traces`; else an InputError."""
    if is_parsed_text(path):
        from iotwin.recording.readers.darshan.text import read_text_log

        return read_text_log(path, traces)
    try:
        container = check_container(path)
        with open_log(path) as file:
            reply = unpack(container, file, traces=traces)
    except MemoryError:
        raise InputError("there is too little memory to read it", place=path) from None
    return mended(decode(path, container.version, reply))
