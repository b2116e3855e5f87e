"""The jobs in a folder of logs, each reduced to a few sums."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path

import numpy as np

from iotwin.recording.model import Recording
from iotwin.recording.nodes import Stay, launches, nodes_of, stay_of
from iotwin.recording.reading import map_recordings
from iotwin.recording.usage import DIRECTIONS, UNKNOWN
from iotwin.support.errors import InputError

Progress = Callable[[str, int, int], None]
# A log, and why it was not used.
LeftOut = list[tuple[Path, str]]


@dataclass(frozen=True)
class Job:
    """One launch: a log, or those with one user and job id that overlap in time."""

    logs: tuple[Path, ...]
    stays: tuple[Stay, ...]
    sums: dict[str, float]
    # Tells a log from all but its copies.
    mark: bytes = b""

    def node_hours(self, ranks_per_node: int | None) -> float:
        held = zip(self.stays, nodes_of(self.stays, ranks_per_node), strict=True)
        return sum(nodes.hours(stay.seconds) for stay, nodes in held)


def read_jobs(paths: Sequence[Path], progress: Progress) -> tuple[list[Job], LeftOut]:
    """In order of time, so that the logs' names change no result."""
    logs: dict[bytes, Job] = {}
    left_out = []
    for done, (path, log) in enumerate(map_recordings(summarise, paths), start=1):
        if isinstance(log, InputError):
            left_out.append((path, log.cause))
        elif (first := logs.setdefault(log.mark, log)) is not log:
            left_out.append((path, f"is a copy of {first.logs[0]}"))
        progress("Reading logs", done, len(paths))
    ordered = sorted(
        logs.values(), key=lambda log: (log.stays[0].start, log.stays[0].end, log.mark)
    )
    jobs = []
    for places in launches([log.stays[0] for log in ordered]):
        job = _joined([ordered[place] for place in places])
        if job.sums["bytes"] or job.sums["requests"]:
            jobs.append(job)
        else:
            why = "records no POSIX, stdio or MPI-IO calls on files"
            left_out += [(path, why) for path in job.logs]
    return jobs, left_out


def summarise(recording: Recording) -> Job:
    if not recording.sees_bytes:
        raise InputError("does not show the calls that reach storage, as a Darshan log does")
    job, top, posix = recording.job, recording.driven, recording.usage.at("posix")
    users = np.unique(np.stack([top.file, top.rank, top.members])[:, top.bytes > 0], axis=1)
    is_shared = np.bincount(users[0], users[2], top.file.max(initial=0) + 1)[top.file] > 1
    sums = {
        "ranks": job.ranks,
        "rank_seconds": job.ranks * job.run_time,
        "io_seconds": top.seconds.sum(),
        "bytes": top.bytes.sum(),
        "written": top.write.bytes.sum(),
        "shared": top.bytes[is_shared].sum(),
        "calls": top.calls.sum(),
        # A flush of stdio, which also counts as a sync, asks nothing of the storage.
        "requests": (top.opens + top.stats + top.syncs * (top.layer != "stdio")).sum(),
        "incomplete": bool(recording.missed.names("files") or recording.missed.unread),
        "skipped": sum(calls for _, calls in recording.missed.left_out),
        "collective": 0,
        "jumps": 0,
        "posix_calls": posix.calls.sum(),
    }
    for own, beneath in ((top[way], posix[way]) for way in DIRECTIONS):
        sums["collective"] += own.bytes @ (own.collective.clip(min=0) / own.calls.clip(min=1))
        # A rank's first call in a file follows no other.
        jumps = (beneath.calls - beneath.consecutive - posix.members).clip(min=0)
        sums["jumps"] += jumps[beneath.consecutive != UNKNOWN].sum()
    numbers = {name: round(float(n), 9) for name, n in sums.items()}
    mark = blake2b(repr((job, numbers)).encode() + recording.files.ids.tobytes(), digest_size=16)
    return Job((recording.path,), (stay_of(recording),), numbers, mark.digest())


def _joined(logs: list[Job]) -> Job:
    sums = {name: sum(log.sums[name] for log in logs) for name in logs[0].sums}
    return Job(tuple(log.logs[0] for log in logs), tuple(log.stays[0] for log in logs), sums)
