"""Lustre layouts through the extended attribute `lustre.lov`, as lustre_user.h defines it."""

import errno
import os
import re
import struct
from pathlib import Path

from iotwin.running.placement.layout import ALL_TARGETS, Layout
from iotwin.running.tools import run_tool
from iotwin.support.errors import InputError

ATTRIBUTE = "lustre.lov"
_PLAIN = struct.Struct("=II16sIHH")
_OBJECT = struct.Struct("=20xI")
_COMPOSITE = struct.Struct("=I10xH16x")
_COMPONENT = struct.Struct("=4xI16xII16x")
_V1, _V3, _SPECIFIC, _COMPOSITE_V1 = 0x0BD10BD0, 0x0BD30BD0, 0x0BD50BD0, 0x0BD60BD0
_RAID0 = 1
_POOL_NAME_BYTES = 16
_HAS_OBJECTS = 0x10
# As a count it means all targets, and as the first target any; 0 would pin OST 0.
_WILDCARD = 0xFFFF
MOST_STRIPES = 2000
_SIZE_STEP = 64 * 1024
# Together these make Lustre put off allocating objects until a layout is set.
_DELAY_OBJECTS = os.O_NOCTTY | os.O_ASYNC


def encode(wanted: Layout) -> bytes:
    count = _WILDCARD if wanted.stripes == ALL_TARGETS else wanted.stripes or 0
    first = int(wanted.targets[0]) if wanted.targets else _WILDCARD
    return _PLAIN.pack(_V1, _RAID0, b"", wanted.stripe_size or 0, count, first)


def decode(data: bytes) -> Layout:
    """Of a progressive layout: the last component in use, with the targets of all."""
    try:
        magic, count = _COMPOSITE.unpack_from(data)
        if magic != _COMPOSITE_V1:
            return _decode_plain(data)
        starts = range(_COMPOSITE.size, _COMPOSITE.size + count * _COMPONENT.size, _COMPONENT.size)
        parts = [
            _decode_plain(data[offset : offset + size])
            for flags, offset, size in (_COMPONENT.unpack_from(data, start) for start in starts)
            if flags & _HAS_OBJECTS
        ]
    except struct.error:
        raise OSError(errno.EINVAL, "the layout is cut short") from None
    last = parts[-1] if parts else Layout()
    targets = dict.fromkeys(target for part in parts for target in part.targets)
    return Layout(last.stripes, last.stripe_size, tuple(targets))


def _decode_plain(data: bytes) -> Layout:
    magic, _, _, size, count, _ = _PLAIN.unpack_from(data)
    if magic not in (_V1, _V3, _SPECIFIC):
        raise OSError(errno.EINVAL, f"the layout is of an unknown kind, {magic:#x}")
    first = _PLAIN.size + (0 if magic == _V1 else _POOL_NAME_BYTES)
    objects = (_OBJECT.unpack_from(data, first + n * _OBJECT.size) for n in range(count))
    return Layout(count, size, tuple(str(index) for (index,) in objects))


def is_progressive(data: bytes) -> bool:
    return data.startswith(struct.pack("=I", _COMPOSITE_V1))


def default_stripes(data: bytes) -> int:
    """Of a directory's plain layout, which lists no objects; 0 if it is cut short."""
    return int(_PLAIN.unpack_from(data)[4]) if len(data) >= _PLAIN.size else 0


def active_targets(directory: Path) -> list[str]:
    listed = run_tool(["lfs", "osts", str(directory)])
    return re.findall(r"^(\d+): \S+ ACTIVE$", listed, re.MULTILINE)


class Lustre:
    name = "Lustre"
    most_observed = 16384

    def is_target(self, text: str) -> bool:
        return text.isascii() and text.isdigit()

    def check(self, wanted: Layout) -> None:
        if (wanted.stripes or 0) > MOST_STRIPES:
            raise InputError(f"Lustre takes up to {MOST_STRIPES:,} stripes")
        if (size := wanted.stripe_size or 0) % _SIZE_STEP or size >= 2**32:
            raise InputError("Lustre's stripe size is a multiple of 64 KiB, below 4 GiB")
        if any(int(target) >= _WILDCARD for target in wanted.targets[:1]):
            raise InputError(f"Lustre has no OST {wanted.targets[0]}")

    def set_default(self, directory: Path, wanted: Layout) -> None:
        os.setxattr(directory, ATTRIBUTE, encode(wanted))

    def create(self, path: Path, wanted: Layout) -> None:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | _DELAY_OBJECTS, 0o666)
        try:
            os.setxattr(descriptor, ATTRIBUTE, encode(wanted))
        finally:
            os.close(descriptor)

    def read(self, path: Path) -> Layout:
        return decode(os.getxattr(path, ATTRIBUTE))
