"""The remedies of `diagnose`, as changes to a twin."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

from iotwin.support.errors import InputError
from iotwin.support.units import counted
from iotwin.transform.accesses import (
    handle_of,
    number,
    on_access,
    runs_of,
    strides_of,
    volume_of,
    with_access,
)
from iotwin.transform.draft import KEEP_CONTENTS, Draft
from iotwin.transform.interface import set_collective, set_hints
from iotwin.transform.layout import set_layout
from iotwin.workload.expressions import ALL, Value, choice, compared, duration, greatest, least
from iotwin.workload.model import Workload
from iotwin.workload.shorthand import FSYNC
from iotwin.workload.steps import Access, Step, Sync
from iotwin.workload.visitor import Site

_LARGE_CALL, _BLOCK = 4 * 2**20, 4096


@dataclass(frozen=True)
class Remedy:
    change: str
    apply: Callable[[Draft], None]


def apply_remedy(twin: Workload, remedy: Remedy) -> Workload:
    """Raises InputError if the remedy does not fit the twin, or would leave it as it is."""
    draft = Draft(twin)
    before = draft.build().given()
    remedy.apply(draft)
    if draft.build().given() == before:
        raise InputError("the twin has no accesses that the remedy would change")
    return draft.lower().workload


def synced_before_closing(twin: Workload) -> Workload:
    """A small twin would otherwise fit in the page cache, and never wait for storage."""
    draft = Draft(twin)
    written = {handle_of(s) for s in draft.sites() if s.step.write and s.path[0] == "steps"}

    def synced(site: Site) -> Step:
        step = site.step
        if site.path[0] != "steps" or handle_of(site) not in written:
            return step
        if step.close:
            return step.around(Step(sync=Sync(file=step.close)), step.action())
        return step if step.do is None else step.but(do=[*step.do, FSYNC])

    draft.rewrite({**KEEP_CONTENTS, "open": synced, "close": synced})
    return draft.lower().workload


def _change_accesses(
    draft: Draft,
    change: Callable[[Access], Access],
    directions: Collection[str] = ("read", "write"),
    families: Collection[str] | None = None,
) -> None:
    """Those of a known number of bytes."""

    def changed(access: Access, site: Site) -> Access:
        is_chosen = access.bytes != ALL and site.step.direction in directions
        return change(access) if is_chosen else access

    draft.rewrite({**KEEP_CONTENTS, "bytes": on_access(changed)}, families)


def _respelt(access: Access, volume: Value, transfer: Value) -> Access:
    plain = access.but(sizes=None, bytes=volume, transfer=transfer)
    return plain.without("seeks", "order", "pause", "gather")


def _enlarged(access: Access) -> Access:
    """Calls with gaps between them cannot be merged without moving the data."""
    if access.skip is not None or (
        access.stride is not None and (access.gather or not access.block)
    ):
        return access
    longest = number(access.block or access.wrap) or _LARGE_CALL
    return _respelt(access, volume_of(access), greatest(least(longest, _LARGE_CALL), 1))


def _drop_syncs(draft: Draft) -> None:
    def unsynced(site: Site) -> Step:
        if access := site.step.access:
            return with_access(site.step, access.without("syncs"))
        return site.step.around(Step(compute=duration(0)))

    families = draft.files.keys() - draft.able(draft.files, "stream")
    draft.rewrite({**KEEP_CONTENTS, "bytes": unsynced, "sync": unsynced}, families)


def _sorted(access: Access) -> Access:
    return access.without("order") if access.order in ("shuffled", "backward") else access


def _aligned(access: Access) -> Access:
    """Rounds up, so that all that is read later has still been written."""

    def padded(value: Value) -> Value:
        return (value + _BLOCK - 1) // _BLOCK * _BLOCK

    sizes = [(choice(compared(x, ">=", _BLOCK), padded(x), x), n) for x, n in runs_of(access)]
    given = access.given()
    places = given.keys() & {"start", "stride", "block", "skip", "wrap"}
    return access.but(
        bytes=None, transfer=None, sizes=sizes, **{key: padded(given[key]) for key in places}
    )


def _read_once(access: Access) -> Access:
    if access.wrap is None or not (runs := runs_of(access)):
        return access
    once = least(volume_of(access), access.wrap)
    return _respelt(access.without("wrap"), once, greatest(runs[0][0], 1))


def _end_to_end(access: Access) -> Access:
    """One collective call with a file view takes all of a rank's pieces, and aggregators write
    them in large requests. A Workload has no views, so each rank's pieces are put end to end in
    its part of the same region: the exchange and the requests are then the same."""
    if (access.stride is None and access.skip is None) or not (runs := runs_of(access)):
        return access
    stride = greatest(number(access.stride) or runs[0][0] + number(access.skip), 1)
    start = number(access.start)
    packed = access.without("stride", "skip", "block").but(
        start=start // stride * stride + start % stride * strides_of(access)
    )
    return _respelt(packed, volume_of(access), _LARGE_CALL)


def _go_collective(draft: Draft) -> None:
    _change_accesses(draft, _end_to_end, families=draft.able(draft.files, "collective"))
    set_collective(draft, True)
    set_hints(draft, {"romio_cb_write": "enable", "romio_cb_read": "enable"})


def with_aggregators(count: int) -> Remedy:
    hints = {"romio_cb_write": "enable", "romio_cb_read": "enable", "cb_config_list": "*:*"}
    hints["cb_nodes"] = str(count)
    return Remedy(counted(count, "aggregator"), lambda draft: set_hints(draft, hints))


REMEDIES = {
    "small_requests": Remedy("Calls of up to 4 MiB", partial(_change_accesses, change=_enlarged)),
    "frequent_sync": Remedy("One sync, before closing", _drop_syncs),
    "random_access": Remedy("The same calls by offset", partial(_change_accesses, change=_sorted)),
    "misaligned": Remedy(
        "Writes padded to 4 KiB blocks",
        partial(_change_accesses, change=_aligned, directions=["write"]),
    ),
    "redundant_reads": Remedy(
        "Each byte read once", partial(_change_accesses, change=_read_once, directions=["read"])
    ),
    "independent_io": Remedy("Large collective calls", _go_collective),
    "write_sharing": Remedy("A file for each rank", lambda draft: set_layout(draft, "n-n")),
}
