"""What each scheduled task waits for, reads, writes and publishes.

Each writer of a file publishes a mark of its own, so that writers never wait for each other.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from iotwin.plan.files import BOOKKEEPING_PREFIX
from iotwin.plan.graph.schedule import Schedule
from iotwin.plan.graph.structure import MAX_EDGES, Need, Structure
from iotwin.support.errors import InputError

# Above any mark's number. Tables read a negative value far more slowly.
NO_MARK = 999_999_999
_LONGEST_NAME_BYTES = 220
_END_OF_TASK = -1


class Access(NamedTuple):
    """A write publishes `mark`; a read that has one happens only if that is published."""

    file: int
    start: int
    size: int
    mark: int = NO_MARK
    # 1 for a read from the iteration before.
    lag: int = 0


class Wait(NamedTuple):
    mark: int
    lag: int = 0


@dataclass
class TaskAccesses:
    waits: list[Wait] = field(default_factory=list)
    inputs: list[Access] = field(default_factory=list)
    reads: list[Access] = field(default_factory=list)
    writes: list[Access] = field(default_factory=list)
    end_mark: int = NO_MARK


class Accesses:
    """`names` and `roots` list the data items, then the marks that are no files."""

    def __init__(
        self,
        structure: Structure,
        plan: Schedule,
        sizes: Sequence[int],
        *,
        split: bool,
        await_feedback: bool,
    ) -> None:
        self.structure = structure
        self.plan = plan
        self.sizes = sizes
        self.split = split
        self.awaited = (Need.STRICT, Need.PREVIOUS) if await_feedback else (Need.STRICT,)
        self.position = {task: position for position, task in enumerate(plan.order)}
        self.roots = [datum.root for datum in structure.data]
        self.names: list[str] = []
        self.taken: set[str] = set()
        for datum in structure.data:
            self.add_name(datum.id)
        self.marks: dict[tuple[int, int], int] = {}
        self.complete_on: dict[int, set[int]] = defaultdict(set)
        self.awaited_on: dict[int, set[Wait]] = defaultdict(set)
        self.last_writers: dict[int, list[int]] = {}
        self.count = 0

        self.tasks = [TaskAccesses() for _ in structure.tasks]
        for task in plan.order:
            self.add_inputs(task)
        self.add_outputs()

    def add_name(self, text: str) -> int:
        """A plain file name that no other has, whatever the text holds."""
        name = re.sub(r"[/\\\x00-\x1f]", "_", text).encode(errors="replace")[-_LONGEST_NAME_BYTES:]
        plain = name.decode(errors="ignore")
        if not plain.strip(".") or plain.startswith(BOOKKEEPING_PREFIX):
            plain = f"_{plain}"
        while plain in self.taken:
            plain = f"{plain}~{len(self.names)}"
        self.taken.add(plain)
        self.names.append(plain)
        return len(self.names) - 1

    def mark(self, task: int, datum: int) -> int:
        """A mark's name is what a task that waits in vain reports."""
        if (task, datum) not in self.marks:
            who, number = self.structure.tasks[task].id, datum
            if datum == _END_OF_TASK:
                number = self.add_name(f"(the end of task {who})")
                self.roots.append("")
            elif len(self.structure.writers[datum]) > 1:
                number = self.add_name(f"{self.names[datum]} (from task {who})")
                self.roots.append(self.roots[datum])
            self.marks[task, datum] = number
        return self.marks[task, datum]

    def wait(self, task: int, other: int, datum: int, lag: int = 0) -> None:
        """Needless if the rank ran the other task itself, or has waited for this already."""
        rank = self.plan.rank_of[task]
        if self.plan.rank_of[other] != rank:
            wait = Wait(self.mark(other, datum), lag)
            if wait not in self.awaited_on[rank]:
                self.awaited_on[rank].add(wait)
                self.tasks[task].waits.append(wait)

    def region(self, datum: int, position: int) -> tuple[int, int]:
        """The start and size of what the writer at this position writes."""
        size, writers = self.sizes[datum], len(self.structure.writers[datum])
        if not self.split:
            return 0, size
        start = size * position // writers
        return start, size * (position + 1) // writers - start

    def last_on_each_rank(self, datum: int) -> list[int]:
        """The writers whose marks prove a file complete; none if a writer is non-strict."""
        if datum not in self.last_writers:
            writers = self.structure.writers[datum]
            ordered = sorted((task for task, _ in writers), key=self.position.__getitem__)
            last = {self.plan.rank_of[task]: task for task in ordered}
            self.last_writers[datum] = [] if any(n for _, n in writers) else list(last.values())
        return self.last_writers[datum]

    def add_inputs(self, task: int) -> None:
        own, complete = self.tasks[task], self.complete_on[self.plan.rank_of[task]]
        for earlier in self.structure.after[task]:
            self.wait(task, earlier, _END_OF_TASK)
        for datum, need in self.structure.reads[task]:
            whole = Access(datum, 0, self.sizes[datum])
            if not self.structure.writers[datum]:
                own.inputs.append(whole)
            elif need is Need.STRICT and self.last_on_each_rank(datum):
                for writer in () if datum in complete else self.last_on_each_rank(datum):
                    self.wait(task, writer, datum)
                complete.add(datum)
                own.reads.append(whole)
            else:
                self.add_parts(task, datum, need)
        self.count += len(own.waits) + len(own.reads)
        if self.count > MAX_EDGES:
            raise InputError(f"the tasks would make more than {MAX_EDGES:,} waits and reads")

    def add_parts(self, task: int, datum: int, need: Need) -> None:
        """A file that may be unfinished is read writer by writer, each part only if complete."""
        parts = []
        for position, (writer, offered) in enumerate(self.structure.writers[datum]):
            parts.append((joint := max(need, offered), writer, position))
            if joint in self.awaited:
                self.wait(task, writer, datum, int(joint is Need.PREVIOUS))
        if not self.split:
            parts = [min(parts, key=lambda part: (part[0], -self.position[part[1]]))]
        for joint, writer, position in parts:
            mark = NO_MARK if joint in self.awaited else self.mark(writer, datum)
            lag = int(joint is Need.PREVIOUS)
            self.tasks[task].reads.append(Access(datum, *self.region(datum, position), mark, lag))

    def add_outputs(self) -> None:
        """Tasks write in the order of their edges. Marks that nobody looks for are left out."""
        positions = [0] * len(self.structure.data)
        for task, own in enumerate(self.tasks):
            own.end_mark = self.marks.get((task, _END_OF_TASK), NO_MARK)
            for datum, _ in self.structure.writes[task]:
                mark = self.marks.get((task, datum), NO_MARK)
                own.writes.append(Access(datum, *self.region(datum, positions[datum]), mark))
                positions[datum] += 1
