"""The file system that a directory lies on: its kind, and its free space."""

import re
import shutil
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from iotwin.running.quotas import lustre_quotas
from iotwin.support.errors import InputError
from iotwin.support.units import format_bytes


def file_system_type(directory: Path) -> str:
    """As the mount table names it: `lustre`, `ext4`, `fuse.ceph-fuse`, or `unknown`."""
    try:
        mounts = Path("/proc/self/mounts").read_text(errors="replace").splitlines()
    except OSError:
        return "unknown"
    directory = directory.resolve()
    depth, kind = -1, "unknown"
    for fields in map(str.split, mounts):
        point = Path(unescaped(fields[1]))
        if directory.is_relative_to(point) and len(point.parts) >= depth:
            depth, kind = len(point.parts), fields[2]
    return kind


def unescaped(field: str) -> str:
    """Of a mount table, which writes a space as \\040."""
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field)


def nearest_existing(directory: Path) -> Path:
    """One that is yet to be made will share this one's file system and layout."""
    return next(path for path in (directory, *directory.parents) if path.exists())


def check_space(sizes: Mapping[Path, int]) -> None:
    """Refuses bytes that do not fit, adding up those of directories on one device."""
    needed: Counter[int] = Counter()
    for directory, size in sizes.items():
        absolute = directory.absolute()
        existing = nearest_existing(absolute)
        needed[device := existing.stat().st_dev] += size
        total, _, free = shutil.disk_usage(existing)
        # Some FUSE mounts, CephFS among them, report no size at all.
        limits = [("is free", free)] if total else []
        if file_system_type(existing) == "lustre":
            limits += [(f"is left of the {of}'s quota", n) for of, n in lustre_quotas(existing)]
        for words, room in (limit for limit in limits if limit[1] < needed[device]):
            raise InputError(
                f"not enough space: the run needs {format_bytes(needed[device])}, "
                f"but {format_bytes(room)} {words}",
                place=absolute,
                remedy="Choose another directory, or shrink the workload with 'iotwin transform'.",
            )
