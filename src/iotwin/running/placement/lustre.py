"""Lustre layouts, in the structures that lustre_user.h defines."""

import errno
import fcntl
import os
import platform
import re
import secrets
import struct
from dataclasses import replace
from pathlib import Path

from iotwin.running.placement.layout import ALL_TARGETS, PROBE, Layout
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
# LL_IOC_LOV_SETSTRIPE. Up to Lustre 2.16, the attribute takes a first target of 0 to mean any.
_SET_STRIPE = 0x8008669A if platform.machine().startswith("ppc") else 0x4008669A


def _encode(wanted: Layout, inherited: Layout) -> bytes:
    """What is not asked for is spelt out, since Lustre would take it from the whole file system's
    default, and not from the directory's."""
    count = wanted.stripes or inherited.stripes or 0
    size = wanted.stripe_size or inherited.stripe_size or 0
    target = next(iter(wanted.targets), inherited.pool)
    is_ost = bool(wanted.targets) and target.isdigit()
    first, pool = (int(target), inherited.pool) if is_ost else (_WILDCARD, target)
    count = _WILDCARD if count == ALL_TARGETS else count
    plain = _PLAIN.pack(_V3 if pool else _V1, _RAID0, b"", size, count, first)
    return plain + (pool.encode().ljust(_POOL_NAME_BYTES, b"\0") if pool else b"")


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
    return Layout(last.stripes, last.stripe_size, tuple(targets), last.pool)


def _decode_plain(data: bytes) -> Layout:
    magic, _, _, size, count, _ = _PLAIN.unpack_from(data)
    if magic not in (_V1, _V3, _SPECIFIC):
        raise OSError(errno.EINVAL, f"the layout is of an unknown kind, {magic:#x}")
    first = _PLAIN.size + (0 if magic == _V1 else _POOL_NAME_BYTES)
    objects = (_OBJECT.unpack_from(data, first + n * _OBJECT.size) for n in range(count))
    pool = data[_PLAIN.size : first].split(b"\0")[0].decode(errors="replace")
    return Layout(count, size, tuple(str(index) for (index,) in objects), pool)


def is_progressive(data: bytes) -> bool:
    return data.startswith(struct.pack("=I", _COMPOSITE_V1))


def default_stripes(data: bytes) -> int:
    """Of a directory's plain layout, which lists no objects; 0 if it is cut short."""
    return int(_PLAIN.unpack_from(data)[4]) if len(data) >= _PLAIN.size else 0


def active_targets(directory: Path) -> list[str]:
    """Those of the directory's pool, if it has one."""
    listed = run_tool(["lfs", "osts", str(directory)])
    active = re.findall(r"^(\d+): (\S+) ACTIVE$", listed, re.MULTILINE)
    if (name := _default_pool(directory)) and (pool := _pools(directory).get(name)):
        members = run_tool(["lfs", "pool_list", pool]).split()
        return [index for index, name in active if name in members]
    return [index for index, _ in active]


def _default_pool(directory: Path) -> str:
    """Of a plain layout."""
    try:
        data = os.getxattr(directory, ATTRIBUTE)
    except OSError:
        return ""
    name = data[_PLAIN.size :] if data.startswith(struct.pack("=I", _V3)) else b""
    return name[:_POOL_NAME_BYTES].split(b"\0")[0].decode(errors="replace")


def _pools(directory: Path) -> dict[str, str]:
    """Each pool's full name, FILESYSTEM.POOL, by its own."""
    listed = run_tool(["lfs", "pool_list", str(directory)])
    return {name: full for full, name in re.findall(r"^([\w-]+\.(\S+))$", listed, re.MULTILINE)}


class Lustre:
    name = "Lustre"
    most_observed = 16384

    def __init__(self) -> None:
        self._inherited: Layout | None = None
        self._known_pools: dict[str, str] = {}
        # Of the inherited pool, as `lfs` lists them.
        self._members: str | None = None

    def is_target(self, text: str) -> bool:
        """An OST's index, or a pool's name."""
        return re.fullmatch(r"[\w-]{1,15}", text, re.ASCII) is not None

    def check(self, wanted: Layout) -> None:
        if (wanted.stripes or 0) > MOST_STRIPES:
            raise InputError(f"Lustre takes up to {MOST_STRIPES:,} stripes")
        if (size := wanted.stripe_size or 0) % _SIZE_STEP or size >= 2**32:
            raise InputError("Lustre's stripe size is a multiple of 64 KiB, below 4 GiB")
        if any(target.isdigit() and int(target) >= _WILDCARD for target in wanted.targets[:1]):
            raise InputError(f"Lustre has no OST {wanted.targets[0]}")

    def set_default(self, directory: Path, wanted: Layout) -> None:
        os.setxattr(directory, ATTRIBUTE, _encode(wanted, self._inherit(directory)))

    def create(self, path: Path, wanted: Layout) -> None:
        inherited = self._inherit(path.parent)
        for target in wanted.targets[:1]:
            self._check_pool(target, path.parent)
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | _DELAY_OBJECTS, 0o666)
        try:
            fcntl.ioctl(descriptor, _SET_STRIPE, _encode(wanted, inherited))
        except OSError as error:
            if error.errno != errno.EINVAL or not self._leaves(inherited.pool, wanted, path.parent):
                raise
            fcntl.ioctl(descriptor, _SET_STRIPE, _encode(wanted, replace(inherited, pool="")))
        finally:
            os.close(descriptor)

    def _leaves(self, pool: str, wanted: Layout, directory: Path) -> bool:
        """Only an OST that is named, and known to lie outside the pool, takes a file out of it."""
        if not (pool and wanted.targets and wanted.targets[0].isdigit()):
            return False
        if self._members is None and (full_name := _pools(directory).get(pool)):
            self._members = run_tool(["lfs", "pool_list", full_name])
        return (
            self._members is not None and f"-OST{int(wanted.targets[0]):04x}" not in self._members
        )

    def _inherit(self, directory: Path) -> Layout:
        """What a file gets unasked. A run's directories are new, so one answers for all."""
        if self._inherited is None:
            probe = directory / f"{PROBE}-{secrets.token_hex(4)}"
            probe.touch(exist_ok=False)
            try:
                found = self.read(probe)
            finally:
                probe.unlink()
            # A first component on the metadata server has no stripes, and its size is no stripe's.
            self._inherited = found if found.stripes else Layout()
        return self._inherited

    def _check_pool(self, target: str, directory: Path) -> None:
        """Lustre would store an unknown pool's name, and then take any OST."""
        if target.isdigit() or target in self._known_pools:
            return
        self._known_pools = _pools(directory)
        if target not in self._known_pools:
            known = ", ".join(self._known_pools) or "none"
            raise InputError(
                f"the target '{target}' is neither a directory nor a pool",
                remedy=f"Lustre's pools here: {known}.",
            )

    def read(self, path: Path) -> Layout:
        return decode(os.getxattr(path, ATTRIBUTE))
