"""Between datasets and plain bytes."""

from collections.abc import Collection
from functools import cache
from math import prod

import numpy as np

from iotwin.plan import program as nodes
from iotwin.plan.program import ELEMENT_BYTES
from iotwin.plan.resolver import descendants
from iotwin.transform import survey
from iotwin.transform.accesses import (
    access_at,
    axes,
    handle_of,
    number,
    on_access,
    opened_file,
    runs_of,
    shift,
    spell_out_whole_reads,
)
from iotwin.transform.draft import KEEP_BYTES, KEEP_CONTENTS, ByIndex, Draft, preceding_body
from iotwin.transform.offsets import starts_of
from iotwin.transform.teams import seating, team_named
from iotwin.workload.backends import BACKENDS
from iotwin.workload.expressions import (
    BUILT_INS,
    LATEST,
    MEMBER,
    MEMBERS,
    NODES,
    RANK,
    RANKS,
    RANKS_PER_NODE,
    Expression,
    Value,
    constant,
    greatest,
    least,
    share_of,
    shuffled,
    tree,
    variables_in,
)
from iotwin.workload.shorthand import BARRIER, loop, meta, move
from iotwin.workload.steps import Access, Define, Step, Sync
from iotwin.workload.templates import Reference, template
from iotwin.workload.visitor import Site

_PREPARED_AT_ONCE = 2**24
_DIFFER_AMONG_RANKS = BUILT_INS - variables_in(RANKS, MEMBERS, NODES, RANKS_PER_NODE)
_DATA = template("data")
_GONE_WITH_DATASETS = {
    "Filters are gone, so the data is stored at its full size": {"filters"},
    "Fill values are not written": {"fill", "fill_time"},
    "The points of one call lie side by side": {"points"},
    "Only the compressibility of whole files is kept, not a dataset's": {"compressibility"},
}


def datasets_to_bytes(draft: Draft, families: Collection[str]) -> None:
    """Each hyperslab becomes one call, and each rank fills a region of its own in a shared file."""
    if not families:
        return
    parts = filter(None, (draft.plan.preparation, draft.plan))
    slabs = (n for p in parts for n in descendants(p.program.body) if isinstance(n, nodes.Slab))
    sites = draft.sites()
    paths = (site.path for site in sites if site.step.kind == "array")
    types = {path: slab.type for path, slab in zip(paths, slabs, strict=True)}

    def flat(access: Access, site: Site) -> Access:
        elements = prod([*axes(access.count, []), *axes(access.block, [])])
        size = ELEMENT_BYTES[types[site.path]] * (
            elements if access.points is None else access.points
        )
        return Access(file=access.file, collective=access.collective, bytes=size)

    def dropped(site: Site) -> Step:
        return site.step.around()

    for what, keys in _GONE_WITH_DATASETS.items():
        actions = ((s.family, s.step.define or s.step.access) for s in draft.sites(families))
        draft.lose(what, {str(name) for name, one in actions if one and one.given().keys() & keys})
    draft.rewrite(
        {**KEEP_BYTES, "array": on_access(flat), "define": dropped, "extend": dropped}, families
    )
    shared = [space for space in survey.spaces(draft.plan) if space.is_shared]
    restarted = {site.family for site in sites if site.index == LATEST}
    regions: dict[str, tuple[survey.Space, ByIndex]] = {}
    for space, sizes in zip(shared, survey.largest_shares(draft.plan, shared), strict=True):
        if restarted.intersection(space.names):
            # Which file that is shows only in the run, so all must be laid out alike.
            sizes[:] = sizes.max()
        region = draft.lookup(f"{space.names[0]}_region", sizes)
        regions |= {name: (space, region) for name in space.names if name in families}

    @cache
    def seat(family: str, team: str) -> Value:
        if not team_named(draft, team).is_solitary:
            return MEMBER
        # Ranks that take turns at a file each open it alone.
        cohorts = regions[family][0].cohorts(draft.plan.ranks)
        return draft.lookup(f"{family}_seat", seating(cohorts)[0])(RANK)

    def start(site: Site) -> Value:
        return seat(site.family, site.team) * regions[str(site.family)][1](site.index)

    shift(draft, regions, start)
    titles = " and ".join(sorted({BACKENDS[draft.files[name].api].title for name in families}))
    draft.lose(
        f"Groups, attributes and {titles}'s own metadata are gone. Each hyperslab is one "
        "contiguous call, and each opening of a file starts again at the rank's own region",
        families,
    )


def bytes_to_datasets(draft: Draft, spaces: list[survey.Space]) -> list[Step]:
    """Each file becomes one dataset of bytes, and each call a hyperslab of it.

    Returns the steps that must prepare the files that no single open creates.
    """
    sizes: dict[str, ByIndex] = {}
    preparation, created = [], set()
    call, *loops = map(draft.variable, ("call", "k", "j"))
    for space in spaces:
        size = draft.lookup(f"{space.names[0]}_size", space.sizes())
        sizes |= dict.fromkeys(space.names, size)
        is_input = space.sets[0].family.origin == "prepared"
        if is_input or space.is_rewritten:
            preparation.append(_preparing(draft, space, size, loops, filled=is_input))
            draft.lose(
                "Files that are written again and again are created before the run",
                [] if is_input else space.names,
            )
        else:
            created.update(space.names)
        for name in space.names:
            draft.change_family(name, size=None, origin="created")
    spell_out_whole_reads(draft, sizes)
    starts = starts_of(draft, sizes)
    accesses = [site for site in draft.sites(sizes) if site.step.access and site.opening]
    only_read = {s.opening for s in accesses} - {s.opening for s in accesses if s.step.write}
    unequal, reordered = set(), set()

    def hyperslabs(site: Site) -> Step:
        access = access_at(site)
        counts = variables_in(*(count for _, count in runs_of(access)))
        if access.collective and counts & {*_DIFFER_AMONG_RANKS, *site.lets}:
            access = access.without("collective")
            unequal.add(str(site.family))
        if access.syncs is not None or access.order == "mixed":
            reordered.add(str(site.family))
        return site.step.around(*_hyperslabs(site.step, access, starts[site.path], call))

    def defining(site: Site) -> Step:
        if site.family not in created or site.step.mode == "read" or handle_of(site) in only_read:
            return site.step
        shape = [sizes[site.family](site.index)]
        define = Define(file=opened_file(site), name=_DATA, type="u8", shape=shape)
        return preceding_body(site.step, Step(define=define))

    draft.rewrite({**KEEP_CONTENTS, "bytes": hyperslabs, "open": defining}, sizes)
    draft.lose("Each file is one flat dataset of bytes, without groups, types or chunks", sizes)
    draft.lose("Collective calls whose number may differ among ranks become independent", unequal)
    draft.lose("Calls of one size come together, and an access's syncs follow them", reordered)
    return preparation


def _preparing(
    draft: Draft, space: survey.Space, sizes: ByIndex, loops: list[Expression], *, filled: bool
) -> Step:
    name, used, (turn, piece) = space.names[0], np.unique(space.index), loops
    index = draft.lookup(f"{name}_used", used)(turn * RANKS + RANK)
    file, size, start = Reference(name, index), sizes(index), piece * _PREPARED_AT_ONCE
    count = least(size - start, _PREPARED_AT_ONCE)
    filling = Step(
        for_={piece.name: (size - 1) // _PREPARED_AT_ONCE + 1},
        write=Access(name=_DATA, type="u8", start=[start], count=[count]),
    )
    body = [Step(define=Define(name=_DATA, type="u8", shape=[size])), *[filling] * filled]
    each = [Step(open=file, do=body), meta("evict", file)]
    own_files = loop(turn, share_of(len(used)), *each, by=draft.alone())
    return Step(do=[own_files, BARRIER])


def _hyperslabs(step: Step, access: Access, start: Value, call: Expression) -> list[Step]:
    """A loop for each run of calls, at the offsets that the engine would give them."""
    steps = []
    bytes_before: Value = 0
    calls_before: Value = 0
    for size, count in (run for run in runs_of(access) if constant(run[1]) != 0):
        turns = {"backward": count - 1 - call, "shuffled": shuffled(call, count, RANK)}
        turn = turns.get(access.order, call)
        packed, earlier = bytes_before + turn * size, calls_before + turn
        offset = packed + earlier * number(access.skip)
        if access.block is not None:
            block = tree(number(access.block))
            offset = packed // block * number(access.stride) + packed % block
        elif access.stride is not None:
            offset = earlier * number(access.stride)
        if access.wrap is not None:
            offset = least(offset % tree(access.wrap), greatest(access.wrap - size, 0))
        slab = Access(name=_DATA, type="u8", start=[start + offset], count=[size])
        slab = slab.but(file=access.file, collective=access.collective)
        body = [move("read" if step.read else "write", slab)]
        body += [] if access.pause is None else [Step(compute=access.pause)]
        steps.append(loop(call, count, *body))
        bytes_before, calls_before = bytes_before + size * count, calls_before + count
    if access.syncs is not None:
        steps.append(Step(for_={call.name: access.syncs}, sync=Sync(file=access.file)))
    return steps
