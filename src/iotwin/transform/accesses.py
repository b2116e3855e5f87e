"""The arithmetic of byte accesses, and moving them within their files."""

from collections.abc import Callable, Collection, Mapping

from iotwin.plan.actions import DEFAULT_TRANSFER
from iotwin.transform.algebra import Value, formula, names_in, plus, reseated, times
from iotwin.transform.draft import Draft, Site
from iotwin.transform.fields import Data

PAGE = 4096
# Direct I/O moves whole sectors.
SECTOR = 512


def runs_of(access: Data) -> list[tuple[Value, Value]]:
    """Size and count of the calls; not for `bytes: all`."""
    if "sizes" in access:
        return [(size, count) for size, count in access["sizes"]]
    if "transfer" not in access:
        return [(access["bytes"], 1)]
    known = {"b": access["bytes"], "t": access["transfer"]}
    runs = [
        (access["transfer"], formula("{b}//{t}", **known)),
        (formula("{b}%{t}", **known), formula("{b}%{t} > 0", **known)),
    ]
    return [(size, count) for size, count in runs if count != 0]


def volume_of(access: Data) -> Value:
    volume: Value | None = access.get("bytes")
    return plus(*(times(*run) for run in runs_of(access))) if volume is None else volume


def calls_of(access: Data) -> Value:
    return plus(*(count for _, count in runs_of(access)))


def strides_of(access: Data) -> Value:
    """How many strides a strided access takes."""
    if "block" not in access:
        return calls_of(access)
    return formula("({v} + {b} - 1)//{b}", v=volume_of(access), b=access["block"])


def positioning(direction: str, offset: Value, site: Site) -> Data:
    """A step that makes no call, but sets where the next access without a start continues."""
    file = {} if "do" in site.step else {"file": f"{site.family}[{site.index}]"}
    return {direction: file | {"sizes": [[0, 0]], "start": offset}}


def spell_out_whole_reads(draft: Draft, sizes: Mapping[str, Callable[[Value], Value]]) -> None:
    """Turns `read: all` into a number of bytes. `sizes` gives a file's size by family and index."""
    for site in draft.sites():
        if site.family in sizes and site.access.get("bytes") == "all":
            access = site.access
            size = sizes[str(site.family)](0 if site.index == "latest" else site.index)
            start = access.setdefault("start", 0)
            access["bytes"] = size if start == 0 else formula("max({n} - {x}, 0)", n=size, x=start)
            access.setdefault("transfer", DEFAULT_TRANSFER)


def shift(draft: Draft, offsets: Mapping[str, Callable[[Site], Value]]) -> None:
    """Moves all byte accesses to these families by an offset, which may depend on the site."""
    sites = [site for site in draft.sites() if site.family in offsets]
    continuing: dict[tuple[object, str], Site] = {}
    for site in sites:
        offset = offsets[str(site.family)]
        if "seek" in site.step.get("meta", {}):
            site.step["meta"]["seek"] = plus(offset(site), site.step["meta"]["seek"])
        elif site.moves_bytes and "start" in site.access:
            site.access["start"] = plus(offset(site), site.access["start"])
        elif site.moves_bytes:
            handle = site.family if site.opening is None else id(site.opening)
            continuing.setdefault((handle, str(site.direction)), site)
    for site in (site for site in sites if "open" in site.step):
        start, steps = offsets[str(site.family)](site), []
        for direction in ("read", "write"):
            first = continuing.get((id(site.step) if "do" in site.step else site.family, direction))
            if first is None:
                continue
            if first.step.keys() == {direction} and first.step is site.step.get("do", [None])[0]:
                first.access["start"] = start
            else:
                steps.append(positioning(direction, start, site))
        if steps:
            site.precede_body(*steps)


def close_ranks(
    draft: Draft,
    families: Collection[str],
    seats: Callable[[Site], Mapping[str, Value]],
    first: Callable[[Site], Mapping[str, Value]] | None = None,
) -> None:
    """Closes the gaps that ranks leave in a shared file when they no longer take part in it.

    `seats` gives the new values of `rank`, `ranks`, `member` and `members`; see `reseated`.
    """
    for site in draft.sites():
        if site.family in families:
            _close_gaps(site, seats(site), first(site) if first else None)


def _close_gaps(site: Site, seats: Mapping[str, Value], first: Mapping[str, Value] | None) -> None:
    access, define = site.access, site.step.get("define", {})
    sizes = access.get("count") or [
        access.get("bytes", 0),
        *(x for run in access.get("sizes", ()) for x in run),
    ]
    fixed = names_in(*sizes)

    def moved(value: Value) -> Value:
        return reseated(value, seats, site.lets, fixed, first)

    if "shape" in define and "attribute" not in define:
        define["shape"] = list(map(moved, define["shape"]))
    elif "seek" in site.step.get("meta", {}):
        site.step["meta"]["seek"] = moved(site.step["meta"]["seek"])
    before = dict(access)
    for key in access.keys() & {"start", "stride", "skip"}:
        given = access[key]
        access[key] = list(map(moved, given)) if isinstance(given, list) else moved(given)
    is_placed = site.moves_bytes and access.get("start") != before.get("start")
    if is_placed and "stride" in access and access["stride"] == before["stride"]:
        # A stride that was written as a number, but steps over the blocks of all the others.
        whole = "members" if "member" in names_in(before["start"]) else "ranks"
        unit = access.get("block") or access.get("transfer") or next(iter(runs_of(access)), (0,))[0]
        access["stride"] = formula(
            "{s}//{old}*{new} if {s} >= {old}*{unit} else {s}",
            s=access["stride"],
            old=whole,
            new=seats[whole],
            unit=0 if unit == "all" else unit,
        )
