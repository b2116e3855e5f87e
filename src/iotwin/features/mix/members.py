"""From the words of a command line to the members of a mix and their start times."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from iotwin.features.replicate.offer import replicate
from iotwin.plan.declarations import Binding
from iotwin.recording.reading import read_recording, sees_bytes
from iotwin.running.workloads import load_workload
from iotwin.support.errors import InputError
from iotwin.support.units import format_seconds, parse_seconds
from iotwin.workload.model import Workload

MOST_MEMBERS = 64
_LATEST_START = 30 * 86400
# Recorded jobs with a longer lull between them are taken for a mistake, not waited for.
_LONGEST_LULL = 600


@dataclass(frozen=True)
class Member:
    name: str
    workload: Workload
    binding: Binding
    # In seconds from the start of the mix.
    start: float
    cautions: Sequence[str] = ()


def load_members(given: Sequence[str]) -> list[Member]:
    """Each is SOURCE, SOURCE@DURATION or SOURCE@LOG. A log's own start is its default."""
    if not 2 <= len(given) <= MOST_MEMBERS:
        raise InputError(f"a mix has 2 to {MOST_MEMBERS} members, not {len(given):,}")
    pairs = list(map(_split, given))
    starts = _starts([start for _, start in pairs], given)
    members = [_member(source, start) for (source, _), start in zip(pairs, starts, strict=True)]
    counts = Counter(member.name for member in members)
    return [
        replace(member, name=f"{member.name} ({number})") if counts[member.name] > 1 else member
        for number, member in enumerate(members, start=1)
    ]


def _split(text: str) -> tuple[str, float | Path]:
    source, at, start = text.rpartition("@")
    if not at or Path(text).exists():
        return text, Path(text) if sees_bytes(Path(text)) else 0
    if start and sees_bytes(Path(start)):
        return source, Path(start)
    try:
        if (seconds := parse_seconds(start)) <= _LATEST_START:
            return source, seconds
    except InputError:
        pass
    raise InputError(
        f"'{start}' is neither a duration of up to 30 days, nor a Darshan log or a recording",
        place=text,
        remedy="Write twin.yaml@30s, or twin.yaml@job.darshan for that job's start.",
    )


def _starts(starts: Sequence[float | Path], given: Sequence[str]) -> list[float]:
    """Recorded times count from the earliest of them."""
    jobs = {n: read_recording(at).job for n, at in enumerate(starts) if isinstance(at, Path)}
    first = reached = min((job.start for job in jobs.values()), default=0)
    for number, job in sorted(jobs.items(), key=lambda pair: pair[1].start):
        if job.start - reached > _LONGEST_LULL:
            raise InputError(
                f"this job started {format_seconds(job.start - reached)} after those before it "
                "had ended, so they never ran together",
                place=given[number],
                remedy="Give start times of your own, as in job.darshan@0s.",
            )
        reached = max(reached, job.end)
    return [jobs[n].start - first if isinstance(at, Path) else at for n, at in enumerate(starts)]


def _member(source: str, start: float) -> Member:
    name = Path(source).stem
    if not sees_bytes(Path(source)):
        return Member(name, *load_workload(source), start)
    twin = replicate([source])
    lacks = ["The twin lacks some of the job's I/O; 'iotwin replicate' says what."]
    cautions = twin.cautions + lacks * bool(twin.workload.lacks)
    return Member(name, twin.workload, Binding(), start, cautions)
