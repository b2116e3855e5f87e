"""Closes the gaps that ranks leave in a shared file when they no longer take part in it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from iotwin.transform.accesses import number, on_access, on_seek, runs_of
from iotwin.transform.datasets import reshaping
from iotwin.transform.draft import Draft
from iotwin.workload.expressions import (
    ALL,
    MEMBER,
    MEMBERS,
    RANKS,
    Expression,
    Value,
    choice,
    compared,
    greatest,
    nodes_of,
    rewritten,
    substituted,
    variables_in,
)
from iotwin.workload.steps import Access
from iotwin.workload.visitor import Lets, Site


@dataclass(frozen=True)
class Seats:
    """The new values of `rank`, `ranks`, `member` and `members` as places in a file. With `first`,
    which describes the file's first rank, running sums of a table start from that rank."""

    places: Mapping[str, Value]
    first: Mapping[str, Value] | None = None

    def moved(self, value: Value, lets: Lets, fixed: Collection[str] = ()) -> Value:
        """An offset or extent. Only what places a rank changes: divisors, table entries and the
        `fixed` lets give sizes, and keep their meaning."""

        def change(node: Expression) -> Value | None:
            if node.kind == "name" and node.name in self.places:
                return self.places[node.name]
            if node.kind == "name" and node.name not in fixed and (old := lets.get(node.name)):
                return node if (new := rewritten(old, change)) == old else new
            if node.kind == "call" and node.name == "before" and self.first:
                return node if (origin := substituted(node, self.first)) == node else node - origin
            if node.kind == "index" or (node.kind == "call" and node.name in ("before", "len")):
                return node
            if node.kind == "//":
                old, divisor = node.operands
                return node if (new := rewritten(old, change)) == old else new // divisor
            return None

        if (moved := rewritten(value, change)) == value:
            return value
        return greatest(moved, 0) if any(node.kind == "-" for node in nodes_of(value)) else moved


def close_ranks(draft: Draft, families: Collection[str], seats: Callable[[str], Seats]) -> None:
    """`seats` gives those of a team."""

    def shape(extents: list[Value], site: Site) -> list[Value]:
        return [seats(site.team).moved(extent, site.lets) for extent in extents]

    access = on_access(lambda access, site: _closed_up(access, site.lets, seats(site.team)))
    seek = on_seek(lambda to, site: seats(site.team).moved(to, site.lets))
    draft.rewrite({"bytes": access, "array": access, "seek": seek, **reshaping(shape)}, families)


def _closed_up(access: Access, lets: Lets, seats: Seats) -> Access:
    sizes = access.count or [number(access.bytes), *(x for run in access.sizes or () for x in run)]
    fixed = variables_in(*sizes)
    changes: dict[str, Value | list[Value]] = {}
    for key in ("start", "stride", "skip"):
        if isinstance(given := getattr(access, key), list):
            changes[key] = [seats.moved(value, lets, fixed) for value in given]
        elif given is not None:
            changes[key] = seats.moved(given, lets, fixed)
    is_placed = access.name is None and changes.get("start") != access.start
    if is_placed and access.stride is not None and changes["stride"] == access.stride:
        # A stride that was written as a number, but steps over the blocks of all the others.
        whole = MEMBERS if MEMBER.name in variables_in(number(access.start)) else RANKS
        unit = number(access.block or access.transfer) or next(iter(runs_of(access)), (0,))[0]
        stride, least = number(access.stride), 0 if unit == ALL else whole * unit
        narrower = stride // whole * seats.places[whole.name]
        changes["stride"] = choice(compared(stride, ">=", least), narrower, stride)
    return access.but(**changes)
