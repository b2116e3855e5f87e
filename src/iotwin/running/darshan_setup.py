"""Lets Darshan, if a site or --wrap loads it, record the whole of a run."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from iotwin.plan import program as nodes
from iotwin.plan.collectives import WEIGHT
from iotwin.plan.ledger import Where
from iotwin.plan.plan import Plan
from iotwin.plan.terms import RANK_SLOT, Lanes
from iotwin.plan.walk import watch
from iotwin.workload.backends import APIS

# The bytes of each module's record, and the back ends whose files get one. All reach POSIX.
_MODULES = {
    "POSIX,DXT_POSIX": (704, APIS),
    "MPI-IO,DXT_MPIIO": (560, ("mpiio", "hdf5", "pnetcdf")),
    "STDIO": (248, ("stdio",)),
    "H5F,H5D": (992, ("hdf5",)),
}
_SPARE_RECORDS = 1024
_BYTES_OF_NAME = 192  # Its id and its path below the directory, on average.
# Room for so few costs less than finding out which rank uses them.
_FEW_FILES = 4096


def darshan_configuration(plan: Plan, directories: Iterable[Path]) -> str:
    """Makes room for the files of the busiest rank, since every rank takes all of it at its start,
    and lifts the exclusion of /dev/shm and /var/tmp.

    The engine's own files need no exclusion: it reaches them by calls that Darshan does not wrap.
    """
    files, used = min(_files_of_a_rank(plan), 10**6), {one.api for one in plan.program.families}
    lines, memory, directories = [], 0, set(directories)
    for modules, (size, apis) in _MODULES.items():
        records = files * (not used.isdisjoint(apis)) + _SPARE_RECORDS
        lines.append(f"MAX_RECORDS {records} {modules}")
        memory += records * size
    name = max((len(bytes(path)) for path in directories), default=0) + _BYTES_OF_NAME
    lines += [f"MODMEM {memory // 2**20 + 4}", f"NAMEMEM {files * name // 2**20 + 2}"]
    # Darshan splits its lines at spaces and commas, so every unusual character becomes a wildcard.
    patterns = ("^" + re.sub(r"[^A-Za-z0-9/_-]", ".*", str(path)) for path in directories)
    return "\n".join([*lines, *(f"NAME_INCLUDE {pattern} *" for pattern in patterns)]) + "\n"


def _files_of_a_rank(plan: Plan) -> int:
    """At most: all files, or one for each name in the rank's calls."""
    count = sum(int(np.broadcast_to(f.stands_for, len(f.use.index)).sum()) for f in plan.files)
    if count <= _FEW_FILES or plan.uncertain:
        return count
    named = np.zeros(plan.ranks)

    def add(node: nodes.FileNode, lanes: Lanes, _: Where) -> None:
        names = 1 + (isinstance(node, nodes.Meta) and node.to_family is not None)
        ranks, weights = (lanes.spread(lanes.values[slot]) for slot in (RANK_SLOT, WEIGHT))
        named[:] += names * np.bincount(ranks, weights, plan.ranks)

    watch(plan.program, plan.files, (nodes.Open, nodes.Meta), add)
    return int(min(count, named.max()))
