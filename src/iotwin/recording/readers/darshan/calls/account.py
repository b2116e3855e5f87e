"""What the calls of a log rest on. None of this text comes from a log."""

from functools import cache

from iotwin.workload.model import Basis, Fitted

DESCRIPTION = "An I/O twin, fitted to what Darshan recorded of one job."

# Each begins with the mark of the rows for which it holds.
_GROUNDS: list[tuple[str, str, Basis, str]] = [
    ("any", "bytes, calls and size histograms", "observed", "of the calls that the program made"),
    ("any", "numbers of opens, seeks, syncs and collective calls", "observed", ""),
    ("traced", "sizes, offsets, order and ranks of calls", "observed", "from DXT"),
    (
        "counted",
        "sizes within a histogram bin",
        "inferred",
        "the four commonest are observed; the others make up the bytes",
    ),
    ("stdio", "sizes of stdio calls", "assumed", "equal, or arrays among small fields"),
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
    ("scattered", "file views", "inferred", "even pieces, like the POSIX calls beneath"),
    ("sieved", "file views", "inferred", "data sieving, from the POSIX bytes beneath"),
    ("aggregated", "collective buffering", "inferred", "from the POSIX calls beneath"),
    ("packed", "holes", "assumed", "left out of very sparse files"),
    ("mixed", "which calls are collective", "assumed", "the largest"),
    ("threads", "threads", "inferred", "from calls and openings that overlap in one rank"),
    ("renamed", "renames", "inferred", "observed in number; each follows a close"),
    ("placed", "places of opens, seeks and syncs", "inferred", "at pauses, else evenly"),
    ("traced", "bursts and gaps", "observed", "from DXT"),
    ("heat", "bursts and gaps", "inferred", "from the heat map"),
    ("counted", "bursts and gaps", "inferred", "from each file's timestamps"),
]
GROUNDS = [Fitted(quantity=what, basis=basis, note=note) for _, what, basis, note in _GROUNDS]


@cache
def basis_of(*marks: str) -> int:
    return sum(1 << at for at, (mark, *_) in enumerate(_GROUNDS) if mark in ("any", *marks))
