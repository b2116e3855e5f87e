"""Makes ranks and their threads of a recording's processes.

A rank's own thread is the main thread of the process that a launcher started or that began MPI.
The scripts that lead to such a process only wait while it runs, so they share that thread."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import polars as pl

from iotwin.recording.calls import NONE, Thread
from iotwin.recording.readers.blocks import from_launcher
from iotwin.recording.readers.own.events import Mark, has, is_any
from iotwin.recording.readers.own.images import Contents, Process

Span = tuple[int, int]
_MOST_RANKS = 2**24


@dataclass
class _Launch:
    number: int
    ranks: int
    begin: int
    end: int
    first_rank: int = 0


class Family:
    def __init__(self, contents: Contents, events: pl.DataFrame) -> None:
        self._processes, self._origin = contents.processes, contents.processes[0].epoch
        self.owners = [process for process in self._processes for _ in process.images]
        self._spans = {one: (one.epoch - self._origin,) * 2 for one in self._processes}
        for image, end in events.group_by("image").agg(pl.col("end").max()).iter_rows():
            begin, earlier = self._spans[self.owners[image]]
            self._spans[self.owners[image]] = begin, max(earlier, end)
        self.end = max(end for _, end in self._spans.values())
        self._launches: dict[Process, _Launch] = {}
        self._rank_of = self._place_ranks(events)
        self.ranks = max((one.first_rank + one.ranks for one in self._launches.values()), default=1)
        # When each script waited for the processes that it led to.
        self.idle: dict[Process, list[Span]] = defaultdict(list)
        for process in self._launches:
            for above in _ancestors(process):
                self.idle[above].append(self._spans[process])
        self.threads = [Thread(rank, NONE, self.end / 1e9, 0.0, True) for rank in range(self.ranks)]
        # By image and the recorder's number: the thread. By row: whom it spawned or joined.
        self.numbers: dict[tuple[int, int], int] = {}
        self.peers: dict[int, int] = {}
        self._mains: dict[Process, int] = {}
        self._number_threads(events)

    def launch_of(self, image: int) -> tuple[int, int]:
        """The launch's number, and the job's rank that is its rank 0."""
        launch = self._launches.get(self.owners[image])
        return (launch.number, launch.first_rank) if launch else (0, 0)

    def _place_ranks(self, events: pl.DataFrame) -> dict[Process, int]:
        """Launches that overlap in time get ranks of their own: the lowest that are free."""
        starts = events.filter(is_any("mpi_init")).select("image", "offset", "size").iter_rows()
        places = {self.owners[image]: (rank, ranks) for image, rank, ranks in starts}
        leading = {above for process in places for above in _ancestors(process)}
        wrappers: dict[Process, Span] = {}
        for process in self._processes:
            header, parent = process.last.header, process.parent
            rank = from_launcher(header, "rank")
            is_task = not process.last.is_launcher and (not parent or parent.last.is_launcher)
            if rank is not None and is_task and process not in places:
                (wrappers if process in leading else places)[process] = (rank, rank + 1)
        launches: dict[object, _Launch] = {}
        turns: Counter[tuple[int, int]] = Counter()
        for process in self._processes:
            if process not in places or not 0 <= places[process][0] < _MOST_RANKS:
                continue
            # Where the launcher is out of sight, the n-th start of each rank is of one launch.
            turns[places[process]] += 1
            launchers = [one for one in _ancestors(process) if one.last.is_launcher]
            key = launchers[-1] if launchers else turns[places[process]]
            begin, end = self._spans[process]
            launch = launches.setdefault(key, _Launch(len(launches), 0, begin, end))
            launch.ranks = min(
                max(launch.ranks, places[process][0] + 1, places[process][1]), _MOST_RANKS
            )
            launch.end = max(launch.end, end)
            self._launches[process] = launch
        running: list[_Launch] = []
        for launch in launches.values():
            running = [one for one in running if one.end > launch.begin]
            for one in sorted(running, key=lambda one: one.first_rank):
                if one.first_rank < launch.first_rank + launch.ranks:
                    launch.first_rank = one.first_rank + one.ranks
            running.append(launch)
        ranks = {one: places[one][0] + launch.first_rank for one, launch in self._launches.items()}
        for process in self._launches:
            ranks |= {above: ranks[process] for above in _ancestors(process) if above in wrappers}
        return ranks

    def _number_threads(self, events: pl.DataFrame) -> None:
        rows: dict[Process, list[tuple[int, str, int, int, int, int, int]]] = defaultdict(list)
        kinds = is_any("spawn", "join", "thread_spawn", "thread_join", "thread_end")
        columns = ("row", "operation", "image", "thread", "end", "detail", "other")
        for row in (
            events.filter(kinds, ~has(Mark.INSIDE_MPI)).sort("end").select(columns).iter_rows()
        ):
            rows[self.owners[row[2]]].append(row)
        is_ours = ~has(Mark.INSIDE_MPI).all()
        used = events.group_by("image", "thread").agg(pl.col("start").min(), is_ours)
        spans: dict[int, list[tuple[int, int, bool]]] = defaultdict(list)
        for image, thread, begin, is_kept in used.sort("image", "thread").iter_rows():
            spans[image].append((thread, begin, is_kept))
        children: dict[Process | None, list[Process]] = defaultdict(list)
        for process in self._processes:
            children[process.parent].append(process)
        image = 0
        for process in self._processes:
            main = self._main_of(process, NONE)
            rank, (_, last) = self.threads[main].rank, self._spans[process]
            images = range(image, image := image + len(process.images))
            for own in images:
                self.numbers[own, 1] = main
                for thread, begin, is_kept in spans[own]:
                    if (own, thread) not in self.numbers:
                        is_kept &= not process.last.is_launcher
                        added = Thread(rank, main, begin / 1e9, last / 1e9, False)
                        self.numbers[own, thread] = self._add(added) if is_kept else main
            self._link(rows[process], children[process], process.last.is_launcher)

    def _add(self, thread: Thread) -> int:
        self.threads.append(thread)
        return len(self.threads) - 1

    def _main_of(self, process: Process, spawner: int) -> int:
        if process in self._mains:
            return self._mains[process]
        begin, end = (moment / 1e9 for moment in self._spans[process])
        above = self._mains[process.parent] if process.parent else 0
        rank = self._rank_of.get(process, self.threads[above].rank)
        is_first = process is self._processes[0]
        if process in self._rank_of or process in self.idle or is_first or process.last.is_launcher:
            own = self.threads[number := rank]
            # A twin has a launcher of its own, so this one's time is no part of the rank's.
            if not process.last.is_launcher:
                own = own._replace(begin=min(own.begin, begin), end=max(own.end, end))
            self.threads[rank] = own
        else:
            number = self._add(
                Thread(rank, above if spawner == NONE else spawner, begin, end, True)
            )
        self._mains[process] = number
        return number

    def _link(
        self,
        rows: list[tuple[int, str, int, int, int, int, int]],
        children: list[Process],
        is_launcher: bool,
    ) -> None:
        """Finds whom one process's rows spawned and joined."""
        named = {other for _, operation, *_, other in rows if operation == "spawn"}
        by_id = {child.pid: child for child in children}
        nameless = (child for child in children if child.pid not in named)
        # A thread that calls system() joins the last child that it spawned.
        last_child: dict[int, Process | None] = {}
        ended: dict[int, int] = {}
        for row, operation, image, thread, moment, detail, other in rows:
            caller, peer = self.numbers[image, thread], NONE
            if operation == "spawn":
                child = last_child[thread] = by_id.get(other) if other else next(nameless, None)
                peer = self._main_of(child, caller) if child else NONE
            elif operation == "join":
                child = by_id.get(other) if other else last_child.get(thread)
                peer = self._main_of(child, NONE) if child else NONE
            elif is_launcher:
                continue
            elif operation == "thread_spawn":
                if (peer := self.numbers.get((image, detail), NONE)) >= self.ranks:
                    self.threads[peer] = self.threads[peer]._replace(
                        parent=caller, begin=moment / 1e9
                    )
            elif operation == "thread_end":
                self.threads[caller] = self.threads[caller]._replace(end=moment / 1e9)
                ended[other] = caller
            else:
                peer = ended.get(other, NONE)
            if peer >= self.ranks:
                self.peers[row] = peer


def _ancestors(process: Process) -> list[Process]:
    found = []
    while above := process.parent:
        found.append(process := above)
    return found
