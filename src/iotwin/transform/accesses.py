"""The arithmetic of byte accesses, and moving them within their files."""

from collections.abc import Callable, Collection, Mapping

from iotwin.plan.actions import DEFAULT_TRANSFER
from iotwin.support.errors import InputError
from iotwin.support.yaml_text import KeyPath
from iotwin.transform.draft import KEEP_ARRAYS, KEEP_CONTENTS, ByIndex, Draft, preceding_body
from iotwin.workload.expressions import (
    ALL,
    LATEST,
    Value,
    compared,
    constant,
    greatest,
    tree,
)
from iotwin.workload.shorthand import Direction, move
from iotwin.workload.steps import Access, Flag, Step
from iotwin.workload.templates import Reference
from iotwin.workload.visitor import Change, Site

PAGE = 4096
# Direct I/O moves whole sectors.
SECTOR = 512
# The sizes of an access that makes no call.
NO_CALLS = [(0, 0)]

Run = tuple[Value, Value]
# What tells an open file from the others: the step that encloses its use, or else its family.
Handle = KeyPath | str | None


def number(given: Value | list[Value] | None) -> Value:
    """A key of a byte access, or 0 if it is left out."""
    assert not isinstance(given, list)
    return given or 0


def axes(given: Value | list[Value] | None, default: list[Value]) -> list[Value]:
    """A key of an access to a dataset."""
    return list(given if isinstance(given, list) else default)


def runs_of(access: Access) -> list[Run]:
    """Size and count of the calls; not for `bytes: all`."""
    if access.bytes is None:
        return access.sizes or []
    if access.transfer is None:
        return [(access.bytes, 1)]
    whole, rest = access.bytes // tree(access.transfer), access.bytes % tree(access.transfer)
    runs = [(access.transfer, whole), (rest, compared(rest, ">", 0))]
    return [(size, count) for size, count in runs if constant(count) != 0]


def volume_of(access: Access) -> Value:
    return sum(size * n for size, n in runs_of(access)) if access.bytes is None else access.bytes


def calls_of(access: Access) -> Value:
    return sum(count for _, count in runs_of(access))


def pauses_of(access: Access) -> Value:
    """One follows each call of the interface, which under `gather` carries several transfers."""
    each = access.gather or 1
    return (calls_of(access) + each - 1) // each


def with_pauses_of(old: Access, new: Access) -> Access:
    """Pauses are compute time, so their sum stays whatever the number of calls."""
    if not old.pause:
        return new
    if old.bytes == ALL:
        return new.but(pause=old.pause * (new.gather or 1) // (old.gather or 1))
    return new.but(pause=old.pause * pauses_of(old) // greatest(pauses_of(new), 1))


def ungathered(access: Access) -> Access:
    """With a call for each transfer."""
    return access if access.gather is None else with_pauses_of(access, access.without("gather"))


def strides_of(access: Access) -> Value:
    """How many strides a strided access takes."""
    if access.block is None:
        return calls_of(access)
    return (volume_of(access) + number(access.block) - 1) // tree(number(access.block))


def access_at(site: Site) -> Access:
    assert site.step.access is not None
    return site.step.access


def with_access(step: Step, access: Access) -> Step:
    return step if access is step.access else step.but(**{str(step.direction): access})


def on_access(change: Callable[[Access, Site], Access]) -> Change:
    return lambda site: with_access(site.step, change(access_at(site), site))


def on_seek(change: Callable[[Value, Site], Value]) -> Change:
    """Also for a `truncate`."""

    def moved(site: Site) -> Step:
        meta = site.step.meta
        assert meta is not None
        return site.step.but(meta=meta.but(**{meta.call: change(getattr(meta, meta.call), site)}))

    return moved


def handle_of(site: Site) -> Handle:
    """Of the file that a step opens or uses."""
    is_enclosing = site.step.open is not None and site.step.do is not None
    return site.path if is_enclosing else site.opening or site.family


def opened_file(site: Site) -> Reference | None:
    """How a step that follows this open must name the file."""
    return Reference(str(site.family), site.index) if site.step.do is None else None


def positioning(direction: Direction, offset: Value, file: Reference | None) -> Step:
    """A step that makes no call, but sets where the next access without a start continues."""
    return move(direction, Access(file=file, sizes=[*NO_CALLS], start=offset))


def spell_out_whole_reads(draft: Draft, sizes: Mapping[str, ByIndex]) -> None:
    """Turns `read: all` into a number of bytes. `sizes` gives a file's size by family and index."""

    def spelt_out(access: Access, site: Site) -> Access:
        if access.bytes != ALL:
            return access
        size = sizes[str(site.family)](0 if site.index == LATEST else site.index)
        start = number(access.start)
        rest = greatest(size - start, 0) if start else size
        return access.but(start=start, bytes=rest, transfer=access.transfer or DEFAULT_TRANSFER)

    draft.rewrite({**KEEP_CONTENTS, "bytes": on_access(spelt_out)}, sizes)


def drop_flags(draft: Draft, families: Collection[str], flags: Collection[Flag]) -> set[str]:
    """Returns the families whose opens had any of these."""
    had = set()

    def plainer(site: Site) -> Step:
        if set(flags).isdisjoint(site.step.flags or ()):
            return site.step
        had.add(str(site.family))
        return site.step.but(flags=[flag for flag in site.step.flags or () if flag not in flags])

    draft.rewrite({**KEEP_CONTENTS, "open": plainer}, families)
    return had


def share_differently(draft: Draft, families: Collection[str]) -> None:
    """Before other ranks come to use a file, so that another may be first to open it."""
    if any(site.step.read and site.step.read.short for site in draft.sites(families)):
        raise InputError("a 'short' read needs its file to end where it did")
    had = drop_flags(draft, families, ("truncate", "exclusive", "existing"))
    draft.lose("Opens lose the flags 'truncate', 'exclusive' and 'existing'", had)


def shift(draft: Draft, families: Collection[str], offset: Callable[[Site], Value]) -> None:
    """Moves all byte accesses to these families by an offset, which may depend on the site."""
    share_differently(draft, families)
    continuing: dict[tuple[Handle, str | None], Site] = {}
    for site in draft.sites(families):
        if site.step.kind == "bytes" and access_at(site).start is None:
            continuing.setdefault((handle_of(site), site.step.direction), site)
    # An access that comes first and only once can give the start itself.
    leading = {
        site.path
        for site in continuing.values()
        if site.path == (*(site.opening or ()), "do", 0) and len(site.step.given()) == 1
    }

    def moved(access: Access, site: Site) -> Access:
        if access.start is None and site.path not in leading:
            return access
        return access.but(start=offset(site) + number(access.start))

    def opened(site: Site) -> Step:
        steps = [
            positioning(direction, offset(site), opened_file(site))
            for direction in ("read", "write")
            if (first := continuing.get((handle_of(site), direction))) and first.path not in leading
        ]
        return preceding_body(site.step, *steps) if steps else site.step

    seek = on_seek(lambda to, site: offset(site) + to)
    draft.rewrite(
        {**KEEP_ARRAYS, "bytes": on_access(moved), "seek": seek, "open": opened}, families
    )
