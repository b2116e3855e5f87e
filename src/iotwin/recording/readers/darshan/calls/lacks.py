"""What a log lacks. None of this text comes from a log."""

from collections.abc import Iterator

from iotwin.recording.readers.darshan.calls.pools import Pool
from iotwin.recording.readers.darshan.calls.suspicions import suspicions
from iotwin.recording.readers.darshan.log import Log
from iotwin.workload.lacks import Lack

IRREGULAR = Lack(
    kind="untraced",
    sentence="The DXT trace is too irregular to keep, so files are fitted to their counters.",
)


def half_traced(files: int) -> list[Lack]:
    sentence = (
        "The DXT trace is partial for {files} of the files, which are fitted to their counters "
        "instead."
    )
    return [Lack(kind="untraced", sentence=sentence, files=files)] * bool(files)


def unplaced_renames(count: int) -> list[Lack]:
    sentence = "The log does not show when {requests} of the renames came, so the twin omits them."
    return [Lack(kind="renames", sentence=sentence, requests=count)] * bool(count)


def lacks_of(log: Log, pool: Pool) -> Iterator[Lack]:
    for module in ("POSIX", "MPI-IO", "STDIO"):
        if module in log.partial:
            yield Lack(
                kind="partial",
                sentence=f"The log's {module} module is partial: Darshan ran out of room, so the "
                "job did more than this twin does.",
            )
    yield from (Lack(kind="mended", sentence=note) for note in log.notes)
    if {"DFS", "DAOS"}.intersection(log.modules):
        sentence = "DAOS is not supported: the job's DFS and DAOS calls are left out."
        yield Lack(kind="unsupported", sentence=sentence)
    if any(
        module in log.modules and layer not in log.traces
        for module, layer in (("DXT_POSIX", "posix"), ("DXT_MPIIO", "mpiio"))
    ):
        sentence = (
            "The job has a DXT trace, but the twin is fitted without it. Either the log was given "
            "as text that leaves the trace out, or the trace is from a Darshan newer than 3.5.0."
        )
        yield Lack(kind="untraced", sentence=sentence)
    yield from suspicions(log, pool)
