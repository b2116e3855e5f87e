"""Steps: what the ranks do, in one program order."""

from typing import Annotated, Literal, Self, cast, get_args

from pydantic import BeforeValidator, Field, model_validator

from iotwin.workload.backends import Ability
from iotwin.workload.expressions import ALL, OPTIONAL
from iotwin.workload.fields import (
    Duration,
    FileReference,
    Identifier,
    Name,
    Number,
    Size,
    Strict,
    Text,
    Value,
)
from iotwin.workload.templates import Reference

ElementType = Literal["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f32", "f64"]
Dimensions = Annotated[list[Number], Field(max_length=32)]

Flag = Literal[
    "append", "truncate", "exclusive", "sync", "data_sync", "existing", "sequential", "random"
]
# What a back end must be able to do for each.
FLAG_ABILITIES: dict[Flag, Ability] = {
    **dict.fromkeys(("truncate", "exclusive", "existing"), "bytes"),
    **dict.fromkeys(("append", "sync", "data_sync", "sequential", "random"), "write_flags"),
}
WRITING_FLAGS: frozenset[Flag] = frozenset(("append", "truncate", "exclusive"))
MetaCall = Literal[
    "stat", "lookup", "list", "mkdir", "rmdir", "unlink", "evict", "rename", "link", "seek",
    "truncate", "touch", "syncfs"
]  # fmt: skip
ThreadCall = Literal["spawn", "join", "put", "take"]
# `bytes` and `array` are reads and writes. `let` only names values; `block` only holds steps.
Kind = Literal[
    "let", "block", "open", "await", "publish", "close", "define", "bytes", "array", "sync",
    "compute", "barrier", "extend", "complete", ThreadCall, MetaCall
]  # fmt: skip
META_CALLS: tuple[MetaCall, ...] = get_args(MetaCall)
THREAD_CALLS: tuple[ThreadCall, ...] = get_args(ThreadCall)
ON_OPEN_FILES: tuple[Kind, ...] = (
    "close",
    "define",
    "extend",
    "bytes",
    "array",
    "sync",
    "seek",
    "truncate",
    "complete",
)
ACTIONS = (
    "open",
    "close",
    "define",
    "extend",
    "read",
    "write",
    "complete",
    "sync",
    "meta",
    "compute",
    "barrier",
)
MODIFIERS = (
    *("by", "let", "if_", "phase", "instance", "turns"),
    *("for_", "deadline", "catch_up", "reached", "alike"),
)
_BYTE_KEYS = ("sizes", "bytes", "transfer", "skip", "wrap", "seeks", "syncs", "pause", "gather")
_ARRAY_KEYS = ("points", "at", "release", "compressibility")
# The keys of a definition that only some back ends have.
DEFINE_OPTIONS: dict[str, Ability] = {
    "chunks": "chunks",
    "filters": "filters",
    "limit": "growth",
    **dict.fromkeys(("fill", "fill_time", "allocate"), "filling"),
}
FillTime = Literal["never", "if_set", "allocation"]
Allocation = Literal["early", "late", "incremental"]


class Access(Strict):
    """Reads or writes: of bytes (`sizes` or `bytes`), or of a dataset (`name` and `count`)."""

    file: FileReference | None = None
    name: Name | None = None
    type: ElementType | None = None
    sizes: list[tuple[Size, Number]] | None = None
    bytes: Size | None = None
    transfer: Size | None = None
    start: Size | Dimensions | None = None
    count: Dimensions | None = None
    stride: Size | Dimensions | None = None
    block: Size | Dimensions | None = None
    skip: Size | None = None
    wrap: Size | None = None
    order: Literal["sequential", "backward", "shuffled", "mixed"] = "sequential"
    collective: bool = False
    short: bool = False
    nonblocking: bool = False
    seeks: Number | None = None
    syncs: Number | None = None
    pause: Duration | None = None
    gather: Number | None = None
    points: Number | None = None
    at: Number | None = None
    release: Number | None = None
    compressibility: Value | None = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        shaped = [self.start, self.stride, self.block]
        if self.name is not None:
            stray = [key for key in _BYTE_KEYS if getattr(self, key) is not None]
            stray += ["short"] * self.short + ["nonblocking"] * self.nonblocking
            shuffles_points = self.order == "shuffled" and self.points is not None
            if stray or not (self.order == "sequential" or shuffles_points):
                raise ValueError(f"'{(stray or ['order'])[0]}' does not apply to a dataset")
            if self.count is None:
                raise ValueError("an access to a dataset needs 'count'")
            if any(
                part is not None and (not isinstance(part, list) or len(part) != len(self.count))
                for part in shaped
            ):
                raise ValueError("start, stride and block must be lists as long as 'count'")
            if self.points is not None and not self.count:
                raise ValueError("a scalar has no 'points'")
            if self.at is not None and (self.points is None or shuffles_points):
                raise ValueError("'at' needs 'points', and takes no 'order'")
            return self
        for key in (key for key in _ARRAY_KEYS if getattr(self, key) is not None):
            raise ValueError(f"'{key}' needs a dataset's 'name'")
        if self.count is not None or self.type or any(isinstance(part, list) for part in shaped):
            raise ValueError("'count', 'type' and lists of dimensions need a dataset's 'name'")
        if (self.sizes is None) == (self.bytes is None):
            raise ValueError("give either 'sizes: [[size, count], ...]' or 'bytes'")
        if self.transfer is not None and self.bytes is None:
            raise ValueError("'transfer' goes with 'bytes'")
        if self.stride is not None and self.skip is not None:
            raise ValueError("give 'stride' or 'skip', not both")
        if self.block is not None and self.stride is None:
            raise ValueError("'block' needs 'stride', the distance from one block to the next")
        if self.gather is not None and (self.order != "sequential" or self.wrap is not None):
            raise ValueError("'gather' needs ascending offsets, so it takes no 'order' or 'wrap'")
        if self.nonblocking and (self.short or self.syncs is not None):
            raise ValueError("'nonblocking' takes neither 'short' nor 'syncs'")
        if self.gather == ALL and (self.pause is not None or self.bytes == ALL):
            raise ValueError("'gather: all' takes neither 'pause' nor 'bytes: all'")
        if self.gather is not None and self.short:
            raise ValueError("give 'gather' or 'short', not both")
        if self.gather is not None and self.syncs is not None:
            raise ValueError("give 'gather' or 'syncs', not both")
        return self


class Filters(Strict):
    """What each chunk passes through on its way to the file. `deflate` is zlib's level."""

    shuffle: bool = False
    deflate: Annotated[int, Field(ge=0, le=9, strict=True)] | None = None
    fletcher32: bool = False


class Define(Strict):
    """Creates a dataset, an attribute of one (`attribute`), or without a shape a group."""

    file: FileReference | None = None
    name: Name
    attribute: Name | None = None
    type: ElementType = "f64"
    shape: Dimensions | None = None
    chunks: Dimensions | None = None
    limit: Dimensions | None = None
    filters: Filters | None = None
    fill: Annotated[int, Field(ge=-(2**63), lt=2**63)] | None = None
    fill_time: FillTime | None = None
    allocate: Allocation | None = None
    compressibility: Value | None = None

    @model_validator(mode="after")
    def _has_matching_chunks(self) -> Self:
        if self.chunks is not None and (not self.shape or len(self.chunks) != len(self.shape)):
            raise ValueError("'chunks' must be as long as 'shape'")
        if self.chunks is not None and self.attribute is not None:
            raise ValueError("an attribute has no chunks")
        for key in self.given().keys() & {*DEFINE_OPTIONS, "compressibility"}:
            if self.shape is None or self.attribute is not None:
                raise ValueError(f"'{key}' applies only to a dataset")
            if key in ("limit", "filters") and self.chunks is None:
                raise ValueError(f"'{key}' needs 'chunks'")
        if self.limit is not None and len(self.limit) != len(self.shape or ()):
            raise ValueError("'limit' must be as long as 'shape'")
        return self


class Extend(Strict):
    """Gives a dataset another shape, within its `limit`."""

    file: FileReference | None = None
    name: Name
    shape: Annotated[Dimensions, Field(min_length=1)]


class Sync(Strict):
    """`library` empties the interface's buffers; `storage` is fsync; `data` is fdatasync."""

    to: Literal["library", "data", "storage"] = "storage"
    file: FileReference | None = None


class Meta(Strict):
    """One call that moves no data. `evict` drops a file from this node's page cache.

    `lookup` is a `stat` that may find nothing. `seek` and `truncate` act on an open file.
    """

    stat: FileReference | None = None
    lookup: FileReference | None = None
    list: FileReference | None = None
    touch: FileReference | None = None
    mkdir: FileReference | None = None
    rmdir: FileReference | None = None
    unlink: FileReference | None = None
    evict: FileReference | None = None
    syncfs: FileReference | None = None
    rename: FileReference | None = None
    link: FileReference | None = None
    to: FileReference | None = None
    parents: bool = False
    seek: Size | None = None
    truncate: Size | None = None
    file: FileReference | None = None

    @property
    def call(self) -> MetaCall:
        return next(call for call in META_CALLS if getattr(self, call) is not None)

    @model_validator(mode="after")
    def _is_one_call(self) -> Self:
        if sum(getattr(self, call) is not None for call in META_CALLS) != 1:
            raise ValueError(f"give exactly one of {', '.join(META_CALLS)}")
        if ((self.rename or self.link) is None) != (self.to is None):
            raise ValueError(f"'{'link' if self.link else 'rename'}' and 'to' go together")
        if self.parents and self.mkdir is None:
            raise ValueError("'parents' goes with 'mkdir'")
        if self.file is not None and self.call not in ON_OPEN_FILES:
            raise ValueError("'file' goes with 'seek' or 'truncate'")
        return self


def _shorthand(key: str, model: type[Strict]) -> BeforeValidator:
    """Lets a bare value stand for `{key: value}`."""
    return BeforeValidator(
        lambda given: {key: given} if isinstance(given, int | float | str) else given,
        json_schema_input_type=model | Value,
    )


class Step(Strict):
    """At most one action. Modifiers apply from the outside in, in the order of these fields."""

    by: Identifier | None = None
    let: dict[Identifier, Value] | None = None
    if_: Number | None = None
    phase: Text | None = None
    instance: Number | None = None
    turns: bool = False
    for_: Annotated[dict[Identifier, Number] | None, Field(max_length=8)] = None
    deadline: Duration | None = None
    catch_up: bool = False
    reached: Identifier | None = None
    alike: bool = False

    await_: FileReference | None = None
    open: FileReference | None = None
    mode: Literal["read", "write", "update"] | None = None
    flags: list[Flag] | None = None
    buffer: Size | None = None
    wait: Duration | None = None
    found: Identifier | None = None
    publish: bool | FileReference = False
    close: FileReference | None = None
    complete: FileReference | None = None
    define: Define | None = None
    extend: Extend | None = None
    read: Annotated[Access, _shorthand("bytes", Access)] | None = None
    write: Annotated[Access, _shorthand("bytes", Access)] | None = None
    sync: Annotated[Sync, _shorthand("to", Sync)] | None = None
    meta: Meta | None = None
    compute: Duration | None = None
    barrier: Identifier | None = None
    spawn: Identifier | None = None
    workers: Number | None = None
    join: Identifier | None = None
    put: Identifier | None = None
    take: Identifier | None = None
    do: list["Step"] | None = None

    @property
    def kind(self) -> Kind:
        if access := self.read or self.write:
            return "bytes" if access.name is None else "array"
        if self.meta:
            return self.meta.call
        if self.await_ or isinstance(self.publish, Reference):
            return "await" if self.await_ else "publish"
        for action in (
            "open",
            "close",
            "complete",
            "define",
            "extend",
            "sync",
            "compute",
            "barrier",
        ):
            if getattr(self, action) is not None:
                return action
        for call in THREAD_CALLS:
            if getattr(self, call) is not None:
                return call
        return "let" if self.do is None else "block"

    @property
    def access(self) -> Access | None:
        return self.read or self.write

    @property
    def is_one_call(self) -> bool:
        """Whether all iterations of its own `for` go into one call."""
        return self.access is not None and self.access.gather == ALL

    @property
    def direction(self) -> Literal["read", "write"] | None:
        return "read" if self.read else "write" if self.write else None

    @property
    def file(self) -> Reference | None:
        """The file that the step names. An action on an open file need not name it."""
        if self.meta and self.meta.call not in ON_OPEN_FILES:
            return cast(Reference, getattr(self.meta, self.meta.call))
        if action := self.access or self.define or self.extend or self.sync or self.meta:
            return action.file
        published = self.publish if isinstance(self.publish, Reference) else None
        return self.open or self.await_ or self.close or self.complete or published

    @property
    def defined(self) -> list[str]:
        """The variables that the step gives values."""
        return [*(self.let or ()), *(self.for_ or ()), *filter(None, (self.reached, self.found))]

    def action(self) -> "Step":
        """The step without its modifiers."""
        return Step(**{name: v for name, v in self.given().items() if name not in MODIFIERS})

    def around(self, *steps: "Step") -> "Step":
        """These steps in place of the action, under the same modifiers."""
        modifiers = {name: v for name, v in self.given().items() if name in MODIFIERS}
        return Step(**modifiers, do=list(steps))

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        actions = [name for name in (*ACTIONS, *THREAD_CALLS) if getattr(self, name) is not None]
        actions += ["await"] * (self.await_ is not None)
        actions += ["publish"] * isinstance(self.publish, Reference)
        if len(actions) > 1:
            raise ValueError(
                f"one step holds both '{actions[0]}' and '{actions[1]}'; list them under 'do'"
            )
        if actions and self.do is not None and actions[0] not in ("open", "await", "spawn"):
            raise ValueError(f"'{actions[0]}' takes no 'do'")
        if not actions and self.do is None and self.given().keys() != {"let"}:
            raise ValueError("the step does nothing; give it an action or 'do'")
        flags = set(self.flags or ())
        needs = (
            (self.instance is not None, self.phase is not None, "'instance' needs 'phase'"),
            (self.deadline is not None, len(self.for_ or ()) == 1, "'deadline' needs one 'for'"),
            (self.alike, len(self.for_ or ()) == 1, "'alike' needs one 'for'"),
            (self.catch_up, self.deadline is not None, "'catch_up' needs 'deadline'"),
            (bool(self.reached), self.deadline is not None, "'reached' needs 'deadline'"),
            (bool(self.spawn), self.do is not None, "'spawn' needs 'do'"),
            (self.workers is not None, bool(self.spawn), "'workers' needs 'spawn'"),
            (bool(self.mode), self.open is not None, "'mode' needs 'open'"),
            (self.flags is not None, self.open is not None, "'flags' needs 'open'"),
            (self.buffer is not None, self.open is not None, "'buffer' needs 'open'"),
            ("exclusive" in flags, "existing" not in flags, "'exclusive' contradicts 'existing'"),
            ("random" in flags, "sequential" not in flags, "'random' contradicts 'sequential'"),
            (
                self.mode == "read",
                flags.isdisjoint(WRITING_FLAGS),
                "'append', 'truncate' and 'exclusive' need a mode that writes",
            ),
            (self.is_one_call, self.deadline is None, "'gather: all' takes no 'deadline'"),
            (bool(self.write and self.write.short), False, "only a read can be 'short'"),
            (bool(self.found), self.wait is not None, "'found' needs 'wait'"),
            (self.await_ is not None, self.wait is not None, "'await' needs 'wait'"),
            (self.wait is not None, bool(self.open or self.await_), "'wait' needs 'open'"),
            (self.wait == OPTIONAL, self.do is not None, "'wait: optional' needs 'do'"),
            (
                self.publish is True,
                bool(self.close or (self.open and self.do is not None)),
                "'publish: true' needs 'close', or 'open' with 'do'",
            ),
        )
        for given, satisfied, complaint in needs:
            if given and not satisfied:
                raise ValueError(complaint)
        return self
