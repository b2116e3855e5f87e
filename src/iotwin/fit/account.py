"""What a twin says about itself. All text is fixed here, and none comes from a log."""

from collections import Counter
from collections.abc import Sequence

from iotwin.recording.readers.darshan import Log
from iotwin.workload.model import Basis

_PARTIAL = ("POSIX", "MPI-IO", "STDIO")


def notes(logs: Sequence[Log], evidence: Counter[str]) -> list[str]:
    modules = {module for log in logs for module in log.modules}
    partial = {module for log in logs for module in log.partial}
    said = [
        f"The log's {module} module is partial: Darshan ran out of room, so the job did more "
        "than this twin does."
        for module in _PARTIAL
        if module in partial
    ]
    if modules & {"DFS", "DAOS"}:
        said.append("DAOS is not supported: the job's DFS and DAOS calls are left out.")
    if not evidence["files"]:
        said.append("The log holds no I/O through POSIX, stdio or MPI-IO, so the twin is empty.")
    if evidence["half_traced"]:
        said.append(
            f"The DXT trace is partial for {evidence['half_traced']:,} of the files, which are "
            "fitted to their counters instead."
        )
    if any(
        module in log.modules and layer not in log.traces
        for log in logs
        for module, layer in (("DXT_POSIX", "posix"), ("DXT_MPIIO", "mpiio"))
    ):
        said.append("The DXT trace was not read; its format may be newer than Darshan 3.5.0's.")
    if evidence["irregular"]:
        said.append(
            "The DXT trace is too irregular to keep, so files are fitted to their counters."
        )
    if evidence["huge_calls"]:
        said.append("Some calls moved 2 GiB or more; the twin makes and counts several for each.")
    return said


def fitted(logs: Sequence[Log], evidence: Counter[str]) -> list[dict[str, str]]:
    entries: list[tuple[str, Basis, str, object]] = [
        ("bytes, calls and size histograms", "observed", "each file at its topmost layer", True),
        ("numbers of opens, seeks, syncs and collective calls", "observed", "", True),
        ("sizes, offsets, order and ranks of calls", "observed", "from DXT", evidence["traced"]),
        (
            "sizes within a histogram bin",
            "inferred",
            "the four commonest are observed; the others make up the bytes",
            evidence["counted"],
        ),
        ("sizes of stdio calls", "assumed", "equal within a file", evidence["stdio"]),
        ("bytes of each rank", "observed", "files with a record for each rank", evidence["own"]),
        (
            "bytes of each rank",
            "inferred",
            "files of all ranks: from the variance, and the fastest and slowest rank",
            evidence["summed"],
        ),
        (
            "offsets",
            "inferred",
            "from the counts of sequential calls, the strides and the furthest byte",
            evidence["patterned"],
        ),
        (
            "offsets",
            "assumed",
            "a block for each rank, where the log has no pattern",
            evidence["unpatterned"] + evidence["repacked"],
        ),
        ("holes", "assumed", "left out of very sparse files", evidence["packed"]),
        ("which calls are collective", "assumed", "the largest", evidence["mixed"]),
        ("places of opens, seeks and syncs", "inferred", "at pauses, else evenly", True),
        ("bursts and gaps", "observed", "from DXT", evidence["traced"]),
        ("bursts and gaps", "inferred", "from the heat map", evidence["heat"]),
        ("bursts and gaps", "inferred", "from each file's timestamps", evidence["counted"]),
        (
            "barriers",
            "assumed",
            "after each burst, and before reading what another rank wrote",
            any(log.job.ranks > 1 for log in logs),
        ),
        ("inputs", "inferred", "what is read before it is written is prepared", True),
    ]
    return [
        {"quantity": quantity, "basis": basis, "note": note}
        for quantity, basis, note, applies in entries
        if applies and evidence["files"]
    ]
