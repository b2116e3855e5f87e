"""The list of what iotwin put into an output directory, which tells its files from people's."""

import hashlib
import os
import re
from pathlib import Path

from iotwin.support.errors import InputError, os_errors_as

# A line for each folder and file. That of a file begins with its SHA-256 and two spaces.
INVENTORY = ".iotwin-files"
# What a command that is under way keeps in a directory, and what a mount point comes with.
_NO_CONTENT = (".iotwin-draft-", ".iotwin-records-", "lost+found")
# Copying a directory gives its files slightly different times.
_COPYING_SECONDS = 2
_UNLISTED = f"which iotwin did not create, unless the hidden file {INVENTORY} was lost"


def entries(directory: Path) -> list[Path]:
    return sorted(one for one in directory.iterdir() if not one.name.startswith(_NO_CONTENT))


def write_inventory(directory: Path) -> None:
    digests = {name: _digest(directory / name) for name in _names(directory)}
    lines = (f"{digest}  {name}\n" if digest else f"{name}\n" for name, digest in digests.items())
    (directory / INVENTORY).write_bytes(os.fsencode("".join(lines)))


def read_inventory(directory: Path) -> dict[str, str]:
    """The digest of each name, or "" where it has none, as in the first release's."""
    if not os.path.isfile(path := directory / INVENTORY):
        return {}
    with os_errors_as(InputError, "cannot be read", path):
        text = os.fsdecode(path.read_bytes())
    lines = re.findall(r"^(?:([0-9a-f]{64})  )?(.+?)\r?\n", text, re.MULTILINE)
    return {name: digest for digest, name in lines}


def refuse_others_files(directory: Path) -> None:
    """Of a directory that is to be replaced."""
    own = read_inventory(directory)
    for name in _names(directory):
        if name not in own:
            cause = "which iotwin did not create" if own else _UNLISTED
        elif _is_changed(directory, name, own[name]):
            cause = "which has been changed since iotwin wrote it"
        else:
            continue
        raise InputError(
            f"holds '{name}', {cause}",
            place=directory,
            remedy="Move that away, or choose another output; --force replaces only iotwin's own.",
        )


def refuse_incomplete(directory: Path, unchanging: str) -> None:
    """Of a directory that is read: all that it was made with is there, and `unchanging` intact."""
    for name, digest in read_inventory(directory).items():
        if not (path := directory / name).exists():
            raise InputError(f"is incomplete: {name} is missing", place=directory)
        if name == unchanging and digest and digest != _digest(path):
            raise InputError("has been cut or changed since iotwin wrote it", place=path)


def _is_changed(directory: Path, name: str, digest: str) -> bool:
    if (path := directory / name).is_symlink():
        return True
    if digest:
        return digest != _digest(path)
    written = (directory / INVENTORY).stat().st_mtime
    return path.is_file() and path.stat().st_mtime > written + _COPYING_SECONDS


def _digest(path: Path) -> str:
    if not path.is_file():
        return ""
    with os_errors_as(InputError, "cannot be read", path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _names(directory: Path) -> list[str]:
    tops = [top for top in entries(directory) if top.name != INVENTORY]
    return [
        str(one.relative_to(directory)) for top in tops for one in (top, *sorted(top.rglob("*")))
    ]
