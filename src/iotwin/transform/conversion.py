"""Between datasets and plain bytes."""

from collections import defaultdict
from collections.abc import Callable, Collection
from functools import partial

import numpy as np

from iotwin.plan import program as nodes
from iotwin.plan.program import ELEMENT_BYTES
from iotwin.plan.resolver import descendants
from iotwin.plan.terms import RANK_SLOT, Ints, evaluate
from iotwin.support.errors import InputError
from iotwin.transform import survey
from iotwin.transform.accesses import (
    calls_of,
    runs_of,
    shift,
    spell_out_whole_reads,
    strides_of,
    volume_of,
)
from iotwin.transform.algebra import Value, formula, names_in, operand, plus, share_of, times
from iotwin.transform.draft import Draft, Site
from iotwin.transform.fields import Data
from iotwin.transform.teams import declare_team, seating, team_named

_DATASET = {"name": "data", "type": "u8"}
_PREPARED_AT_ONCE = 2**24


def datasets_to_bytes(draft: Draft, families: Collection[str]) -> None:
    """Each hyperslab becomes one call, and each rank fills a region of its own in a shared file."""
    if not families:
        return
    types: dict[str, str] = {}
    moved: dict[str, dict[tuple[bool, int, int], int]] = defaultdict(lambda: defaultdict(int))
    for slab, lanes in survey.visits(draft.plan, nodes.Slab):
        assert isinstance(slab, nodes.Slab)
        columns = (
            evaluate(slab.index, lanes),
            lanes.values[RANK_SLOT],
            survey.slab_bytes(slab, lanes),
        )
        for index, rank, size in zip(*(lanes.spread(c).tolist() for c in columns), strict=True):
            moved[slab.family.name][slab.writing, index, rank] += size
    for part in filter(None, (draft.plan.preparation, draft.plan)):
        slabs = (n for n in descendants(part.program.body) if isinstance(n, nodes.Slab))
        types |= {part.program.places[slab.site]: slab.type for slab in slabs}

    for site in (site for site in draft.sites() if site.family in families):
        if "define" in site.step:
            site.become()
        elif access := site.access:
            size = times(
                ELEMENT_BYTES[types[site.place]], *access["count"], *access.get("block", ())
            )
            kept = {key: access[key] for key in access.keys() & {"file", "collective"}}
            site.step[str(site.direction)] = kept | {"bytes": size}

    starts: dict[str, Callable[[Site], Value]] = {}
    for space in (space for space in survey.spaces(draft.plan) if space.is_shared):
        regions = np.zeros(space.count, np.int64)
        for name in space.names:
            for (_, index, _), size in moved[name].items():
                regions[index] = max(regions[index], size)
        if any(site.family in space.names and site.index == "latest" for site in draft.sites()):
            # Which file that is shows only in the run, so all must be laid out alike.
            regions[:] = regions.max()
        names = set(space.names).intersection(families)
        starts |= dict.fromkeys(names, partial(_region_start, draft, space, regions))
    shift(draft, starts)
    draft.lose(
        "Groups, attributes and HDF5's own metadata are gone. Each hyperslab is one contiguous "
        "call, and each opening of a file starts again at the rank's own region",
        families,
    )


def _region_start(draft: Draft, space: survey.Space, regions: Ints, site: Site) -> Value:
    stem = space.names[0]
    seat: Value = "member"
    if team_named(draft, site.team).is_solitary:
        # Ranks that take turns at a file each open it alone.
        seat = draft.lookup(f"{stem}_seat", seating(space.cohorts(draft.plan.ranks))[0])("rank")
    return times(seat, draft.lookup(f"{stem}_region", regions)(site.index))


def bytes_to_datasets(draft: Draft, spaces: list[survey.Space]) -> list[Data]:
    """Each file becomes one dataset of bytes, and each call a hyperslab of it.

    Returns the steps that must prepare the files that no single open creates.
    """
    sizes = {n: draft.lookup(f"{s.names[0]}_size", s.sizes()) for s in spaces for n in s.names}
    spell_out_whole_reads(draft, sizes)
    preparation, created = [], set()
    for space in spaces:
        writing = space.writes > 0
        pairs = np.unique(np.stack([space.index[writing], space.rank[writing]]), axis=1)
        is_input = space.sets[0].family.origin == "prepared"
        if is_input or space.times[writing].sum() > pairs.shape[1]:
            preparation.append(_preparing(draft, space, is_input))
            draft.lose(
                "Files that are written again and again are created before the run",
                [] if is_input else space.names,
            )
        else:
            created.update(space.names)
        for name in space.names:
            draft.files[name].pop("size", None)
            draft.files[name].pop("origin", None)

    sites = [site for site in draft.sites() if site.family in sizes]
    for site in (site for site in sites if "open" in site.step):
        body = site.step.get("do", site.siblings)
        own = {
            id(s.step)
            for s in sites
            if s.family == site.family and s.opening is (site.step if "do" in site.step else None)
        }
        for direction in ("read", "write"):
            _give_starts(body, direction, own, 0)
    unequal, reordered = set(), set()
    writers = {id(site.opening) for site in sites if site.direction == "write"}
    for site in sites:
        if site.moves_bytes:
            counts = names_in(*(count for _, count in runs_of(site.access)))
            if counts & {"rank", "member", "team", *site.lets} and site.access.pop("collective", 0):
                unequal.add(str(site.family))
            if "syncs" in site.access or site.access.get("order") == "mixed":
                reordered.add(str(site.family))
            site.become(*_hyperslabs(site))
        elif "open" in site.step and site.family in created:
            is_reading = id(site.step) not in writers and any(
                s.opening is site.step and s.direction for s in sites
            )
            if site.step.get("mode") != "read" and not is_reading:
                file = {} if "do" in site.step else {"file": f"{site.family}[{site.index}]"}
                shape = {"shape": [sizes[site.family](site.index)]}
                site.precede_body({"define": file | _DATASET | shape})
    draft.lose("Each file is one flat dataset of bytes, without groups, types or chunks", sizes)
    draft.lose("Collective calls whose number may differ among ranks become independent", unequal)
    draft.lose("Calls of one size come together, and an access's syncs follow them", reordered)
    return preparation


def _preparing(draft: Draft, space: survey.Space, filled: bool) -> Data:
    name, used = space.names[0], np.unique(space.index)
    index = draft.lookup(f"{name}_used", used)("k*ranks + rank")
    size = draft.lookup(f"{name}_size", space.sizes())("file")
    piece = {
        "start": [f"j*{_PREPARED_AT_ONCE}"],
        "count": [f"min(size - j*{_PREPARED_AT_ONCE}, {_PREPARED_AT_ONCE})"],
    }
    filling = {"for": {"j": f"(size - 1)//{_PREPARED_AT_ONCE} + 1"}, "write": _DATASET | piece}
    body = [{"define": _DATASET | {"shape": ["size"]}}, *[filling] * filled]
    each = [
        {"let": {"file": index, "size": size}},
        {"open": f"{name}[file]", "do": body},
        {"meta": {"evict": f"{name}[file]"}},
    ]
    alone = declare_team(draft, "alone", np.arange(draft.plan.ranks))
    own_files = {"by": alone, "for": {"k": share_of(len(used))}, "do": each}
    return {"do": [own_files, {"barrier": "all"}]}


def _give_starts(
    steps: list[Data], direction: str, own: set[int], at: Value | None
) -> Value | None:
    """Gives each access in `own` its start. Returns where the next would begin, if known."""
    for step in steps:
        inner = [s for s in _nested(step) if id(s) in own and direction in s]
        if not inner:
            continue
        loops = step.get("for", {})
        is_plain = all("start" not in s[direction] for s in inner)
        length = _length(step, direction, own) if is_plain else None
        start = at if not loops else None
        if loops and length is not None and at is not None:
            iteration: Value = 0
            for name, count in loops.items():
                iteration = plus(times(iteration, count), name)
            start = plus(at, times(iteration, length))
        if direction in step:
            access = step[direction]
            if access.setdefault("start", start) is None:
                raise InputError(
                    "the offset of an access without a 'start' cannot be worked out",
                    place="--api",
                    remedy="Give a 'start' to accesses in loops whose length varies.",
                )
            end: Value | None = plus(access["start"], _advance(access))
        else:
            end = _give_starts(step["do"], direction, own, start)
        if loops:
            is_known = at is not None and length is not None
            end = plus(at or 0, times(length or 0, *loops.values())) if is_known else None
        if "if" in step and end is not None and at is not None:
            end = f"{operand(end)} if {operand(step['if'])} else {operand(at)}"
        at = None if end is None or names_in(end) & _bound_in(step) else end
    return at


def _nested(step: Data) -> list[Data]:
    return [step, *(inner for child in step.get("do", ()) for inner in _nested(child))]


def _bound_in(step: Data) -> set[str]:
    return {name for s in _nested(step) for name in (*s.get("let", ()), *s.get("for", ()))}


def _length(step: Data, direction: str, own: set[int]) -> Value | None:
    """How far one pass through a step's body advances, if every pass advances alike."""
    lengths: list[Value] = (
        [_advance(step[direction])] if id(step) in own and direction in step else []
    )
    for child in step.get("do", ()):
        if (length := _length(child, direction, own)) is None:
            return None
        runs = [formula("{x} != 0", x=child["if"])] if "if" in child else []
        lengths.append(times(length, *child.get("for", {}).values(), *runs))
    total = plus(*lengths)
    return None if names_in(total) & _bound_in(step) else total


def _advance(access: Data) -> Value:
    if "stride" in access:
        length = times(strides_of(access), access["stride"])
    else:
        length = plus(volume_of(access), times(calls_of(access), access.get("skip", 0)))
    return formula("min({n}, {w})", n=length, w=access["wrap"]) if "wrap" in access else length


def _hyperslabs(site: Site) -> list[Data]:
    """A loop for each run of calls, at the offsets that the engine would give them."""
    access, direction = site.access, str(site.direction)
    file = {key: access[key] for key in access.keys() & {"file"}}
    steps: list[Data] = []
    bytes_before: Value = 0
    calls_before: Value = 0
    for size, count in (run for run in runs_of(access) if run[1] != 0):
        turn = {
            "backward": formula("{n} - 1 - call", n=count),
            "shuffled": formula("perm(call, {n}, rank)", n=count),
        }.get(access.get("order", ""), "call")
        packed, number = plus(bytes_before, times(turn, size)), plus(calls_before, turn)
        offset = plus(packed, times(number, access.get("skip", 0)))
        if "block" in access:
            offset = formula(
                "{p}//{b}*{s} + {p}%{b}", p=packed, b=access["block"], s=access["stride"]
            )
        elif "stride" in access:
            offset = times(number, access["stride"])
        if "wrap" in access:
            offset = formula("min({x}%{w}, max({w} - {n}, 0))", x=offset, w=access["wrap"], n=size)
        slab = file | _DATASET | {"start": [plus(access["start"], offset)], "count": [size]}
        call = [{direction: slab | {"collective": access.get("collective", False)}}]
        steps.append(
            {
                "for": {"call": count},
                "do": call + [{"compute": access.get("pause")}] * ("pause" in access),
            }
        )
        bytes_before, calls_before = (
            plus(bytes_before, times(size, count)),
            plus(calls_before, count),
        )
    if "syncs" in access:
        steps.append({"for": {"call": access["syncs"]}, "sync": file | {"to": "storage"}})
    return steps
