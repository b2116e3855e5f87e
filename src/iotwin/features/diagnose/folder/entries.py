"""A diagnosed job, with what a centre sorts it by and what it cost."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from hashlib import blake2b
from pathlib import Path

from iotwin.features.diagnose.activity import Activity
from iotwin.features.diagnose.folder.file_systems import Part, split_by_file_system
from iotwin.features.diagnose.job import Diagnosis, diagnose_activity
from iotwin.recording.model import Recording
from iotwin.recording.nodes import Nodes, Stay, nodes_of, stay_of

# The year 2200, in seconds. A start beyond it, or at zero, is no real date.
_LATEST = 7_258_118_400


@dataclass(frozen=True, slots=True)
class Entry:
    """Its figures are those of the `counted` parts: all, unless file systems are chosen."""

    job: Diagnosis
    stay: Stay
    user_name: str | None
    parts: Sequence[Part]
    counted: Sequence[Part]
    # Tells a log from all but its copies.
    mark: bytes
    nodes: Nodes
    copy_of: Path | None = None

    @property
    def user_id(self) -> int:
        return self.stay.owner[0]

    @property
    def user(self) -> str:
        return self.user_name or str(self.user_id)

    @property
    def started(self) -> datetime | None:
        """In this machine's time zone."""
        return datetime.fromtimestamp(self.job.start) if 0 < self.job.start < _LATEST else None

    @property
    def io_seconds(self) -> float:
        if len(self.counted) == len(self.parts):
            return self.job.io_seconds
        return min(sum(part.io_seconds for part in self.counted), self.job.io_seconds)

    @property
    def seconds_lost(self) -> float:
        return sum(part.seconds_lost for part in self.counted)

    @property
    def node_hours_lost(self) -> float:
        return self.nodes.hours(self.seconds_lost)

    @property
    def least_seconds(self) -> float:
        """The lower end of the range of the surest remedy."""
        ends = [found.least_seconds or 0 for found in self.job.faults if found.kind in self.faults]
        return min(max(ends, default=0), self.seconds_lost)

    @property
    def unexplained_seconds(self) -> float:
        return sum(part.unexplained_seconds for part in self.counted)

    @property
    def mostly_unexplained(self) -> bool:
        rest = self.unexplained_seconds
        own = replace(self.job, io_seconds=self.io_seconds, unexplained_seconds=rest)
        return own.mostly_unexplained

    @property
    def faults(self) -> dict[str, float]:
        """Seconds lost by kind, the worst first."""
        lost: dict[str, float] = defaultdict(float)
        for part in self.counted:
            for kind, seconds in part.faults.items():
                lost[kind] += seconds
        return dict(sorted(lost.items(), key=lambda item: -item[1]))


def enter_recording(recording: Recording) -> Entry:
    activity = Activity(recording)
    return enter(activity, diagnose_activity(activity))


def enter(activity: Activity, job: Diagnosis) -> Entry:
    recording = activity.recording
    stay, parts = stay_of(recording), split_by_file_system(activity, job)
    told = repr((recording.job, job.bytes_read, job.bytes_written, job.io_seconds)).encode()
    mark = blake2b(told + recording.files.ids.tobytes(), digest_size=16).digest()
    return Entry(job, stay, _user_name(job), parts, parts, mark, nodes_of([stay], None)[0])


def _user_name(job: Diagnosis) -> str | None:
    """A log holds only a number, but Darshan names it USER_PROGRAM_idJOB-..."""
    patterns = (rf"(.+?)_{re.escape(job.program)}", r"([^_]+)_.+")
    for pattern in patterns:
        if named := re.match(rf"{pattern}_id{job.job_id}[-_]", job.log.name):
            return named[1]
    return None


def settle(entries: Sequence[Entry], ranks_per_node: int | None) -> list[Entry]:
    """Adds what only the other logs can tell: copies, shared nodes, and the names of users."""
    originals: dict[bytes, Entry] = {}
    names = defaultdict(set)
    for entry in entries:
        originals.setdefault(entry.mark, entry)
        if entry.user_name:
            names[entry.user_id].add(entry.user_name)
    held = nodes_of([entry.stay for entry in originals.values()], ranks_per_node)
    nodes = dict(zip(originals, held, strict=True))
    certain = {user: own.pop() for user, own in names.items() if len(own) == 1}
    return [
        replace(
            entry,
            user_name=entry.user_name or certain.get(entry.user_id),
            nodes=nodes[entry.mark],
            copy_of=None if originals[entry.mark] is entry else originals[entry.mark].job.log,
        )
        for entry in entries
    ]
