"""The process's encodings and standard streams, set once so that no command has to care."""

import io
import locale
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from iotwin.support.errors import RunError


def restart_in_utf8() -> None:
    """Files and their names must not depend on the locale. Python settles that as it starts, and
    its option, unlike PYTHONUTF8, does not reach the user's own commands."""
    if sys.getfilesystemencoding() != "utf-8" and sys.argv[1:] and "utf8" not in sys._xoptions:
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


def restore_locale_variable() -> None:
    """In the C locale Python sets LC_CTYPE, and the user's commands must not get it."""
    with suppress(OSError):
        given = Path("/proc/self/environ").read_bytes().split(b"\0")
        os.environ.pop("LC_CTYPE", None)
        for name, _, value in (entry.partition(b"=") for entry in given):
            if name == b"LC_CTYPE":
                os.environb[name] = value


class _Stream(io.FileIO):
    """After its first failure it discards all. Remarks that are lost must not end a run."""

    is_broken = False

    def write(self, data: Any) -> int:
        try:
            return len(data) if self.is_broken else super().write(data)
        except OSError as error:
            self.is_broken = True
            if self.fileno() == 2:
                return len(data)
            if isinstance(error, BrokenPipeError):
                raise
            raise RunError(
                f"cannot be written: {error.strerror}", place="standard output"
            ) from None


def prepare_streams() -> None:
    for descriptor in range(3):
        try:
            os.fstat(descriptor)
        except OSError:
            # Otherwise the next file to be opened gets this number, and with it what is printed.
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)
    if sys.stdout is sys.__stdout__:
        sys.stdout = _reopened(1, sys.stdout)
    if sys.stderr is sys.__stderr__:
        sys.stderr = _reopened(2, sys.stderr)


def _reopened(descriptor: int, old: TextIO | None) -> TextIO:
    """In the terminal's encoding. Where the locale names none but ASCII, that is UTF-8 today."""
    encoding = old.encoding if old and os.environ.get("PYTHONIOENCODING") else locale.getencoding()
    return io.TextIOWrapper(
        io.BufferedWriter(_Stream(descriptor, "w", closefd=False)),
        "utf-8" if encoding in ("ANSI_X3.4-1968", "US-ASCII") else encoding,
        "backslashreplace",
        line_buffering=descriptor == 2 or os.isatty(descriptor),
    )
