"""The remedies of `diagnose`, as changes to a twin."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from iotwin.support.errors import InputError
from iotwin.transform.accesses import runs_of, strides_of, volume_of
from iotwin.transform.algebra import Value, formula, plus
from iotwin.transform.draft import Draft, Site
from iotwin.transform.fields import Data
from iotwin.transform.interface import set_collective, set_hints
from iotwin.transform.layout import set_layout
from iotwin.workload.model import Workload

_LARGE_CALL, _BLOCK = 4 * 2**20, 4096


@dataclass(frozen=True)
class Remedy:
    change: str
    apply: Callable[[Draft], None]


def apply_remedy(twin: Workload, remedy: Remedy) -> Workload:
    """Raises InputError if the remedy does not fit the twin, or would leave it as it is."""
    draft = Draft(twin.to_dict())
    remedy.apply(draft)
    changed = draft.lower().workload
    if changed.to_dict() == twin.to_dict():
        raise InputError("the twin has no accesses that the remedy would change")
    return changed


def synced_before_closing(twin: Workload) -> Workload:
    """A small twin would otherwise fit in the page cache, and never wait for storage."""
    draft = Draft(twin.to_dict())
    sites = [site for site in draft.sites() if ", steps" in site.place]
    writes = [site for site in sites if site.direction == "write"]
    enclosing = {id(site.opening) for site in writes}
    lasting = {site.family for site in writes if site.opening is None}
    for site in sites:
        step = site.step
        if "open" in step and id(step) in enclosing:
            step["do"].append({"sync": "storage"})
        elif "close" in step and site.family in lasting:
            close = {key: step.pop(key) for key in ("close", "publish") if key in step}
            step["do"] = [{"sync": {"file": close["close"]}}, close]
    return draft.lower().workload


def _accesses(draft: Draft) -> Iterator[Site]:
    for site in draft.sites():
        if site.moves_bytes and site.access.get("bytes") != "all":
            yield site


def _respell(access: Data, volume: Value, transfer: Value) -> None:
    for key in ("sizes", "seeks", "order", "pause"):
        access.pop(key, None)
    access.update(bytes=volume, transfer=transfer)


def _enlarge_calls(draft: Draft) -> None:
    """Calls with gaps between them cannot be merged without moving the data."""
    for access in (site.access for site in _accesses(draft)):
        if "skip" not in access and ("stride" not in access or "block" in access):
            longest = access.get("block") or access.get("wrap") or _LARGE_CALL
            transfer = formula("max(min({x}, {y}), 1)", x=longest, y=_LARGE_CALL)
            _respell(access, volume_of(access), transfer)


def _drop_syncs(draft: Draft) -> None:
    for site in draft.sites():
        if draft.api(site.family) != "stdio":
            site.access.pop("syncs", None)
            if "sync" in site.step:
                site.become({"compute": "0s"})


def _sort_calls(draft: Draft) -> None:
    for site in _accesses(draft):
        if site.access.get("order") in ("shuffled", "backward"):
            del site.access["order"]


def _align_writes(draft: Draft) -> None:
    """Rounds up, so that all that is read later has still been written."""

    def padded(value: Value) -> Value:
        return formula("({x} + {b} - 1)//{b}*{b}", x=value, b=_BLOCK)

    for access in (site.access for site in _accesses(draft) if site.direction == "write"):
        runs = runs_of(access)
        for key in ("bytes", "transfer"):
            access.pop(key, None)
        access["sizes"] = [
            [formula("{big} if {x} >= {b} else {x}", big=padded(size), x=size, b=_BLOCK), count]
            for size, count in runs
        ]
        for key in access.keys() & {"start", "stride", "block", "skip", "wrap"}:
            access[key] = padded(access[key])


def _read_once(draft: Draft) -> None:
    for access in (site.access for site in _accesses(draft) if site.direction == "read"):
        if "wrap" in access:
            once = formula("min({x}, {y})", x=volume_of(access), y=access.pop("wrap"))
            _respell(access, once, formula("max({x}, 1)", x=runs_of(access)[0][0]))


def _go_collective(draft: Draft) -> None:
    """One collective call with a file view takes all of a rank's pieces, and aggregators write
    them in large requests. A Workload has no views, so each rank's pieces are put end to end in
    its part of the same region: the exchange and the requests are then the same."""
    for site in _accesses(draft):
        access = site.access
        if draft.api(site.family) == "mpiio" and access.keys() & {"stride", "skip"}:
            stride = access.get("stride") or plus(runs_of(access)[0][0], access["skip"])
            where = {"x": access.get("start", 0), "s": formula("max({s}, 1)", s=stride)}
            strides = strides_of(access)
            access["start"] = formula("{x}//{s}*{s} + {x}%{s}*{n}", n=strides, **where)
            _respell(access, volume_of(access), _LARGE_CALL)
            for key in ("stride", "skip", "block"):
                access.pop(key, None)
    set_collective(draft, True)
    set_hints(draft, {"romio_cb_write": "enable", "romio_cb_read": "enable"})


REMEDIES = {
    "small_requests": Remedy("Calls of up to 4 MiB", _enlarge_calls),
    "frequent_sync": Remedy("One sync, before closing", _drop_syncs),
    "random_access": Remedy("The same calls by offset", _sort_calls),
    "misaligned": Remedy("Writes padded to 4 KiB blocks", _align_writes),
    "redundant_reads": Remedy("Each byte read once", _read_once),
    "independent_io": Remedy("Large collective calls", _go_collective),
    "write_sharing": Remedy("A file for each rank", lambda draft: set_layout(draft, "n-n")),
}
