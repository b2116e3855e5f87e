"""The pattern of the mdtest benchmark, with its names and its order of calls."""

from collections.abc import Callable
from typing import Literal, Self

from pydantic import Field, model_validator

from iotwin.generate.presets.preset import ByteSize, Count, Factor, Parameters, Preset, Request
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
    size,
    variable,
)
from iotwin.workload.model import FileFamily
from iotwin.workload.shorthand import (
    BARRIER,
    FSYNC,
    Direction,
    let,
    loop,
    meta,
    move,
    named,
    repeated,
)
from iotwin.workload.steps import Access, MetaCall, Step
from iotwin.workload.templates import Reference, Template, template

# Each level nests one more loop, and a Workload's nesting is limited.
_DEEPEST = 24

_FILES, _EACH, _SIZE, _SHIFT = map(variable, ("files", "each", "size", "shift"))
_OWNER, _ITEM = map(variable, ("owner", "k"))


class Mdtest(Parameters):
    files: Count = Field(1000, ge=1, description="Items of each rank (-n)")
    scale: Factor = Field(1, le=1e9, description="Multiplies the number of items")
    items: Literal["files", "directories", "both"] = Field(
        "files", description="What is created, examined and removed (-F, -D)"
    )
    size: ByteSize = Field(0, description="Bytes written to each file and read back (-w, -e)")
    depth: Count = Field(0, le=_DEEPEST, description="Levels of the tree below its root (-z)")
    branching: Count = Field(1, ge=1, description="Branches of each directory in the tree (-b)")
    leaf_only: bool = Field(False, description="Items only in the tree's leaves (-L)")
    unique_directory: bool = Field(False, description="A tree for each rank (-u)")
    shift: Count = Field(
        0,
        description="Each phase takes the items of so many nodes further; on one node, ranks (-N)",
    )
    fsync: bool = Field(False, description="Sync each file after writing (-y)")
    repetitions: Count = Field(1, ge=1, description="Of all phases (-i)")

    @model_validator(mode="after")
    def _can_be_run(self) -> Self:
        if self.items == "directories" and (self.size or self.fsync):
            raise ValueError("'size' and 'fsync' need files")
        if self.count < self.holders:
            raise ValueError(f"{self.holders:,} directories need at least as many 'files'")
        return self

    @property
    def count(self) -> int:
        return max(1, round(self.files * self.scale))

    @property
    def filled_levels(self) -> range:
        return range(self.depth * self.leaf_only, self.depth + 1)

    @property
    def holders(self) -> int:
        """The directories of a tree that hold items."""
        return sum(map(self.width, self.filled_levels))

    def width(self, level: int) -> int:
        return int(self.branching**level)

    def first(self, level: int) -> int:
        """mdtest numbers a tree's directories level by level."""
        return sum(map(self.width, range(level)))


def _position(level: int) -> Expression:
    """Of the current directory within its level."""
    return variable(f"p{level}")


class _Tree:
    """Each level has families of its own, since their paths differ in length."""

    def __init__(self, builder: Builder, given: Mdtest) -> None:
        self.builder, self.given = builder, given
        self.each = _EACH if given.depth else _FILES
        # Counted node by node, a shift by a node's ranks leaves the node under any placement.
        self.place = SEAT if given.shift else RANK
        node = choice(compared(NODES, ">", 1), RANKS_PER_NODE, 1)
        self.stride = _SHIFT * node if given.shift else _SHIFT

    def path(self, level: int, position: Value, owner: Value) -> Template:
        given = self.given
        stem = template("/mdtest_tree.", template(owner, ".") if given.unique_directory else "")
        numbers = (given.first(n) + position // given.width(level - n) for n in range(1, level + 1))
        return template("test-dir.0-0", *(template(stem, number) for number in (0, *numbers)))

    def index(self, level: int) -> Value:
        """Of the current directory among those of its level in all ranks' trees."""
        return _OWNER * self.given.width(level) + _position(level) if level else _OWNER

    def branch(self, level: int) -> Reference:
        width = self.given.width(level)
        family = FileFamily(path=self.path(level, INDEX % width, INDEX // width))
        return self.builder.family(f"tree{level}", family)[self.index(level)]

    def item(self, kind: str, level: int) -> Reference:
        row = self.given.width(level) * self.each
        owner, number = INDEX // row, self.given.first(level) * self.each + INDEX % row
        # mdtest already shifts once to choose the tree in which a rank creates its items.
        folder = self.path(level, INDEX % row // self.each, (owner + self.stride) % RANKS)
        path = template(folder, f"/{kind}.mdtest.", owner, ".", number)
        family = self.builder.family(f"{kind}{level or ''}", FileFamily(path=path))
        return family[self.index(level) * self.each + _ITEM]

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

    def branch_phase(self, phase: str, call: MetaCall) -> Step:
        steps = self.depth_first(lambda n: [meta(call, self.branch(n))], upwards=call == "rmdir")
        makes = None if self.given.unique_directory else compared(RANK, "==", 0)
        return Step(let=named({_OWNER: self.place}), if_=makes, phase=phase, do=steps)

    def item_steps(self, kind: str, call: MetaCall | Direction) -> list[Step]:
        """mdtest examines and reads items by their number, and otherwise walks the tree."""
        given = self.given

        def visit(level: int) -> list[Step]:
            if level not in given.filled_levels:
                return []
            return [repeated(_ITEM, self.each, self.action(call, self.item(kind, level)))]

        if call not in ("stat", "read") or not given.depth:
            return self.depth_first(visit)
        return [loop(_position(n), given.width(n), *visit(n)) for n in given.filled_levels]

    def action(self, call: MetaCall | Direction, item: Reference) -> Step:
        if call not in ("write", "read"):
            return meta(call, item)
        moving = move(call, Access(bytes=_SIZE), if_=compared(_SIZE, ">", 0))
        syncing = [FSYNC] * (self.given.fsync and call == "write")
        return Step(open=item, mode=call, do=[moving, *syncing])


# For each kind of item: its phases, their calls, and how often each shifts.
_PHASES: dict[str, tuple[tuple[str, MetaCall | Direction, int], ...]] = {
    "dir": (("dir-create", "mkdir", 0), ("dir-stat", "stat", 1), ("dir-remove", "rmdir", 3)),
    "file": (
        ("create", "write", 0),
        ("stat", "stat", 1),
        ("read", "read", 2),
        ("remove", "unlink", 3),
    ),
}
_KINDS = {"files": ["file"], "directories": ["dir"], "both": ["dir", "file"]}


def _mdtest(given: Mdtest, request: Request) -> Builder:
    builder = Builder()
    builder.params = named({_FILES: given.count, _SIZE: size(given.size), _SHIFT: given.shift})
    repetitions = builder.param("repetitions", given.repetitions)
    tree, phases = _Tree(builder, given), []
    for kind in _KINDS[given.items]:
        for phase, call, shifts in _PHASES[kind]:
            owner = named({_OWNER: (tree.place + shifts * tree.stride) % RANKS})
            phases.append(Step(let=owner, phase=phase, do=tree.item_steps(kind, call)))
    if given.depth:
        builder.param(_EACH.name, _FILES // given.holders)
        phases.insert(0, tree.branch_phase("tree-create", "mkdir"))
        phases.append(tree.branch_phase("tree-remove", "rmdir"))
    body = (step for phase in phases for step in (BARRIER, phase))
    builder.add(loop(variable("rep"), repetitions, *body))
    return builder


PRESETS = [
    Preset("mdtest", "mdtest: many files created, examined, read and removed.", Mdtest, _mdtest)
]
