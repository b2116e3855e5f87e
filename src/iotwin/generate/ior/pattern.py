"""The steps of IOR tests, with IOR's file names, offsets and barriers."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from iotwin.generate.ior.settings import WORD, IorTest
from iotwin.support.errors import InputError
from iotwin.support.units import duration_literal, size_literal
from iotwin.workload.parsing import literal_template

Data = dict[str, Any]

# Any hint makes the engine use HDF5's MPI-IO driver, as IOR does even for a rank's own file.
_PARALLEL_DRIVER = {"iotwin_driver": "mpio"}


def _phases(test: IorTest) -> list[str]:
    wanted = {"write": test.write, "check": test.check_write, "read": test.read or test.check_read}
    return [phase for phase, is_wanted in wanted.items() if is_wanted]


class _Pattern:
    """One test. In a script, `suffix` keeps its parameters, teams and files apart."""

    def __init__(self, test: IorTest, suffix: str, ambiguous: Sequence[str]) -> None:
        self.test, self.suffix, self.ambiguous = test, suffix, ambiguous
        self.block, self.transfer, self.segments, self.repetitions, self.data = (
            name + suffix for name in ("block", "transfer", "segments", "repetitions", "data")
        )
        self.tasks = f"min({test.tasks}, ranks)" if test.tasks else "ranks"
        self.team = f"tasks{suffix}" if test.tasks else "all"
        self.opener = f"each{suffix}" if test.file_per_process else self.team
        # Counted node by node, a shift by a node's ranks leaves the node under any placement.
        self.position = "seat" if test.reorder == "constant" and not test.tasks else "rank"
        self.per_block = f"({self.block}//{self.transfer})"
        self.is_regular = test.api != "hdf5" and not test.random
        block, transfer, segments = test.scaled()
        # Whether single transfers are needed, and each lies a fixed distance after the last.
        self.steps_evenly = (
            self.is_regular
            and bool(test.deadline or test.pause or test.fsync_per_write)
            and (test.file_per_process or segments == 1 or block == transfer)
        )

    def params(self) -> Data:
        block, transfer, segments = self.test.scaled()
        return {
            self.block: size_literal(block),
            self.transfer: size_literal(transfer),
            self.segments: segments,
            self.repetitions: self.test.repetitions,
        }

    def requirements(self) -> list[Data]:
        whole = {
            "that": f"{self.transfer} > 0 and {self.block} % {self.transfer} == 0",
            "otherwise": f"{self.block} must be a multiple of {self.transfer}",
        }
        even = {
            "that": f"{self.segments} == 1 or {self.block} == {self.transfer}",
            "otherwise": "these steps need one segment, or one transfer to a block",
        }
        return [whole] + [even] * (self.steps_evenly and not self.test.file_per_process)

    def teams(self) -> Data:
        selection = {"count": self.tasks} if self.test.tasks else {}
        teams = {self.team: selection} if self.test.tasks else {}
        return teams | (
            {self.opener: selection | {"size": 1}} if self.test.file_per_process else {}
        )

    def path(self) -> str:
        test, path = self.test, literal_template(self.test.name)
        if not test.file_per_process:
            return path + ".{i}" * test.multi_file
        owner = f"i%{self.tasks}" if test.multi_file else "i"
        folder = f"{{{owner}}}/" * test.unique_directory
        return f"{folder}{path}.{{{owner}:08}}" + f".{{i//{self.tasks}}}" * test.multi_file

    def family(self) -> Data:
        test = self.test
        family: Data = {"path": self.path(), "api": test.api, "direct": test.direct}
        family["hints"] = test.hint_pairs()
        if test.api == "hdf5":
            family["hints"] = family["hints"] or _PARALLEL_DRIVER
            family["collective_metadata"] = test.collective_metadata
        if test.alignment > 1:
            # IOR aligns only what is at least as large as the alignment.
            piece, alignment = test.chunk * WORD or self.extent(), size_literal(test.alignment)
            family["alignment"] = f"{alignment} if {piece} >= {alignment} else 1"
        place = {"stripes": test.stripes, "stripe_size": size_literal(test.stripe_size)}
        place = {key: value for key, value in place.items() if value}
        if test.target >= 0:
            place["target"] = test.target
        return family | ({"place": place} if place else {})

    def file(self, owner: str, repetition: str = "rep") -> str:
        if not self.test.file_per_process:
            return f"{self.data}[{repetition}]" if self.test.multi_file else self.data
        return f"{self.data}[{f'({repetition})*{self.tasks} + ' * self.test.multi_file}{owner}]"

    def owner(self, phase: str) -> str:
        """The task whose data a rank moves in this phase."""
        test, tasks = self.test, self.tasks
        if test.reorder == "constant" and phase != "write":
            nodes = test.reorder_nodes + (phase == "check")
            return f"({self.position} + {nodes}*ranks_per_node) % {tasks}"
        if phase != "read" or test.reorder == "none":
            return self.position
        key = f"{abs(test.reorder_seed)}" + " + rep" * (test.reorder_seed < 0)
        if test.reorder == "shuffle":
            return f"perm(rank, {tasks}, {key})"
        least = f"min(min({test.reorder_nodes}, nodes - 1)*ranks_per_node, {tasks} - 1)"
        return f"(rank + {least} + perm(0, {tasks} - {least}, rank + {key})) % {tasks}"

    def extent(self) -> str:
        """Of one segment of the file."""
        return self.block if self.test.file_per_process else f"{self.tasks}*{self.block}"

    def place_in_segment(self, number: str) -> str:
        """The offset of a rank's numbered transfer within a segment."""
        test, count = self.test, self.per_block
        if test.file_per_process:
            return f"{f'perm({number}, {count}, owner)' if test.random else number}*{self.transfer}"
        if test.random:
            return f"perm(owner*{count} + {number}, {self.tasks}*{count}, 0)*{self.transfer}"
        return f"owner*{self.block} + {number}*{self.transfer}"

    def access(self, direction: str, keys: Data) -> Data:
        step = {direction: {"file": self.file("owner"), **keys, "collective": self.test.collective}}
        return {"by": self.opener, **step} if self.opener != self.team else step

    def sync(self) -> Data:
        return {"by": self.opener, "sync": {"to": "storage", "file": self.file("owner")}}

    def one_transfer(self, direction: str) -> list[Data]:
        """Transfer `k` of a rank."""
        test, count = self.test, self.per_block
        offset = self.place_in_segment(f"(k%{count})")
        if test.api != "hdf5":
            start = f"k//{count}*{self.extent()} + {offset}"
            return [self.access(direction, {"bytes": self.transfer, "start": start})]
        dataset: Data = {"name": f"Dataset-0000.{{k//{count}:04}}", "type": "i64"}
        slab = {"start": [f"({offset})//{WORD}"], "count": [f"{self.transfer}//{WORD}"]}
        steps = [self.access(direction, dataset | slab)]
        if direction == "write":
            dataset |= {"file": self.file("owner"), "shape": [f"{self.extent()}//{WORD}"]}
            dataset |= {"chunks": [test.chunk]} if test.chunk else {}
            steps.insert(0, {"by": self.opener, "if": f"k%{count} == 0", "define": dataset})
        return steps

    def transfers(self, direction: str, count: str, *, timed: bool) -> tuple[list[Data], Data]:
        """Steps that set the position, and the step that makes `count` transfers."""
        test, shared = self.test, not self.test.file_per_process
        after = [self.sync()] * (direction == "write" and test.fsync_per_write)
        after += [{"compute": duration_literal(test.pause)}] * bool(test.pause)
        layout: Data = {"block": self.block, "stride": self.extent()} if shared else {}
        start = {"start": f"owner*{self.block}" if shared else 0}
        if self.is_regular and not timed and not after:
            keys = {"sizes": [[self.transfer, count]], **start, **layout}
            return [], self.access(direction, keys)
        if test.random and not (shared or timed or after or test.transfers or test.deadline):
            keys = {"bytes": self.block, "transfer": self.transfer, "order": "shuffled"}
            block = self.access(direction, keys | {"start": f"s*{self.block}"})
            return [], {"for": {"s": self.segments}, "do": [block]}
        if self.steps_evenly:
            # A loop that never uses its index is counted at once, however long it is.
            gap = f"({self.tasks} - 1)*{self.block} if {self.segments} > 1 else 0"
            body = [self.access(direction, {"bytes": self.transfer, "skip": gap if shared else 0})]
            setting = {"file": self.file("owner"), "sizes": [[self.transfer, 0]], **start}
            return [{direction: setting}] * shared, {"for": {"k": count}, "do": body + after}
        return [], {"for": {"k": count}, "do": self.one_transfer(direction) + after}

    def phase(self, phase: str, *, measured: bool = True) -> list[Data]:
        """From open to close. The parts are separate steps so that `reached` outlives them."""
        test = self.test
        direction = "write" if phase == "write" else "read"
        count = f"{self.segments}*{self.per_block}"
        if test.transfers:
            count = f"min({test.transfers}, {count})"
        if test.deadline and test.write and phase != "write":
            count = "written"
        timed = bool(test.deadline) and measured
        setting, moving = self.transfers(direction, count, timed=timed)
        if timed:
            moving |= {"deadline": duration_literal(test.deadline), "catch_up": test.wear_out}
            moving |= {"reached": "written"} if phase == "write" else {}
        meeting = [{"barrier": self.team}] * (test.barriers and phase != "check")
        opening = {"by": self.opener, "open": self.file("owner"), "mode": direction}
        before = [opening, *meeting, *setting]
        after = [self.sync()] * (phase == "write" and test.fsync)
        after += [*meeting, {"by": self.opener, "close": self.file("owner")}]
        owner = {"let": {"owner": self.owner(phase)}}
        name = f"{phase}-{self.suffix}" if phase in self.ambiguous else phase
        label = {"phase": name, "instance": "rep"} if measured else {}
        if timed and phase == "write":
            return [label | owner | part for part in ({"do": before}, moving, {"do": after})]
        return [label | owner | {"do": [*before, moving, *after]}]

    def eviction(self) -> list[Data]:
        evict = {"meta": {"evict": self.file(self.position)}}
        return [{"barrier": self.team}, evict]

    def removal(self, repetition: str) -> list[Data]:
        unlink: Data = {"meta": {"unlink": self.file(self.position, repetition)}}
        unlink |= {} if self.test.file_per_process else {"if": "rank == 0"}
        barrier = {"barrier": self.team}
        return [barrier, {"phase": "remove", "do": [unlink]}, barrier]

    def repeated(self, body: list[Data], count: str) -> Data:
        return {"by": self.team, "for": {"rep": count}, "do": body}

    def preparation(self) -> Data:
        body = [*self.phase("write", measured=False), *self.eviction()]
        return self.repeated(body, self.repetitions if self.test.multi_file else "1")

    def steps(self) -> Data:
        test = self.test
        body: list[Data] = []
        if test.write and self.replaces_its_files():
            body.append({"if": "rep > 0", "do": self.removal("rep - 1")})
        for phase in _phases(test):
            if phase == "read" and test.evict:
                barrier, evict = self.eviction()
                body += [barrier, {"phase": "evict", **evict}]
            if test.delay and phase != "check":
                body.append({"compute": duration_literal(test.delay)})
            body += [{"barrier": self.team}, *self.phase(phase)]
        loop = self.repeated(body, self.repetitions)
        return loop | ({"deadline": duration_literal(test.time_limit)} if test.time_limit else {})

    def replaces_its_files(self) -> bool:
        test = self.test
        return not test.keep or not (test.multi_file or self.overwrites())

    def overwrites(self) -> bool:
        # IOR truncates an HDF5 file even with -E.
        return self.test.overwrite and self.test.api != "hdf5"

    def clearing(self) -> Data:
        """Removes the files that this test leaves, before another takes their names."""
        test = self.test
        if test.multi_file and (test.keep or not test.write):
            return self.repeated(self.removal("rep"), self.repetitions)
        return {"by": self.team, "do": self.removal(f"{self.repetitions} - 1")}


def ior_pattern(tests: Sequence[IorTest]) -> Data:
    """The tests one after another, shaped like a Workload. The run removes the last files."""
    uses = Counter(phase for test in tests for phase in _phases(test))
    ambiguous = [phase for phase, count in uses.items() if count > 1]
    data: Data = {"params": {}, "require": [], "teams": {}, "files": {}, "prepare": [], "steps": []}
    holders: dict[str, _Pattern] = {}
    for number, test in enumerate(tests, start=1):
        pattern = _Pattern(test, str(number) * (len(tests) > 1), ambiguous)
        data["params"] |= pattern.params()
        data["require"] += pattern.requirements()
        data["teams"] |= pattern.teams()
        data["files"][pattern.data] = pattern.family()
        earlier = holders.get(pattern.path())
        if earlier is None and not test.write:
            data["prepare"].append(pattern.preparation())
        elif earlier is not None and not test.write:
            _check_inheritance(earlier.test, number)
        elif earlier is not None and not (earlier.test.keep and pattern.overwrites()):
            data["steps"].append(earlier.clearing())
        holders[pattern.path()] = pattern
        data["steps"] += [{"barrier": "all"}] * (number > 1) + [pattern.steps()]
    return data | {"verify": any(test.check_read or test.check_write for test in tests)}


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
