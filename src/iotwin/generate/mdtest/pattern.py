"""The steps of mdtest, with its names and its order of calls."""

from collections.abc import Callable
from typing import Any

from iotwin.generate.ior.pattern import PATTERN_COMPRESSIBILITY
from iotwin.generate.ior.settings import SECTOR
from iotwin.generate.mdtest.settings import Mdtest
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import (
    INDEX,
    NODES,
    RANK,
    RANKS,
    RANKS_PER_NODE,
    SEAT,
    Expression,
    Value,
    choice,
    compared,
    duration,
    fraction,
    greatest,
    shuffled,
    size,
    variable,
)
from iotwin.workload.model import FileFamily
from iotwin.workload.shorthand import BARRIER, FSYNC, let, loop, meta, named, repeated
from iotwin.workload.steps import Access, Meta, MetaCall, Step
from iotwin.workload.templates import Reference, Template, template

REPETITION, _TREE, _OWNER, _ITEM = map(variable, ("rep", "t", "owner", "k"))
# For each kind of item: its phases, and how often each shifts.
_SHIFTS = {
    "dir": {"create": 0, "stat": 1, "rename": 1, "remove": 3},
    "file": {"create": 0, "stat": 1, "read": 2, "remove": 3},
}
_KINDS = {"files": ["file"], "directories": ["dir"], "both": ["dir", "file"]}


def _position(level: int) -> Expression:
    """Of the current directory within its level."""
    return variable(f"p{level}")


class Tree:
    """Each level has families of its own, since their paths differ in length.

    Beside other tests, `suffix` keeps its parameters apart and `folder` its files.
    """

    def __init__(self, builder: Builder, given: Mdtest, suffix: str = "", folder: str = "") -> None:
        self.builder, self.given, self.suffix, self.folder = builder, given, suffix, folder
        files = builder.param(f"files{suffix}", given.count)
        self.size = self.read_size = builder.param(f"size{suffix}", size(given.size))
        shift = builder.param(f"shift{suffix}", given.shift)
        if given.bytes_read != given.size:
            self.read_size = builder.param(f"read_size{suffix}", size(given.bytes_read))
        self.each = builder.param(f"each{suffix}", files // given.holders) if given.depth else files
        # The items of a directory that exist.
        self.made = variable(f"made{suffix}") if given.deadline else self.each
        # Counted node by node, a shift by a node's ranks leaves the node under any placement.
        self.place = SEAT if given.shift else RANK
        node = choice(compared(NODES, ">", 1), RANKS_PER_NODE, 1)
        self.stride = shift * node if given.shift else shift
        # Each repetition, and each tree within it, has a test directory of its own.
        self.has_rounds = given.repetitions > 1 or given.trees > 1
        round_ = REPETITION * given.trees + (_TREE if given.trees > 1 else 0)
        self.holder = (round_ * RANKS if self.has_rounds else 0) + (0 if given.shared else _OWNER)
        builder.verify |= given.check_read

    def path(
        self, level: int, position: Value, holder: Value, shift: Value | None = None
    ) -> Template:
        """`holder` counts the ranks of one test directory after another."""
        given, round_ = self.given, holder // RANKS if self.has_rounds else 0
        owner = holder if shift is None and not self.has_rounds else (holder + (shift or 0)) % RANKS
        stem = template("/mdtest_tree.", template(owner, ".") if given.unique_directory else "")
        numbers = (given.first(n) + position // given.width(level - n) for n in range(1, level + 1))
        top = template(self.folder, "test-dir.", round_ // given.trees, "-", round_ % given.trees)
        return template(top, *(template(stem, number) for number in (0, *numbers)))

    def index(self, level: int) -> Value:
        """Of the current directory among those of its level in all ranks' trees."""
        return self.holder * self.given.width(level) + _position(level) if level else self.holder

    def branch(self, level: int) -> Reference:
        width = self.given.width(level)
        family = FileFamily(path=self.path(level, INDEX % width, INDEX // width))
        return self.builder.family(f"tree{level}", family)[self.index(level)]

    def items(self, kind: str, level: int, ending: str = "") -> Reference:
        given, row = self.given, self.given.width(level) * self.each
        holder, number = INDEX // row, given.first(level) * self.each + INDEX % row
        # mdtest already shifts once to choose the tree in which a rank creates its items.
        folder = self.path(level, INDEX % row // self.each, holder, self.stride)
        owner = "shared" if given.shared else holder % RANKS if self.has_rounds else holder
        path = template(folder, f"/{kind}.mdtest.", owner, ".", number, ending)
        keys: dict[str, Any] = {}
        if kind == "file" and given.direct:
            keys["direct"] = (
                "unaligned" if given.size % SECTOR or given.bytes_read % SECTOR else True
            )
        if kind == "file" and given.compressible:
            keys["compressibility"] = fraction(PATTERN_COMPRESSIBILITY)
        stem = f"{kind}{level or ''}{self.suffix}"
        return self.builder.family(stem, FileFamily(path=path, **keys))

    def numbered(self, kind: str, level: int, number: Value, ending: str = "") -> Reference:
        """One of a rank's items in all directories of a level."""
        first = self.holder * self.given.width(level) * self.each
        return self.items(kind, level, ending)[first + number]

    def depth_first(
        self, visit: Callable[[int], list[Step]], *, upwards: bool = False, level: int = 0
    ) -> list[Step]:
        own = visit(level)
        if level == self.given.depth:
            return own
        branching, below = self.given.branching, level + 1
        branch = variable(f"b{below}")
        position = let({_position(below): (_position(level) if level else 0) * branching + branch})
        inner = self.depth_first(visit, upwards=upwards, level=below)
        branches = loop(branch, branching, position, *inner)
        return [branches, *own] if upwards else [*own, branches]

    def in_each_tree(self, steps: list[Step]) -> list[Step]:
        return [loop(_TREE, self.given.trees, *steps)] if self.given.trees > 1 else steps

    def branch_phase(self, call: MetaCall, phase: str | None) -> list[Step]:
        """A tree without branches is made beforehand."""
        steps = self.depth_first(lambda n: [meta(call, self.branch(n))], upwards=call == "rmdir")
        makes = None if self.given.unique_directory else compared(RANK, "==", 0)
        owner = named({_OWNER: self.place})
        return [BARRIER, Step(let=owner, if_=makes, phase=phase, do=self.in_each_tree(steps))]

    def item_loop(self, kind: str, action: str, level: int) -> Step:
        given = self.given
        item = self.items(kind, level)[self.index(level) * self.each + _ITEM]
        if given.random and action in ("stat", "read"):
            number = (_position(level) if level else 0) * self.made + _ITEM
            item = self.numbered(
                kind, level, shuffled(number, given.width(level) * self.made, RANK)
            )
        count = self.each if action == "create" else self.made
        is_renamed = kind == "dir" and "rename" in given.actions
        alike = (given.alike or given.deadline > 0) and not (given.random or is_renamed)
        return repeated(_ITEM, count, self.action(kind, action, item)).but(alike=alike)

    def item_steps(self, kind: str, action: str) -> list[Step]:
        """mdtest examines and reads items by their number, and otherwise walks the tree."""
        given = self.given
        if action == "rename":
            return [Step(if_=compared(self.each * given.holders, ">", 1), do=self.renames())]

        def visit(level: int) -> list[Step]:
            return [self.item_loop(kind, action, level)] if level in given.filled_levels else []

        if action not in ("stat", "read") or not given.depth:
            return self.depth_first(visit)
        return [loop(_position(n), given.width(n), *visit(n)) for n in given.filled_levels]

    def renames(self) -> list[Step]:
        """Each directory but the last takes the name before its own, by way of one spare name."""

        def rename(source: Reference, target: Reference) -> Step:
            return Step(meta=Meta(rename=source, to=target))

        levels, steps = self.given.filled_levels, []
        spare = free = self.numbered("dir", levels[0], 0, "-XX")
        for level in levels:
            is_last, before = level == levels[-1], free
            count = self.given.width(level) * self.each - int(is_last)
            following = (self.numbered("dir", level, _ITEM + shift) for shift in (1, 0))
            own = [rename(self.numbered("dir", level, 0), before)]
            own.append(repeated(_ITEM, count - 1, rename(*following)))
            free = self.numbered("dir", level, count - 1)
            steps.append(
                Step(if_=compared(count, ">", 0), do=own + [rename(spare, free)] * is_last)
            )
        return steps + [rename(spare, before).but(if_=compared(count, "==", 0))] * (len(levels) > 1)

    def action(self, kind: str, action: str, item: Reference) -> Step:
        if action == "stat" or kind == "dir":
            calls: dict[str, MetaCall] = {"stat": "stat", "create": "mkdir", "remove": "rmdir"}
            return meta(calls[action], item)
        if action == "remove":
            return meta("unlink", item, if_=compared(RANK, "==", 0) if self.given.shared else None)
        if action == "read":
            read = Step(read=Access(bytes=self.read_size), if_=compared(self.read_size, ">", 0))
            return Step(open=item, mode="read", do=[read])
        is_measured = "create" in self.given.actions
        length = (
            self.size
            if is_measured or self.size == self.read_size
            else greatest(self.size, self.read_size)
        )
        write = Step(write=Access(bytes=length), if_=compared(length, ">", 0))
        writing = Step(open=item, mode="write", do=[write, *[FSYNC] * self.given.fsync])
        evicting = meta("evict", item, if_=compared(length, ">", 0))
        return writing if is_measured else Step(do=[writing, evicting])

    def phase(self, kind: str, action: str, name: str | None) -> list[Step]:
        """Without a name it is not measured. `made` lasts for the steps that follow these."""
        given = self.given
        owner = named({_OWNER: (self.place + _SHIFTS[kind][action] * self.stride) % RANKS})
        label: dict[str, Any] = {
            "phase": name,
            "instance": REPETITION if name and given.sync else None,
        }
        step = Step(let=owner, do=self.in_each_tree(self.item_steps(kind, action)), **label)
        if action == "create" and given.deadline:
            owner |= named({_position(given.depth): 0}) if given.depth else {}
            limit = {
                "deadline": duration(given.deadline),
                "catch_up": True,
                "reached": self.made.name,
            }
            step = self.item_loop(kind, action, given.depth).but(let=owner, **limit, **label)
        if not (name and given.sync):
            return [BARRIER, step]
        top = self.builder.family("top", FileFamily(path=template("."), origin="directory"))
        return [BARRIER, step, meta("syncfs", top, **label)]


def mdtest_pattern(given: Mdtest) -> Builder:
    builder, creates = Builder(), "create" in given.actions
    tree = Tree(builder, given if creates else given.model_copy(update={"deadline": 0}))
    repetitions = builder.param("repetitions", given.repetitions)
    body: list[Step] = []
    before: list[Step] = []
    if given.depth:
        (body if creates else before).extend(
            tree.branch_phase("mkdir", "tree-create" if creates else None)
        )
    for kind in _KINDS[given.items]:
        before += [] if creates else tree.phase(kind, "create", None)
        body += [Step(compute=duration(given.delay))] * bool(given.delay)
        for action in (action for action in _SHIFTS[kind] if action in given.actions):
            body += tree.phase(kind, action, f"dir-{action}" if kind == "dir" else action)
    if given.depth and "remove" in given.actions:
        body += tree.branch_phase("rmdir", "tree-remove")
    builder.add(loop(REPETITION, repetitions, *body))
    builder.prepare += [loop(REPETITION, repetitions, *before)] if before else []
    return builder
