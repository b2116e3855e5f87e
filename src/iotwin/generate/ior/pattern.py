"""The steps of one IOR test, with IOR's file names, offsets and barriers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from iotwin.generate.ior.settings import SECTOR, WORD, IorTest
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
    choice,
    compared,
    duration,
    fraction,
    greatest,
    least,
    shuffled,
    size,
    variable,
)
from iotwin.workload.model import FileFamily, Placement, Team
from iotwin.workload.shorthand import (
    Direction,
    define,
    loop,
    meta,
    move,
    named,
)
from iotwin.workload.steps import Access, Step, Sync
from iotwin.workload.templates import Field, Reference, Template, template
from iotwin.workload.visitor import with_meanings

# Any hint makes the engine use HDF5's MPI-IO driver, as IOR does even for a rank's own file.
_PARALLEL_DRIVER = {"iotwin_driver": "mpio"}
# What deflate removes of IOR's counting words.
PATTERN_COMPRESSIBILITY = 0.81

_REPETITION, _OWNER, _SEGMENT, _TRANSFER = map(variable, ("rep", "owner", "s", "k"))


@dataclass(frozen=True)
class Naming:
    """Keeps a test's parameters, teams, phases and files apart from those of other tests."""

    suffix: str
    phases: Mapping[str, str]
    folder: str = ""


class Pattern:
    """One test."""

    def __init__(self, builder: Builder, test: IorTest, naming: Naming) -> None:
        self.builder, self.test, self.naming, suffix = builder, test, naming, naming.suffix
        block, transfer, segments = test.scaled()
        self.block: Value = builder.param(f"block{suffix}", size(block))
        self.transfer = builder.param(f"transfer{suffix}", size(transfer))
        self.segments: Value = builder.param(f"segments{suffix}", segments)
        self.repetitions = builder.param(f"repetitions{suffix}", test.repetitions)
        builder.require(
            all_of(compared(self.transfer, ">", 0), compared(self.block % self.transfer, "==", 0)),
            f"{self.block} must be a multiple of {self.transfer}",
        )
        if test.random and not test.overlap and block == transfer and segments > 1:
            builder.notes.append(
                "With one transfer to a block, -z shuffles the whole file, as in IOR 3."
            )
            self.block, self.segments = self.block * self.segments, 1
        self.is_unaligned = test.direct and transfer % SECTOR != 0
        if self.is_unaligned:
            builder.notes.append("Many file systems refuse O_DIRECT with this transfer size.")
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
        # The transfers of each rank: at most, and as many as were written.
        self.count = self.segments * self.per_block
        if test.transfers:
            self.count = least(test.transfers, self.count)
        self.written = variable(f"written{suffix}") if test.write and test.deadline else self.count
        self.file_size = self.segments * self.extent
        self.is_bounded_by_time = bool(test.deadline)
        self.is_followed = False

    def follow(self, writer: "Pattern") -> None:
        """Reads as far as an earlier test got."""
        if writer.test.deadline:
            writer.is_followed = self.is_bounded_by_time = True
        if self.test.overlap and writer.test.overlap:
            self.file_size = writer.file_size
        elif self.test.overlap:
            last = writer.written - 1
            end = (last % writer.per_block + 1) * writer.transfer + writer.extent - writer.block
            self.file_size = last // writer.per_block * writer.extent + end
        else:
            self.written = least(writer.written, self.count)

    def path(self) -> Template:
        test = self.test
        if not test.file_per_process:
            return template(self.naming.folder, test.name, *(".", INDEX) * test.multi_file)
        owner = INDEX % self.tasks if test.multi_file else INDEX
        folder = self.naming.folder, *(owner, "/") * test.unique_directory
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
            direct="unaligned" if self.is_unaligned else test.direct,
            compressibility=fraction(PATTERN_COMPRESSIBILITY) if test.compressible else None,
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

    def drawn_block(self, segment: Value) -> Value:
        """For -z -z. A file's last block is written first, and reads repeat the draws of writes."""
        blocks = greatest(self.file_size // self.block, 1)
        drawn = shuffled(0, blocks, segment * self.tasks + _OWNER)
        if not self.test.write:
            return drawn
        turn = segment if self.test.file_per_process else segment + _OWNER
        return choice(compared(turn, "==", 0), blocks - 1, drawn)

    def access(self, direction: Direction, **keys: Any) -> Step:
        access = Access(file=self.file(), collective=self.test.collective, **keys)
        return move(direction, access, by=self.opener if self.opener != self.team else None)

    def sync(self) -> Step:
        return Step(by=self.opener, sync=Sync(file=self.file()))

    def one_transfer(self, direction: Direction) -> list[Step]:
        """Transfer `k` of a rank."""
        segment, number = _TRANSFER // self.per_block, _TRANSFER % self.per_block
        if self.test.overlap:
            start = self.drawn_block(segment) * self.block + number * self.transfer
            return [self.access(direction, bytes=self.transfer, start=start)]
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

    def transfers(self, direction: Direction, count: Value, *, timed: bool) -> Step:
        test, shared = self.test, not self.test.file_per_process
        after = [self.sync()] * (direction == "write" and test.fsync_per_write)
        after += [Step(compute=duration(test.pause))] * bool(test.pause)
        is_whole = can(test.api, "bytes") and not (timed or after or test.overlap)
        if is_whole and not test.random:
            layout = {"block": self.block, "stride": self.extent} if shared else {}
            start = _OWNER * self.block if shared else 0
            return self.access(direction, sizes=[(self.transfer, count)], start=start, **layout)
        if is_whole and not shared and count == self.segments * self.per_block:
            keys = {"bytes": self.block, "transfer": self.transfer, "start": _SEGMENT * self.block}
            access = self.access(direction, order="shuffled", **keys)
            return loop(_SEGMENT, self.segments, access, alike=True)
        # The ends of a shuffle do not tell how large a file gets, which only a deadline excuses.
        is_shuffled = test.random and not test.overlap and not self.is_bounded_by_time
        alike = can(test.api, "bytes") and not (is_shuffled and direction == "write")
        return loop(_TRANSFER, count, *self.one_transfer(direction), *after, alike=alike)

    def phase(self, phase: str, *, measured: bool = True) -> list[Step]:
        """From open to close. The parts are separate steps so that `reached` outlives them."""
        test = self.test
        direction: Direction = "write" if phase == "write" else "read"
        timed = bool(test.deadline) and measured
        count = self.count if phase == "write" else self.written
        moving = self.transfers(direction, count, timed=timed)
        if timed:
            moving = moving.but(deadline=duration(test.deadline), catch_up=test.wear_out)
        meeting = [self.barrier] * (test.barriers and phase != "check")
        before = [Step(by=self.opener, open=self.file(), mode=direction), *meeting]
        after = [self.sync()] * (phase == "write" and test.fsync)
        after += [*meeting, Step(by=self.opener, close=self.file())]
        parts = [Step(do=[*before, moving, *after])]
        if timed and phase == "write":
            parts = [Step(do=before), moving.but(reached=str(self.written)), Step(do=after)]
        name = self.naming.phases.get(phase, phase)
        label = {"phase": name, "instance": _REPETITION} if measured else {}
        return [part.but(let=named({_OWNER: self.owner(phase)}), **label) for part in parts]

    def eviction(self, phase: str | None = None) -> list[Step]:
        return [self.barrier, meta("evict", self.file(self.position), phase=phase)]

    def removal(self, repetition: Value) -> list[Step]:
        removes = None if self.test.file_per_process else compared(RANK, "==", 0)
        unlink = meta("unlink", self.file(self.position, repetition), if_=removes)
        return [self.barrier, Step(phase="remove", do=[unlink]), self.barrier]

    def preparation(self) -> Step:
        """The files are written in order, however they are read."""
        changes: dict[str, Any] = {"random": False, "overlap": False, "pause": 0}
        changes |= {"transfers": 0} if self.test.random or self.test.overlap else {}
        writer = Pattern(self.builder, self.test.model_copy(update=changes), self.naming)
        body = [*writer.phase("write", measured=False), *self.eviction()]
        count = self.repetitions if self.test.multi_file else 1
        return loop(_REPETITION, count, *body, by=self.team)

    def steps(self) -> list[Step]:
        test, body = self.test, []
        if test.write and self.replaces_its_files():
            body.append(Step(if_=compared(_REPETITION, ">", 0), do=self.removal(_REPETITION - 1)))
        for phase in test.phases:
            if phase == "read" and test.evict:
                body += self.eviction("evict")
            if test.delay and phase != "check":
                body.append(Step(compute=duration(test.delay)))
            body += [self.barrier, *self.phase(phase)]
        if self.is_followed:
            # Outside a loop, the count that was reached lasts until the later test.
            self.builder.require(
                compared(self.repetitions, "==", 1),
                "a test whose deadline decides what a later one reads cannot have repetitions",
            )
            return [step.but(by=self.team) for step in with_meanings(body, {_REPETITION.name: 0})]
        deadline = duration(test.time_limit) if test.time_limit else None
        return [loop(_REPETITION, self.repetitions, *body, by=self.team, deadline=deadline)]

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
