"""The one Workload that runs all the twins, each once the jobs that it depends on have ended."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from iotwin.features.workflow.inference.dataflow import (
    History,
    Job,
    Link,
    awaited_jobs,
    histories_of,
    is_data,
    order_of,
    uses_of,
)
from iotwin.features.workflow.inference.embedding import LISTED_FILES, Embedding
from iotwin.plan.graph.expansion import COMPUTE, WAIT
from iotwin.plan.plan import Plan, lower
from iotwin.support.errors import InputError
from iotwin.support.units import counted
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import INDEX, RANK, RANKS, duration, quantity, share_of
from iotwin.workload.graph import Datum, Edge, Graph, Task
from iotwin.workload.graph_tables import format_data, format_tasks
from iotwin.workload.lacks import settled
from iotwin.workload.model import Basis, FileFamily, Fitted, Workload
from iotwin.workload.shorthand import loop, meta
from iotwin.workload.steps import Access, Step
from iotwin.workload.templates import template

MAX_JOBS = 1000
# The graph lists a larger family only if another job reads from it, so that twins stay small.
_MOST_FILES_LISTED_UNREAD = 16
_SLOWDOWN_ALLOWED = 10
_SHORTEST_DEADLINE = 3600

# Of one job: by family and index, the file's real path.
_Paths = dict[str, dict[int, str]]


@dataclass(frozen=True)
class JoinedJobs:
    """`aliases` pairs each job's label with its name in the Workload, which has no real name."""

    workload: Workload
    aliases: list[tuple[str, str]]
    links: list[Link]


def join_jobs(jobs: Sequence[Job]) -> JoinedJobs:
    if not 1 <= len(jobs) <= MAX_JOBS:
        raise InputError(f"a workflow takes 1 to {MAX_JOBS:,} jobs, but {len(jobs):,} are given")
    plans = [lower(job.twin) for job in jobs]
    uses = [uses_of(job, plan) for job, plan in zip(jobs, plans, strict=True)]
    order = order_of(jobs, uses)
    jobs, plans = [jobs[n] for n in order], [plans[n] for n in order]
    histories = histories_of([uses[n] for n in order])
    listed = [_listed_paths(job, plan, histories) for job, plan in zip(jobs, plans, strict=True)]
    paths = (path for own in listed for files in own.values() for path in files.values())
    items = {path: item for item, path in enumerate(dict.fromkeys(paths))}

    names = [f"job{number + 1}" for number in range(len(jobs))]
    parents = awaited_jobs(jobs, histories)
    seats = _seats(jobs, [plan.ranks for plan in plans], parents)
    seconds = _SLOWDOWN_ALLOWED * sum(job.end - job.start for job in jobs)
    whole = _frame(jobs, names, seats)
    deadline = whole.param("wait", duration(round(max(seconds, _SHORTEST_DEADLINE))))
    ended = whole.family("ended", FileFamily(path=template("(the end of job", INDEX + 1, ")")))
    for number, job in enumerate(jobs):
        rows = {f: {i: items[path] for i, path in own.items()} for f, own in listed[number].items()}
        name = names[number]
        waits = [Step(await_=ended[parent], wait=deadline) for parent in parents[number]]
        steps = [
            Step(phase=WAIT, instance=number, do=[*waits, Step(barrier=name)]),
            # Gives every rank a row at the start, whatever it goes on to do.
            Step(phase=COMPUTE, instance=number, compute=0),
            Step(do=Embedding(job.twin, name, number, seats[number], rows).add_to(whole)),
            Step(publish=ended[number]),
        ]
        whole.add(Step(by=name, do=steps))
    _prepare_inputs(whole, items, histories)
    whole.graph = _graph(names, parents, items, histories)

    links = [
        Link(
            path,
            f"file{items[path]}" if path in items else None,
            [jobs[writer].label for writer in history.writers],
            [jobs[reader].label for reader, earlier in history.readers.items() if earlier],
        )
        for path, history in histories.items()
        if history.writers and is_data(path, history)
    ]
    aliases = [(job.label, name) for job, name in zip(jobs, names, strict=True)]
    return JoinedJobs(whole.build("the workflow's twin"), aliases, links)


def _listed_paths(job: Job, plan: Plan, histories: Mapping[str, History]) -> _Paths:
    """Of the families that the graph lists; the others stay the job's own."""
    listed: _Paths = {}
    for files in plan.files:
        paths = {}
        for index in files.use.index.tolist():
            keys = ((family.name, index) for family in files.families)
            paths[index] = next((job.files[key] for key in keys if key in job.files), "")
        known = [(path, histories[path]) for path in paths.values() if path]
        is_few = len(known) == len(paths) <= _MOST_FILES_LISTED_UNREAD and not plan.preparation
        if any(own.is_passed_on or (is_few and is_data(path, own)) for path, own in known):
            if len(known) < len(paths):
                raise InputError(f"some files of '{files.family.name}' have no name in the log")
            listed |= {family.name: paths for family in files.families}
    return listed


def _seats(jobs: Sequence[Job], sizes: Sequence[int], parents: Sequence[list[int]]) -> list[range]:
    """A list schedule on as many ranks as the jobs had at once, by the run times in their logs."""
    changes = [(job.start, size) for job, size in zip(jobs, sizes, strict=True)]
    changes += [(job.end, -size) for job, size in zip(jobs, sizes, strict=True)]
    free_at = np.zeros(max(*sizes, *accumulate(change for _, change in sorted(changes))))
    seats: list[range] = []
    ends: list[float] = []
    for job, size, sources in zip(jobs, sizes, parents, strict=True):
        ready = max((ends[parent] for parent in sources), default=0)
        firsts = {0, *(seat.stop for seat in seats if seat.stop + size <= len(free_at))}
        start, first = min((max(free_at[f : f + size].max(), ready), f) for f in firsts)
        ends.append(start + max(job.end - job.start, 1e-3))
        free_at[first : first + size] = ends[-1]
        seats.append(range(first, first + size))
    return seats


def _frame(jobs: Sequence[Job], names: Sequence[str], seats: Sequence[range]) -> Builder:
    notes: dict[str, list[str]] = defaultdict(list)
    fit: dict[tuple[str, Basis, str], list[str]] = defaultdict(list)
    for job, name in zip(jobs, names, strict=True):
        for note in job.twin.notes:
            notes[note].append(name)
        for fitted in job.twin.fit:
            fit[fitted.quantity, fitted.basis, fitted.note].append(name)

    def of(text: str, owners: list[str]) -> str:
        return text if len(owners) == len(jobs) else f"{', '.join(owners)}: {text}"

    order = "from the files that one job wrote and another used; time in the queue is left out"
    whole = Builder()
    whole.description = f"The twin of a workflow of {counted(len(jobs), 'job')}."
    whole.notes = [of(note, owners) for note, owners in notes.items()]
    # The jobs' shares are of their own times.
    lacks = [lack.model_copy(update={"share": None}) for job in jobs for lack in job.twin.lacks]
    whole.lacks = settled(lacks, sum(job.end - job.start for job in jobs), max(map(len, seats)))
    whole.fit = [Fitted(quantity="order of the jobs", basis="inferred", note=order)]
    whole.fit += [Fitted(quantity=of(q, who), basis=b, note=n) for (q, b, n), who in fit.items()]
    whole.ranks = max(seat.stop for seat in seats)
    return whole


def _prepare_inputs(
    whole: Builder, items: Mapping[str, int], histories: Mapping[str, History]
) -> None:
    own = ((item, histories[path]) for path, item in items.items())
    sizes = {
        item: history.prepared for item, history in own if history.prepared or history.is_needed
    }
    if not sizes:
        return
    inputs = whole.columns("inputs", {"item": sizes, "size": sizes.values()})
    turn = whole.variable("j")
    row = turn * RANKS + RANK
    file = whole.family("input", LISTED_FILES)[inputs.column("item")[row]]
    write = Step(write=Access(bytes=inputs.column("size")[row], transfer=quantity("1MiB")))
    count = share_of(inputs.column("item").length)
    whole.prepare.append(loop(turn, count, Step(open=file, do=[write]), meta("evict", file)))


def _graph(
    names: Sequence[str],
    parents: Sequence[list[int]],
    items: Mapping[str, int],
    histories: Mapping[str, History],
) -> Graph:
    """A file's first writer gives it its plain id. What others write, or read before that, is a
    version of its own, so that no reader seems to wait for a later writer."""
    data = {f"file{n}": Datum(f"file{n}", histories[path].size) for path, n in items.items()}
    reads: list[list[Edge]] = [[] for _ in names]
    writes: list[list[Edge]] = [[] for _ in names]
    suppliers: list[set[int]] = [set() for _ in names]
    for path, item in items.items():
        history, plain = histories[path], f"file{item}"
        versions = [plain, *(f"{plain}@{names[writer]}" for writer in history.writers[1:])]
        original = [f"{plain}@start" if history.writers else plain]
        for writer, version in zip(history.writers, versions, strict=False):
            writes[writer].append(Edge(version))
        for reader, earlier in history.readers.items():
            reads[reader] += map(Edge, versions[:earlier] or original)
            suppliers[reader].update(history.writers[:earlier])
        for version in versions + original * (0 in history.readers.values()):
            data.setdefault(version, Datum(version, history.size, tier=plain))
    after = [[names[p] for p in own if p not in suppliers[n]] for n, own in enumerate(parents)]
    tasks = [
        Task(name, reads=reads[n], writes=writes[n], after=after[n]) for n, name in enumerate(names)
    ]
    return Graph(data=format_data(list(data.values())), tasks=format_tasks(tasks))
