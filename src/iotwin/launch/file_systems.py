"""What kind of file system a directory lies on."""

import re
from pathlib import Path


def file_system_type(directory: Path) -> str:
    """As the mount table names it: `lustre`, `ext4`, `fuse.ceph-fuse`, or `unknown`."""
    try:
        mounts = Path("/proc/self/mounts").read_text(errors="replace").splitlines()
    except OSError:
        return "unknown"
    directory = directory.resolve()
    depth, kind = -1, "unknown"
    for fields in map(str.split, mounts):
        point = Path(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), fields[1]))
        if directory.is_relative_to(point) and len(point.parts) >= depth:
            depth, kind = len(point.parts), fields[2]
    return kind
