"""The Workload: one description of a job's I/O, for people and importers to write."""

from typing import Annotated, Any, Final, Literal, Self

from pydantic import Discriminator, Field, GetPydanticSchema, PrivateAttr, Tag, model_validator

from iotwin.support.yaml_text import KeyPath
from iotwin.workload.backends import Ability, Api, apis_with, can
from iotwin.workload.expressions import Expression
from iotwin.workload.fields import (
    Duration,
    Identifier,
    Name,
    Number,
    RankValue,
    Size,
    Strict,
    Text,
    Value,
)
from iotwin.workload.graph import Graph
from iotwin.workload.lacks import Lack
from iotwin.workload.steps import Step
from iotwin.workload.templates import Reference, Template

FORMAT_VERSION: Final = 1
MAX_RANKS = 2**24
# The keys of a family that only some back ends have.
FILE_OPTIONS: tuple[Ability, ...] = (
    *("direct", "depth", "hints", "alignment", "collective_metadata"),
    *("chunk_cache", "chunk_slots"),
)

Basis = Literal["observed", "inferred", "assumed"]


class RunList(Strict):
    runs: list[tuple[Value, Number]]


def _table_form(table: Any) -> str:
    return "<list>" if isinstance(table, list) else "<text>" if isinstance(table, str) else "<runs>"


Table = Annotated[
    Annotated[list[Value], Tag("<list>")]
    | Annotated[str, Tag("<text>")]
    | Annotated[RunList, Tag("<runs>")],
    Discriminator(_table_form),
]


class Team(Strict):
    """A selection of ranks, split by at most one of `size`, `groups` and `group`."""

    from_: RankValue = 0
    count: RankValue | None = None
    where: RankValue | None = None
    size: RankValue | None = None
    groups: RankValue | None = None
    group: RankValue | None = None

    @model_validator(mode="after")
    def _splits_one_way(self) -> Self:
        if sum(way is not None for way in (self.size, self.groups, self.group)) > 1:
            raise ValueError("give at most one of 'size', 'groups' and 'group'")
        return self


class Placement(Strict):
    """Striping of each file; values may use the file's index `i`."""

    stripes: Number | None = None
    stripe_size: Size | None = None
    target: Number | None = None


class FileFamily(Strict):
    """Paths indexed by `i`. Families with the same root and path are the same files."""

    path: Name
    root: Name | None = None
    api: Api = "posix"
    origin: Literal["created", "prepared", "scanned", "external", "directory"] = "created"
    size: Size | None = None
    count: Number | None = None
    direct: bool | Literal["unaligned"] = False
    depth: Number | None = None
    hints: dict[str, Text] = {}
    alignment: Size | None = None
    collective_metadata: bool = False
    chunk_cache: Size | None = None
    chunk_slots: Number | None = None
    compressibility: Value | None = None
    place: Placement | None = None

    @model_validator(mode="before")
    @classmethod
    def _takes_a_scanned_path_literally(cls, given: Any) -> Any:
        is_scanned = isinstance(given, dict) and given.get("origin") == "scanned"
        if is_scanned and isinstance(path := given.get("path"), str | Template):
            text = path if isinstance(path, str) else "".join(map(str, path.parts))
            return given | {"path": Template((text,), text)}
        return given

    @model_validator(mode="after")
    def _has_options_of_its_interface(self) -> Self:
        for option in FILE_OPTIONS:
            if option in self.given() and not can(self.api, option):
                apis = " or ".join(apis_with(option))
                raise ValueError(f"'{option}' needs api {apis}, not {self.api}")
        if self.size is not None and self.origin not in ("prepared", "external"):
            raise ValueError("'size' needs 'origin: prepared' or 'origin: external'")
        if self.count is not None and self.origin not in ("prepared", "directory"):
            raise ValueError("'count' needs 'origin: prepared' or 'origin: directory'")
        if can(self.api, "arrays") and self.origin == "prepared":
            raise ValueError("write an input of arrays under 'prepare', and leave out 'origin'")
        if self.origin == "scanned" and (str(self.root or "") or self.place):
            raise ValueError("files with 'origin: scanned' take neither 'root' nor 'place'")
        return self


class Queue(Strict):
    """Between the threads of one rank. Without a capacity it is never full."""

    capacity: Number | None = None


class HeldMemory(Strict):
    """Filled before the steps and kept, so that the page cache cannot have it."""

    bytes: Size | None = None
    # Of the node's memory.
    percent: Number | None = None
    per: Literal["node", "rank"] = "node"

    @model_validator(mode="before")
    @classmethod
    def _takes_an_amount_alone(cls, given: Any) -> Any:
        if isinstance(given, str) and given.endswith("%"):
            return {"percent": given[:-1]}
        return {"bytes": given} if isinstance(given, str | int | float) else given

    @model_validator(mode="after")
    def _has_one_amount(self) -> Self:
        if (self.bytes is None) == (self.percent is None):
            raise ValueError("give either 'bytes' or 'percent'")
        return self


_OR_AN_AMOUNT = GetPydanticSchema(
    get_pydantic_json_schema=lambda core, of: {"anyOf": [of(core), {"type": ["string", "number"]}]}
)


class Pass(Strict):
    """One accelerator's way through a data set. Each visit has an `instance` of its own."""

    # The phases of its first step and of all others. They hold no compute but the accelerator's.
    first: Text
    rest: Text
    steps: Number
    batch: Number
    # The parameter that weak scaling multiplies, so that the data set grows with the ranks.
    grows: Identifier | None = None


class Training(Strict):
    """Says that each rank is an accelerator, so that its results have a utilisation."""

    train: Pass
    evaluate: Pass | None = None
    floor: Annotated[float, Field(gt=0, le=1)] = 0.9

    @property
    def passes(self) -> dict[str, Pass]:
        return {"train": self.train} | ({"evaluate": self.evaluate} if self.evaluate else {})


class Requirement(Strict):
    that: Number
    otherwise: Text


class Fitted(Strict):
    """How one quantity of a twin was obtained."""

    quantity: Text
    basis: Basis
    note: Text = ""


class Workload(Strict):
    """A job's I/O. docs/workload.md describes every key."""

    iotwin: Literal[1]
    description: Text = ""
    notes: list[Text] = []
    lacks: list[Lack] = []
    fit: list[Fitted] = []
    ranks: RankValue
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 1
    verify: bool = False
    params: dict[Identifier, Value] = {}
    require: list[Requirement] = []
    hold_memory: Annotated[HeldMemory | None, _OR_AN_AMOUNT] = None
    startup: Duration | None = None
    teams: dict[Identifier, Team] = {}
    files: dict[Identifier, FileFamily] = {}
    queues: dict[Identifier, Queue] = {}
    training: Training | None = None
    prepare: list[Step] = []
    steps: list[Step] = []
    tables: dict[Identifier, Table] = {}
    names: dict[Identifier, list[Text] | str] = {}
    graph: Graph | None = None

    _source: str = PrivateAttr("workload")
    _lines: dict[KeyPath, int] = PrivateAttr(default_factory=dict)

    @model_validator(mode="after")
    def _says_what_to_do(self) -> Self:
        if "steps" not in self.model_fields_set and self.graph is None:
            raise ValueError("'steps' is missing")
        return self

    @property
    def source(self) -> str:
        """The file or preset that this came from."""
        return self._source

    def located(self, source: str, lines: dict[KeyPath, int] | None = None) -> Self:
        """A copy whose errors name this source and, where known, its lines."""
        copy = self.model_copy()
        copy._source, copy._lines = source, lines or {}
        return copy

    def place(self, path: KeyPath) -> str:
        return describe_place(self._source, self._lines, path)

    def is_twin_of_other_ranks(self, ranks: int) -> bool:
        """On any number but the one that it was fitted to, a twin is another job."""
        return bool(self.fit) and isinstance(self.ranks, int) and self.ranks != ranks

    def to_dict(self) -> dict[str, Any]:
        """Plain data as the YAML holds it, without defaults."""
        data: dict[str, Any] = _plain(self)
        return data if self.steps or self.graph else data | {"steps": []}

    def name_list(self, name: str) -> list[str]:
        """One of `names`, which as block text holds a name on each line."""
        names = self.names[name]
        return [line for line in names.split("\n") if line] if isinstance(names, str) else names


def _plain(value: Any) -> Any:
    if isinstance(value, Strict):
        return {name.rstrip("_"): _plain(item) for name, item in value.given().items()}
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, Expression) and value.kind == "number" and not value.text:
        return value.value
    if isinstance(value, Expression) and value.kind == "fraction" and not value.text:
        return float(value.name)
    return str(value) if isinstance(value, Expression | Template | Reference) else value


def describe_place(source: str, lines: dict[KeyPath, int], path: KeyPath) -> str:
    """`file:line` where the line is known, else the keys that lead to the place."""
    for length in range(len(path), 0, -1):
        if path[:length] in lines:
            return f"{source}:{lines[path[:length]]}"
    keys = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)
    return f"{source}, {keys[1:]}" if keys else source
