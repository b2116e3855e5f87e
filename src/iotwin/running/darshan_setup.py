"""Lets Darshan, if a site or --wrap loads it, record the whole of a run."""

import re
from collections.abc import Iterable
from pathlib import Path

from iotwin.plan.plan import Plan

_MODULES = "POSIX,MPI-IO,STDIO,H5F,H5D,DXT_POSIX,DXT_MPIIO"
_SPARE_RECORDS = 1024
_BYTES_PER_FILE = 4096


def darshan_configuration(plan: Plan, directories: Iterable[Path]) -> str:
    """Makes room for every file, and lifts the exclusion of /dev/shm and /var/tmp.

    The engine's own files need no exclusion: it reaches them by calls that Darshan does not wrap.
    """
    records = min(sum(len(files.use.index) for files in plan.files), 10**6) + _SPARE_RECORDS
    mebibytes = records * _BYTES_PER_FILE // 2**20 + 4
    lines = [
        f"MAX_RECORDS {records} {_MODULES}",
        f"MODMEM {mebibytes}",
        f"NAMEMEM {mebibytes // 4}",
    ]
    # Darshan splits its lines at spaces and commas, so every unusual character becomes a wildcard.
    patterns = ("^" + re.sub(r"[^A-Za-z0-9/_-]", ".*", str(path)) for path in set(directories))
    return "\n".join([*lines, *(f"NAME_INCLUDE {pattern} *" for pattern in patterns)]) + "\n"
