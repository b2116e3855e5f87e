"""What Lustre's quotas let this user write, which its free space does not show."""

import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from iotwin.running.tools import run_tool
from iotwin.support.errors import RunError

# KiB used, the soft and the hard limit and the time of grace; then the same for files.
_ROW = re.compile(r"\s(\d+)\*?\s+(\d+)\s+(\d+)\s+(\S+)\s+\d+\*?\s+\d+\s+\d+\s+\S+ *$", re.MULTILINE)


def lustre_quotas(directory: Path) -> Iterator[tuple[str, int]]:
    """Whose quota, and the bytes left of it; only for those that are set and that `lfs` tells."""
    status = directory.stat()
    group = status.st_gid if status.st_mode & stat.S_ISGID else os.getegid()
    if os.geteuid() == 0:
        return
    for owner, number in (("user", os.geteuid()), ("group", group)):
        try:
            said = run_tool(["lfs", "quota", "-q", f"-{owner[0]}", str(number), str(directory)])
        except RunError:
            continue
        for used, soft, hard, grace in _ROW.findall(said)[:1]:
            if limit := int(soft if grace in ("none", "expired") else hard):
                yield owner, max(0, limit - int(used)) * 1024
