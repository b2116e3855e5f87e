"""The steps of IOR tests, with IOR's file names, offsets and barriers."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from iotwin.generate.ior.settings import WORD, IorTest
from iotwin.support.errors import InputError
from iotwin.workload.backends import can
from iotwin.workload.builder import EVERYONE, Builder
from iotwin.workload.expressions import (
    INDEX,
    NODES,
    RANK,
    RANKS,
    RANKS_PER_NODE,
    SEAT,
    Value,
    all_of,
    any_of,
    choice,
    compared,
    duration,
    least,
    shuffled,
    size,
    variable,
)
from iotwin.workload.model import FileFamily, Placement, Team
from iotwin.workload.shorthand import (
    BARRIER,
    Direction,
    define,
    loop,
    meta,
    move,
    named,
)
from iotwin.workload.steps import Access, Step, Sync
from iotwin.workload.templates import Field, Reference, Template, template

# Any hint makes the engine use HDF5's MPI-IO driver, as IOR does even for a rank's own file.
_PARALLEL_DRIVER = {"iotwin_driver": "mpio"}

_REPETITION, _OWNER, _WRITTEN = map(variable, ("rep", "owner", "written"))
_SEGMENT, _TRANSFER = map(variable, ("s", "k"))


def _phases(test: IorTest) -> list[str]:
    wanted = {"write": test.write, "check": test.check_write, "read": test.read or test.check_read}
    return [phase for phase, is_wanted in wanted.items() if is_wanted]


class _Pattern:
    """One test. In a script, `suffix` keeps its parameters, teams and files apart."""

    def __init__(
        self, builder: Builder, test: IorTest, suffix: str, ambiguous: Sequence[str]
    ) -> None:
        self.test, self.suffix, self.ambiguous = test, suffix, ambiguous
        block, transfer, segments = test.scaled()
        self.block = builder.param(f"block{suffix}", size(block))
        self.transfer = builder.param(f"transfer{suffix}", size(transfer))
        self.segments = builder.param(f"segments{suffix}", segments)
        self.repetitions = builder.param(f"repetitions{suffix}", test.repetitions)
        self.per_block = self.block // self.transfer
        self.tasks = least(test.tasks, RANKS) if test.tasks else RANKS
        # Of one segment of the file.
        self.extent = self.block if test.file_per_process else self.tasks * self.block
        tasks = Team(count=self.tasks if test.tasks else None)
        self.team = self.opener = builder.team(f"tasks{suffix}", tasks) if test.tasks else EVERYONE
        if test.file_per_process:
            self.opener = builder.team(f"each{suffix}", tasks.but(size=1))
        self.barrier = Step(barrier=self.team)
        self.data = builder.family(f"data{suffix}", self.family())
        # Counted node by node, a shift by a node's ranks leaves the node under any placement.
        self.position = SEAT if test.reorder == "constant" and not test.tasks else RANK
        self.is_regular = can(test.api, "bytes") and not test.random
        # Whether single transfers are needed, and each lies a fixed distance after the last.
        self.steps_evenly = (
            self.is_regular
            and bool(test.deadline or test.pause or test.fsync_per_write)
            and (test.file_per_process or segments == 1 or block == transfer)
        )
        builder.require(
            all_of(compared(self.transfer, ">", 0), compared(self.block % self.transfer, "==", 0)),
            f"{self.block} must be a multiple of {self.transfer}",
        )
        if self.steps_evenly and not test.file_per_process:
            builder.require(
                any_of(compared(self.segments, "==", 1), compared(self.block, "==", self.transfer)),
                "these steps need one segment, or one transfer to a block",
            )

    def path(self) -> Template:
        test = self.test
        if not test.file_per_process:
            return template(test.name, *(".", INDEX) * test.multi_file)
        owner = INDEX % self.tasks if test.multi_file else INDEX
        folder = (owner, "/") * test.unique_directory
        repetition = (".", INDEX // self.tasks) * test.multi_file
        return template(*folder, test.name, ".", Field(owner, 8), *repetition)

    def family(self) -> FileFamily:
        test = self.test
        # IOR aligns only what is at least as large as the alignment.
        piece, alignment = test.chunk * WORD or self.extent, size(test.alignment)
        aligned = choice(compared(piece, ">=", alignment), alignment, 1)
        place = Placement(
            stripes=test.stripes or None,
            stripe_size=size(test.stripe_size) or None,
            target=test.target if test.target >= 0 else None,
        )
        return FileFamily(
            path=self.path(),
            api=test.api,
            direct=test.direct,
            hints=test.hint_pairs() or (_PARALLEL_DRIVER if test.api == "hdf5" else {}),
            alignment=aligned if test.alignment > 1 else None,
            collective_metadata=test.collective_metadata,
            place=place if place.given() else None,
        )

    def file(self, owner: Value = _OWNER, repetition: Value = _REPETITION) -> Reference:
        if not self.test.file_per_process:
            return self.data[repetition] if self.test.multi_file else self.data
        return self.data[repetition * self.tasks + owner if self.test.multi_file else owner]

    def owner(self, phase: str) -> Value:
        """The task whose data a rank moves in this phase."""
        test, tasks = self.test, self.tasks
        if test.reorder == "constant" and phase != "write":
            nodes = test.reorder_nodes + (phase == "check")
            return (self.position + nodes * RANKS_PER_NODE) % tasks
        if phase != "read" or test.reorder == "none":
            return self.position
        key = abs(test.reorder_seed) + (_REPETITION if test.reorder_seed < 0 else 0)
        if test.reorder == "shuffle":
            return shuffled(RANK, tasks, key)
        nearest = least(least(test.reorder_nodes, NODES - 1) * RANKS_PER_NODE, tasks - 1)
        return (RANK + nearest + shuffled(0, tasks - nearest, RANK + key)) % tasks

    def place_in_segment(self, number: Value) -> Value:
        """The offset of a rank's numbered transfer within a segment."""
        test, count = self.test, self.per_block
        if test.file_per_process:
            return (shuffled(number, count, _OWNER) if test.random else number) * self.transfer
        if test.random:
            return shuffled(_OWNER * count + number, self.tasks * count, 0) * self.transfer
        return _OWNER * self.block + number * self.transfer

    def access(self, direction: Direction, **keys: Any) -> Step:
        access = Access(file=self.file(), collective=self.test.collective, **keys)
        return move(direction, access, by=self.opener if self.opener != self.team else None)

    def sync(self) -> Step:
        return Step(by=self.opener, sync=Sync(file=self.file()))

    def one_transfer(self, direction: Direction) -> list[Step]:
        """Transfer `k` of a rank."""
        segment, number = _TRANSFER // self.per_block, _TRANSFER % self.per_block
        offset = self.place_in_segment(number)
        if can(self.test.api, "bytes"):
            start = segment * self.extent + offset
            return [self.access(direction, bytes=self.transfer, start=start)]
        name, count = template("Dataset-0000.", Field(segment, 4)), [self.transfer // WORD]
        moving = self.access(direction, name=name, type="i64", start=[offset // WORD], count=count)
        if moving.write is None:
            return [moving]
        chunks: list[Value] | None = [self.test.chunk] if self.test.chunk else None
        defining = define(moving.write, [self.extent // WORD], chunks, by=self.opener)
        return [defining.but(if_=compared(number, "==", 0)), moving]

    def transfers(
        self, direction: Direction, count: Value, *, timed: bool
    ) -> tuple[list[Step], Step]:
        """Steps that set the position, and the step that makes `count` transfers."""
        test, shared = self.test, not self.test.file_per_process
        after = [self.sync()] * (direction == "write" and test.fsync_per_write)
        after += [Step(compute=duration(test.pause))] * bool(test.pause)
        start = _OWNER * self.block if shared else 0
        if self.is_regular and not timed and not after:
            layout = {"block": self.block, "stride": self.extent} if shared else {}
            return [], self.access(direction, sizes=[(self.transfer, count)], start=start, **layout)
        if test.random and not (shared or timed or after or test.transfers or test.deadline):
            keys = {"bytes": self.block, "transfer": self.transfer, "start": _SEGMENT * self.block}
            return [], loop(
                _SEGMENT, self.segments, self.access(direction, order="shuffled", **keys)
            )
        if self.steps_evenly:
            # A loop that never uses its index is counted at once, however long it is.
            gap = choice(compared(self.segments, ">", 1), (self.tasks - 1) * self.block, 0)
            one = self.access(direction, bytes=self.transfer, skip=gap if shared else 0)
            setting = Access(file=self.file(), sizes=[(self.transfer, 0)], start=start)
            return [move(direction, setting)] * shared, loop(_TRANSFER, count, one, *after)
        return [], loop(_TRANSFER, count, *self.one_transfer(direction), *after)

    def phase(self, phase: str, *, measured: bool = True) -> list[Step]:
        """From open to close. The parts are separate steps so that `reached` outlives them."""
        test = self.test
        direction: Direction = "write" if phase == "write" else "read"
        count = self.segments * self.per_block
        if test.transfers:
            count = least(test.transfers, count)
        if test.deadline and test.write and phase != "write":
            count = _WRITTEN
        timed = bool(test.deadline) and measured
        setting, moving = self.transfers(direction, count, timed=timed)
        if timed:
            moving = moving.but(deadline=duration(test.deadline), catch_up=test.wear_out)
        meeting = [self.barrier] * (test.barriers and phase != "check")
        before = [Step(by=self.opener, open=self.file(), mode=direction), *meeting, *setting]
        after = [self.sync()] * (phase == "write" and test.fsync)
        after += [*meeting, Step(by=self.opener, close=self.file())]
        parts = [Step(do=[*before, moving, *after])]
        if timed and phase == "write":
            parts = [Step(do=before), moving.but(reached=_WRITTEN.name), Step(do=after)]
        name = f"{phase}-{self.suffix}" if phase in self.ambiguous else phase
        label = {"phase": name, "instance": _REPETITION} if measured else {}
        return [part.but(let=named({_OWNER: self.owner(phase)}), **label) for part in parts]

    def eviction(self, phase: str | None = None) -> list[Step]:
        return [self.barrier, meta("evict", self.file(self.position), phase=phase)]

    def removal(self, repetition: Value) -> list[Step]:
        removes = None if self.test.file_per_process else compared(RANK, "==", 0)
        unlink = meta("unlink", self.file(self.position, repetition), if_=removes)
        return [self.barrier, Step(phase="remove", do=[unlink]), self.barrier]

    def preparation(self) -> Step:
        body = [*self.phase("write", measured=False), *self.eviction()]
        count = self.repetitions if self.test.multi_file else 1
        return loop(_REPETITION, count, *body, by=self.team)

    def steps(self) -> Step:
        test, body = self.test, []
        if test.write and self.replaces_its_files():
            body.append(Step(if_=compared(_REPETITION, ">", 0), do=self.removal(_REPETITION - 1)))
        for phase in _phases(test):
            if phase == "read" and test.evict:
                body += self.eviction("evict")
            if test.delay and phase != "check":
                body.append(Step(compute=duration(test.delay)))
            body += [self.barrier, *self.phase(phase)]
        deadline = duration(test.time_limit) if test.time_limit else None
        return loop(_REPETITION, self.repetitions, *body, by=self.team, deadline=deadline)

    def replaces_its_files(self) -> bool:
        test = self.test
        return not test.keep or not (test.multi_file or self.overwrites())

    def overwrites(self) -> bool:
        # IOR truncates a file of arrays even with -E.
        return self.test.overwrite and can(self.test.api, "bytes")

    def clearing(self) -> Step:
        """Removes the files that this test leaves, before another takes their names."""
        test = self.test
        if test.multi_file and (test.keep or not test.write):
            return loop(_REPETITION, self.repetitions, *self.removal(_REPETITION), by=self.team)
        return Step(by=self.team, do=self.removal(self.repetitions - 1))


def ior_pattern(tests: Sequence[IorTest]) -> Builder:
    """The tests one after another. The run removes the last files."""
    uses = Counter(phase for test in tests for phase in _phases(test))
    ambiguous = [phase for phase, count in uses.items() if count > 1]
    builder = Builder()
    builder.verify = any(test.check_read or test.check_write for test in tests)
    holders: dict[Template, _Pattern] = {}
    for number, test in enumerate(tests, start=1):
        pattern = _Pattern(builder, test, str(number) * (len(tests) > 1), ambiguous)
        earlier = holders.get(pattern.path())
        if earlier is None and not test.write:
            builder.prepare.append(pattern.preparation())
        elif earlier is not None and not test.write:
            _check_inheritance(earlier.test, number)
        elif earlier is not None and not (earlier.test.keep and pattern.overwrites()):
            builder.add(earlier.clearing())
        holders[pattern.path()] = pattern
        builder.add(*[BARRIER] * (number > 1), pattern.steps())
    return builder


def _check_inheritance(earlier: IorTest, number: int) -> None:
    if not earlier.keep:
        raise InputError(
            f"test {number} reads '{earlier.name}', which an earlier test has removed",
            remedy="Give that test keepFile=1.",
        )
    if earlier.write and earlier.deadline:
        raise InputError(
            f"test {number} reads '{earlier.name}', whose size depends on an earlier deadline (-D)",
            remedy="Write and read in one test.",
        )
