"""A job's time and loss, divided among the file systems that it used."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from iotwin.features.diagnose.activity import Activity
from iotwin.features.diagnose.job import Diagnosis, diagnose_activity
from iotwin.page.findings import Finding
from iotwin.recording.files import Mount
from iotwin.recording.usage import Floats

UNKNOWN_MOUNT, NO_FILES = "(unknown)", "(no files)"
# A file system with less of the job's I/O time is not worth a diagnosis of its own.
_LEAST_SHARE = 0.01


@dataclass(frozen=True, slots=True)
class Part:
    """What falls to one file system. Bytes and losses add up to the job's."""

    mount: str
    type: str
    bytes_read: int
    bytes_written: int
    # Of the rank that spent longest there, which need not be the job's slowest.
    io_seconds: float
    unexplained_seconds: float
    seconds_lost: float
    # Seconds lost, by the kind of finding.
    faults: Mapping[str, float]


def split_by_file_system(activity: Activity, job: Diagnosis) -> list[Part]:
    """The longest used first. Each finding goes where the files, taken alone, still show it."""
    own = _by_mount(activity)
    times = np.array([one.rank_seconds.max() * one.overlap for one in own.values()])
    times = np.minimum(times / activity.overlap, job.io_seconds)
    is_busy = times > _LEAST_SHARE * job.io_seconds
    alone = [
        diagnose_activity(one) if busy and is_busy.sum() > 1 else None
        for one, busy in zip(own.values(), is_busy, strict=True)
    ]

    def divided(seconds: float, *choices: list[float]) -> Floats:
        """By the first of the weights that says anything, but none gets more than its time."""
        offered = map(np.array, (*choices, times * is_busy, np.ones(len(own))))
        weights: Floats = next(weights for weights in offered if weights.any())
        wanted: Floats = seconds * weights / weights.sum()
        room = np.maximum(times - wanted, 0)
        excess = np.maximum(wanted - times, 0).sum()
        if 0 < excess <= room.sum():
            wanted = np.minimum(wanted, times) + excess * room / room.sum()
        return wanted

    def spread(fault: Finding) -> Floats:
        again = [
            sum(f.seconds_lost for f in one.faults if f.kind == fault.kind) if one else 0
            for one in alone
        ]
        # One mount can be slow only beside the others, so it is told by the files named.
        named = set(fault.files)
        files = [float(sum(file.name in named for file in one.files)) for one in own.values()]
        return divided(fault.seconds_lost, again, files)

    faults = [(fault.kind, spread(fault)) for fault in job.faults]
    # Findings overlap, so a file system weighs as much as its worst.
    worst = np.max([np.zeros(len(own)), *(seconds for _, seconds in faults)], axis=0)
    lost = divided(job.seconds_lost, worst.tolist())
    rest = divided(job.unexplained_seconds, [a.unexplained_seconds if a else 0 for a in alone])
    parts = [
        Part(
            mount.path or UNKNOWN_MOUNT,
            mount.type,
            int(one.bytes["read"].sum()),
            int(one.bytes["write"].sum()),
            float(times[n]),
            float(rest[n]),
            float(lost[n]),
            {kind: float(seconds[n]) for kind, seconds in reversed(faults) if seconds[n]},
        )
        for n, (mount, one) in enumerate(own.items())
    ]
    return sorted(parts, key=lambda part: -part.io_seconds)


def _by_mount(activity: Activity) -> dict[Mount, Activity]:
    mounts = list(dict.fromkeys(file.mount for file in activity.files)) or [Mount(NO_FILES)]
    if len(mounts) == 1:
        return {mounts[0]: activity}
    recording, usage = activity.recording, activity.recording.usage
    numbers = {mount: number for number, mount in enumerate(mounts)}
    number_of = np.full(len(recording.files), -1)
    number_of[activity.used] = [numbers[file.mount] for file in activity.files]

    def on(number: int) -> Activity:
        rows = usage.where(number_of[usage.file] == number)
        return Activity(
            replace(recording, read_usage=lambda: rows, read_calls=lambda: recording.calls)
        )

    return {mount: on(number) for mount, number in numbers.items()}
