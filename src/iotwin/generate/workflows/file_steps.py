"""Steps that write or read one file from end to end, through any interface."""

from dataclasses import dataclass
from typing import Any

from iotwin.workload.backends import Api, can
from iotwin.workload.expressions import (
    MEMBER,
    MEMBERS,
    Value,
    choice,
    compared,
    least,
    variable,
)
from iotwin.workload.shorthand import (
    FSYNC,
    Direction,
    define,
    let,
    move,
    repeated,
)
from iotwin.workload.steps import Access, Step
from iotwin.workload.templates import Reference, template

SIZE, SCALE, TRANSFER, COMPUTE, WAIT = map(
    variable, ("size", "scale", "transfer", "compute", "wait")
)
_FIRST, _SHARE, _PIECE = map(variable, ("first", "share", "piece"))


@dataclass(frozen=True)
class Content:
    """With `split`, each member moves its own share. `modifiers` are further keys of the step."""

    api: Api
    size: Value = SIZE * SCALE
    transfer: Value = TRANSFER
    split: bool = False

    def write(self, file: Reference, *, fsync: bool, **modifiers: Any) -> Step:
        return Step(open=file, do=self._move("write") + [FSYNC] * fsync, **modifiers)

    def read(self, file: Reference, **modifiers: Any) -> Step:
        return Step(open=file, do=self._move("read"), **modifiers)

    def _move(self, direction: Direction) -> list[Step]:
        start, length = (_FIRST, _SHARE) if self.split else (0, self.size)
        each, transfer = self.size // MEMBERS, self.transfer
        share = choice(compared(MEMBER, "==", MEMBERS - 1), self.size - _FIRST, each)
        splitting = [let({_FIRST: each * MEMBER, _SHARE: share})] if self.split else []
        if can(self.api, "bytes"):
            access = Access(bytes=length, transfer=transfer, start=start or None)
            return [*splitting, move(direction, access)]
        done = _PIECE * transfer
        count = least(transfer, length - done)
        slab = Access(name=template("data"), type="u8", start=[start + done], count=[count])
        defining = [define(slab, [self.size])] * (direction == "write")
        pieces = (length + transfer - 1) // transfer
        return [*defining, *splitting, repeated(_PIECE, pieces, move(direction, slab))]
