"""CephFS layouts through extended attributes. Objects lie where a hash puts them, so the only
target that can be chosen is a data pool."""

import os
from contextlib import suppress
from pathlib import Path

from iotwin.running.placement.layout import ALL_TARGETS, Layout
from iotwin.support.errors import InputError

_OF_FILE, _OF_DIRECTORY = "ceph.file.layout", "ceph.dir.layout"
_SIZE_STEP = 64 * 1024
_DEFAULTS = {"stripe_unit": str(4 * 2**20), "stripe_count": "1", "object_size": str(4 * 2**20)}


def _fields(path: Path, attribute: str) -> dict[str, str]:
    words = os.getxattr(path, attribute).decode(errors="replace").split()
    return {name: value for name, _, value in (word.partition("=") for word in words)}


def _inherited(directory: Path) -> dict[str, str]:
    """A directory that merely inherits its layout has no attribute of its own."""
    for folder in (directory, *directory.parents):
        with suppress(OSError):
            return _fields(folder, _OF_DIRECTORY)
    return _DEFAULTS


def _changed(fields: dict[str, str], wanted: Layout) -> bytes:
    unit = wanted.stripe_size or int(fields["stripe_unit"])
    fields = fields | {
        "stripe_unit": str(unit),
        "stripe_count": str(wanted.stripes or fields["stripe_count"]),
        # An object holds a whole number of stripe units.
        "object_size": str(-(-int(fields["object_size"]) // unit) * unit),
    }
    if wanted.targets:
        fields["pool"] = wanted.targets[0]
    return " ".join(f"{name}={value}" for name, value in fields.items()).encode()


class CephFS:
    name = "CephFS"
    most_observed = 4096

    def is_target(self, text: str) -> bool:
        return "/" not in text and text.split() == [text] and text not in (".", "..", "~")

    def check(self, wanted: Layout) -> None:
        if wanted.stripes == ALL_TARGETS or (wanted.stripes or 0) >= 2**32:
            raise InputError("CephFS needs a stripe count from 1 to 2^32 - 1")
        if (size := wanted.stripe_size or 0) % _SIZE_STEP or size >= 2**32:
            raise InputError("CephFS's stripe size is a multiple of 64 KiB, below 4 GiB")

    def set_default(self, directory: Path, wanted: Layout) -> None:
        os.setxattr(directory, _OF_DIRECTORY, _changed(_inherited(directory), wanted))
        _commit(directory)

    def create(self, path: Path, wanted: Layout) -> None:
        path.touch(exist_ok=False)
        os.setxattr(path, _OF_FILE, _changed(_fields(path, _OF_FILE), wanted))
        _commit(path)

    def read(self, path: Path) -> Layout:
        fields = _fields(path, _OF_FILE)
        return Layout(int(fields["stripe_count"]), int(fields["stripe_unit"]), (fields["pool"],))


def _commit(path: Path) -> None:
    """Else the first write waits, for up to 5 s, for the metadata server's journal."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
