"""The pattern of the mdtest benchmark, with its names and its order of calls."""

from collections.abc import Callable
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from iotwin.generate.presets.preset import ByteSize, Count, Factor, Parameters, Preset, Request
from iotwin.support.units import size_literal

Data = dict[str, Any]

# Each level nests one more loop, and a Workload's nesting is limited.
_DEEPEST = 24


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


class _Tree:
    """Each level has families of its own, since their paths differ in length. In the steps, `p1`
    is a directory's position within level 1, and so on."""

    def __init__(self, given: Mdtest) -> None:
        self.given = given
        self.each = "each" if given.depth else "files"
        # Counted node by node, a shift by a node's ranks leaves the node under any placement.
        self.position = "seat" if given.shift else "rank"
        self.stride = "shift*(ranks_per_node if nodes > 1 else 1)" if given.shift else "shift"

    def path(self, level: int, position: str, owner: str) -> str:
        given = self.given
        stem = f"mdtest_tree.{{{owner}}}" if given.unique_directory else "mdtest_tree"
        numbers = [
            f"{{{given.first(above)} + {position}//{given.width(level - above)}}}"
            for above in range(1, level + 1)
        ]
        return "/".join(["test-dir.0-0", *(f"{stem}.{number}" for number in ("0", *numbers))])

    def branch_families(self) -> Data:
        widths = enumerate(map(self.given.width, range(self.given.depth + 1)))
        return {f"tree{n}": {"path": self.path(n, f"i%{w}", f"i//{w}")} for n, w in widths}

    def item_families(self, kind: str) -> Data:
        given, each, families = self.given, self.each, {}
        for level in given.filled_levels:
            row = f"({given.width(level)}*{each})" if level else each
            owner, skipped = f"i//{row}", f"{given.first(level)}*{each} + " * bool(level)
            # mdtest already shifts once to choose the tree in which a rank creates its items.
            folder = self.path(level, f"i%{row}//{each}", f"({owner} + {self.stride})%ranks")
            name = f"{kind}.mdtest.{{{owner}}}.{{{skipped}i%{row}}}"
            families[f"{kind}{level or ''}"] = {"path": f"{folder}/{name}"}
        return families

    def index(self, level: int) -> str:
        """Of the current directory among those of its level in all ranks' trees."""
        return f"(owner*{self.given.width(level)} + p{level})" if level else "owner"

    def depth_first(
        self, visit: Callable[[int], list[Data]], *, upwards: bool = False, level: int = 0
    ) -> list[Data]:
        if level == self.given.depth:
            return visit(level)
        branching, below = self.given.branching, level + 1
        position = {"let": {f"p{below}": f"p{level}*{branching} + " * bool(level) + f"b{below}"}}
        inner = self.depth_first(visit, upwards=upwards, level=below)
        branches = [{"for": {f"b{below}": branching}, "do": [position, *inner]}]
        return branches + visit(level) if upwards else visit(level) + branches

    def branch_steps(self, call: str) -> list[Data]:
        def visit(level: int) -> list[Data]:
            return [{"meta": {call: f"tree{level}[{self.index(level)}]"}}]

        return self.depth_first(visit, upwards=call == "rmdir")

    def item_steps(self, kind: str, call: str) -> list[Data]:
        """mdtest examines and reads items by their number, and otherwise walks the tree."""
        given = self.given

        def visit(level: int) -> list[Data]:
            item = f"{kind}{level or ''}[{self.index(level)}*{self.each} + k]"
            loop = {"for": {"k": self.each}} | self.action(call, item)
            return [loop] * (level in given.filled_levels)

        if call not in ("stat", "read") or not given.depth:
            return self.depth_first(visit)
        return [{"for": {f"p{n}": given.width(n)}, "do": visit(n)} for n in given.filled_levels]

    def action(self, call: str, item: str) -> Data:
        if call not in ("write", "read"):
            return {"meta": {call: item}}
        body = [{"if": "size > 0", call: "size"}]
        body += [{"sync": "storage"}] * (self.given.fsync and call == "write")
        return {"open": item, "mode": call, "do": body}


# For each kind of item: its phases, their calls, and how often each shifts.
_PHASES = {
    "dir": (("dir-create", "mkdir", 0), ("dir-stat", "stat", 1), ("dir-remove", "rmdir", 3)),
    "file": (
        ("create", "write", 0),
        ("stat", "stat", 1),
        ("read", "read", 2),
        ("remove", "unlink", 3),
    ),
}
_KINDS = {"files": ["file"], "directories": ["dir"], "both": ["dir", "file"]}


def _mdtest(given: Mdtest, request: Request) -> Data:
    tree = _Tree(given)
    params = {
        "files": given.count,
        "size": size_literal(given.size),
        "shift": given.shift,
        "repetitions": given.repetitions,
    }
    files: Data = {}
    phases: list[Data] = []
    for kind in _KINDS[given.items]:
        files |= tree.item_families(kind)
        for phase, call, shifts in _PHASES[kind]:
            owner = {"owner": f"({tree.position} + {shifts}*{tree.stride}) % ranks"}
            phases.append({"let": owner, "phase": phase, "do": tree.item_steps(kind, call)})
    if given.depth:
        params["each"] = f"files // {given.holders}"
        files |= tree.branch_families()
        makers = {"let": {"owner": tree.position}} | (
            {} if given.unique_directory else {"if": "rank == 0"}
        )
        phases.insert(0, makers | {"phase": "tree-create", "do": tree.branch_steps("mkdir")})
        phases.append(makers | {"phase": "tree-remove", "do": tree.branch_steps("rmdir")})
    body = [step for phase in phases for step in ({"barrier": "all"}, phase)]
    return {
        "params": params,
        "files": files,
        "steps": [{"for": {"rep": "repetitions"}, "do": body}],
    }


PRESETS = [
    Preset("mdtest", "mdtest: many files created, examined, read and removed.", Mdtest, _mdtest)
]
