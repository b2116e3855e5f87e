"""Which job's output another job read, and the order of the jobs that follows from it."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush

from iotwin.plan.graph.structure import predecessor_counts
from iotwin.plan.plan import Plan
from iotwin.workload.model import Workload

# What MPI libraries keep beside a file. A twin replays these, but they are no part of a workflow.
_OF_A_LIBRARY = re.compile(r"\.locktest\.\d+$|[-_]cid[-\d]+\.(?:sm|lock)$|\.shfp\.[\d.]+$")


@dataclass(frozen=True)
class Job:
    """`files` gives the real path of each of the twin's files, by family and index."""

    label: str
    twin: Workload
    files: Mapping[tuple[str, int], str]
    start: float
    end: float


@dataclass(frozen=True)
class Link:
    """A file that some job wrote, and the later jobs that read it. Its `alias` is its name in
    the Workload, if that lists it."""

    path: str
    alias: str | None
    writers: list[str]
    readers: list[str]


@dataclass
class Use:
    """What a twin does with one file."""

    # It reads bytes that were there before it started, up to `needed`.
    reads: bool = False
    needed: int = 0
    # It opens or examines the file without making it.
    expects: bool = False
    writes: bool = False
    written_end: int = 0


@dataclass
class History:
    """Of one file, over the jobs in their order."""

    writers: list[int] = field(default_factory=list)
    # For each reader, how many of the writers came before it.
    readers: dict[int, int] = field(default_factory=dict)
    size: int = 0
    # What must be written beforehand, since a job needs more than the earlier ones wrote.
    prepared: int = 0
    # Some job expects it to exist, but waits for no writer.
    is_needed: bool = False

    @property
    def is_passed_on(self) -> bool:
        return any(self.readers.values())


def is_data(path: str, history: History) -> bool:
    return bool(history.writers or history.readers) and not _OF_A_LIBRARY.search(path)


def uses_of(job: Job, plan: Plan) -> dict[str, Use]:
    uses: dict[str, Use] = defaultdict(Use)
    for files in plan.files:
        use = files.use
        columns = (use.index, use.bytes_read, use.bytes_written, use.write_end, files.initial_size)
        for index, read, written, end, before in zip(*(c.tolist() for c in columns), strict=True):
            keys = ((family.name, index) for family in files.families)
            if path := next((job.files[key] for key in keys if key in job.files), None):
                own = uses[path]
                own.reads |= bool(read and before)
                own.expects |= files.family.origin == "prepared"
                own.writes |= bool(written)
                own.needed, own.written_end = max(own.needed, before), max(own.written_end, end)
    return uses


def order_of(jobs: Sequence[Job], uses: Sequence[Mapping[str, Use]]) -> list[int]:
    """By start, except that a reader follows each writer that may have come before its end.

    Logs give times in whole seconds, so the files must decide among jobs that seem to overlap.
    Where they point both ways, the earlier start wins.
    """
    writers = defaultdict(list)
    for number, own in enumerate(uses):
        for path in (path for path, use in own.items() if use.writes):
            writers[path].append(number)
    readers: list[list[int]] = [[] for _ in jobs]
    for number, own in enumerate(uses):
        sources = {job for path, use in own.items() if use.reads for job in writers.get(path, ())}
        for writer in sources - {number}:
            if jobs[writer].start <= jobs[number].end:
                readers[writer].append(number)

    def key(number: int) -> tuple[float, float, int, str, int]:
        job = jobs[number]
        return job.start, job.end, len(job.label), job.label, number

    missing = predecessor_counts(readers)
    ready = [key(number) for number, count in enumerate(missing) if count == 0]
    heapify(ready)
    order: dict[int, None] = {}
    while len(order) < len(jobs):
        number = heappop(ready)[-1] if ready else min(set(range(len(jobs))) - set(order), key=key)
        order[number] = None
        for reader in readers[number]:
            missing[reader] -= 1
            if missing[reader] == 0 and reader not in order:
                heappush(ready, key(reader))
    return list(order)


def histories_of(uses: Sequence[Mapping[str, Use]]) -> dict[str, History]:
    """`uses` must be in the jobs' order."""
    histories: dict[str, History] = defaultdict(History)
    for number, own in enumerate(uses):
        for path, use in own.items():
            history = histories[path]
            if use.reads:
                history.readers[number] = len(history.writers)
            # Only the writers that this job waits for are sure to have finished.
            if use.needed > (history.size if use.reads else 0):
                history.prepared = max(history.prepared, use.needed)
            history.is_needed |= use.expects and not use.reads
            history.size = max(history.size, use.needed, use.written_end)
            if use.writes:
                history.writers.append(number)
    return histories


def awaited_jobs(jobs: Sequence[Job], histories: Mapping[str, History]) -> list[list[int]]:
    """For each job, the earlier ones that must end first, without those that others imply.

    A reader waits for the file's writers. A writer waits for the file's readers and writers that
    had ended when it began; jobs that wrote one file side by side still do.
    """
    needed: list[set[int]] = [set() for _ in jobs]
    for path, history in histories.items():
        for reader, earlier in history.readers.items():
            needed[reader].update(history.writers[:earlier])
        users = [*history.writers, *history.readers]
        for writer in history.writers if is_data(path, history) else ():
            start = jobs[writer].start
            needed[writer].update(n for n in users if n < writer and jobs[n].end <= start)
    awaited: list[list[int]] = [[] for _ in jobs]
    ancestors: list[set[int]] = [set() for _ in jobs]
    for number, own in enumerate(needed):
        for parent in sorted(own, reverse=True):
            if parent not in ancestors[number]:
                awaited[number].insert(0, parent)
                ancestors[number] |= {parent, *ancestors[parent]}
    return awaited
