"""What the calls of a log rest on, and what they lack. None of this text comes from a log."""

from collections import Counter
from functools import cache

from iotwin.recording.readers.darshan.log import Log
from iotwin.workload.model import Basis, Fitted

DESCRIPTION = "An I/O twin, fitted to what Darshan recorded of one job."
HALF_TRACED = (
    "The DXT trace is partial for {:,} of the files, which are fitted to their counters instead."
)
IRREGULAR = "The DXT trace is too irregular to keep, so files are fitted to their counters."

# Each begins with the mark of the rows for which it holds.
_GROUNDS: list[tuple[str, str, Basis, str]] = [
    ("any", "bytes, calls and size histograms", "observed", "each file at its topmost layer"),
    ("any", "numbers of opens, seeks, syncs and collective calls", "observed", ""),
    ("traced", "sizes, offsets, order and ranks of calls", "observed", "from DXT"),
    (
        "counted",
        "sizes within a histogram bin",
        "inferred",
        "the four commonest are observed; the others make up the bytes",
    ),
    ("stdio", "sizes of stdio calls", "assumed", "equal within a file"),
    ("own", "bytes of each rank", "observed", "files with a record for each rank"),
    (
        "summed",
        "bytes of each rank",
        "inferred",
        "files of all ranks: from the variance, and the fastest and slowest rank",
    ),
    (
        "patterned",
        "offsets",
        "inferred",
        "from the counts of sequential calls, the strides and the furthest byte",
    ),
    ("unpatterned", "offsets", "assumed", "a block for each rank, where the log has no pattern"),
    ("packed", "holes", "assumed", "left out of very sparse files"),
    ("mixed", "which calls are collective", "assumed", "the largest"),
    ("placed", "places of opens, seeks and syncs", "inferred", "at pauses, else evenly"),
    ("traced", "bursts and gaps", "observed", "from DXT"),
    ("heat", "bursts and gaps", "inferred", "from the heat map"),
    ("counted", "bursts and gaps", "inferred", "from each file's timestamps"),
]
GROUNDS = [Fitted(quantity=what, basis=basis, note=note) for _, what, basis, note in _GROUNDS]


@cache
def basis_of(*marks: str) -> int:
    return sum(1 << at for at, (mark, *_) in enumerate(_GROUNDS) if mark in ("any", *marks))


def lacks(log: Log) -> Counter[str]:
    said = [
        f"The log's {module} module is partial: Darshan ran out of room, so the job did more "
        "than this twin does."
        for module in ("POSIX", "MPI-IO", "STDIO")
        if module in log.partial
    ]
    if {"DFS", "DAOS"}.intersection(log.modules):
        said.append("DAOS is not supported: the job's DFS and DAOS calls are left out.")
    if any(
        module in log.modules and layer not in log.traces
        for module, layer in (("DXT_POSIX", "posix"), ("DXT_MPIIO", "mpiio"))
    ):
        said.append("The DXT trace was not read; its format may be newer than Darshan 3.5.0's.")
    return Counter(said)
