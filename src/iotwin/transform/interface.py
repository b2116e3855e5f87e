"""Changes the interface through which files are reached, and the options of parallel ones."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial

import numpy as np

from iotwin.support.errors import InputError
from iotwin.support.yaml_text import KeyPath
from iotwin.transform import survey
from iotwin.transform.accesses import (
    NO_CALLS,
    Handle,
    access_at,
    drop_flags,
    handle_of,
    number,
    on_access,
    positioning,
    ungathered,
)
from iotwin.transform.conversion import bytes_to_datasets, datasets_to_bytes
from iotwin.transform.datasets import check_slabs, fix_shapes
from iotwin.transform.draft import KEEP_CONTENTS, Draft
from iotwin.transform.inputs import settle
from iotwin.transform.teams import declare_team, regroup, team_named
from iotwin.workload.backends import BACKENDS, Ability, Api, apis_with, can
from iotwin.workload.model import FILE_OPTIONS
from iotwin.workload.shorthand import Direction
from iotwin.workload.steps import DEFINE_OPTIONS, FLAG_ABILITIES, Access, Step
from iotwin.workload.templates import Template
from iotwin.workload.visitor import Site, keep

# The keys of an access that only some back ends have.
_ACCESS_OPTIONS: dict[str, Ability] = {
    "nonblocking": "nonblocking",
    "collective": "collective",
    "seeks": "seeks",
    "release": "release",
}
_CHANGING = ("define", "extend", "sync")
# What people call an ability, where that is not its name.
_TITLES = {
    "direct": "direct I/O",
    "depth": "queue depth",
    "hints": "MPI hints",
    "alignment": "alignment of objects",
    "collective_metadata": "collective metadata",
    "collective": "collective calls",
    "nonblocking": "non-blocking calls",
    "chunk_cache": "chunk cache",
    "chunk_slots": "slots of a chunk cache",
    "filling": "fill values or choice of when to allocate",
    "release": "buffers of a dataset to release",
}


def set_api(draft: Draft, api: Api) -> None:
    to_arrays = can(api, "arrays")
    if draft.graph and draft.is_graph:
        if to_arrays:
            raise InputError("a workflow graph moves bytes, not datasets", place="--api")
        draft.graph = draft.graph.but(api=api)
        draft.lower()
        return
    changed = {name for name, family in draft.files.items() if family.api != api}
    spaces = survey.spaces(draft.plan) if can(api, "collective") or to_arrays else []
    spaces = [space for space in spaces if changed.intersection(space.names)]
    if to_arrays:
        for space in (space for space in spaces if not space.is_own and len(space.index)):
            title = BACKENDS[api].title
            raise InputError(f"'{space.names[0]}' exists beforehand, so it cannot become {title}")
        # Families that nobody opens name directories, or files that are only looked up.
        spaces = [space for space in spaces if len(space.index)]
        changed &= {name for space in spaces for name in space.names}
        if not can(api, "growth"):
            fix_shapes(draft, changed)
        _change_suffixes(draft, spaces, BACKENDS[api].suffix)
    else:
        datasets_to_bytes(draft, draft.able(changed, "arrays"))
    _drop_options(draft, changed, api)
    flat = [space for space in spaces if draft.able(space.names, "bytes")]
    preparation = bytes_to_datasets(draft, flat) if to_arrays else []
    joining = changed - draft.able(changed, "collective")
    for name in changed:
        draft.change_family(name, api=api)
    if can(api, "collective"):
        _open_together(draft, spaces, joining, preparation)
    else:
        draft.prepare[:0] = preparation
        settle(draft)


def _change_suffixes(draft: Draft, spaces: list[survey.Space], suffix: str) -> None:
    """Tools tell formats by their suffix. Names stay if two files could come to share one."""
    endings = {name: ("", *family.path.parts)[-1] for name, family in draft.files.items()}
    if any(str(ending).endswith(suffix) for ending in endings.values()):
        return
    for space in spaces:
        for old in {BACKENDS[draft.files[name].api].suffix for name in space.names} - {""}:
            for name in space.names:
                if isinstance(ending := endings[name], str) and ending.endswith(old):
                    parts = (*draft.files[name].path.parts[:-1], ending.removesuffix(old) + suffix)
                    draft.change_family(name, path=Template(parts))


def _open_together(
    draft: Draft, spaces: list[survey.Space], joining: set[str], preparation: list[Step]
) -> None:
    """Opens become collective, so each family needs a team whose members open the same file."""
    sharing = {name: s for s in spaces if s.is_shared for name in s.names if name in joining}
    # Ranks that open one file of arrays apart would each write metadata of their own into it.
    bound = {name for name in draft.able(sharing, "arrays") if sharing[name].writes.any()}
    ranks = draft.plan.ranks

    def join(chosen: set[str], *, readers_too: bool = True) -> None:
        teams = {
            name: declare_team(draft, "sharing", sharing[name].cohorts(ranks))
            if name in chosen or name in bound
            else declare_team(draft, "alone", np.arange(ranks))
            for name in draft.files
            if name in joining
        }
        alone = set() if readers_too else _only_reading(draft, bound)
        regroup(draft, lambda s: draft.alone() if s.path in alone else teams.get(s.family or ""))
        draft.prepare[:0] = preparation
        check_slabs(settle(draft))

    restore, optional = draft.checkpoint(), sharing.keys() - bound
    try:
        apart = draft.where_possible(join, optional)
    except InputError:
        restore()
        apart = draft.where_possible(partial(join, readers_too=False), optional)
        draft.lose("Ranks read each on their own, since they read other groups' files", bound)
    draft.lose("Ranks open a shared file each on their own, since their steps differ", apart)


def _only_reading(draft: Draft, families: set[str]) -> set[KeyPath]:
    """The steps of each enclosing open that changes nothing, the open among them."""
    sites = [site for site in draft.sites(families) if isinstance(handle_of(site), tuple)]
    changing = {handle_of(s) for s in sites if s.step.write or s.step.kind in _CHANGING}
    return {site.path for site in sites if handle_of(site) not in changing}


def _drop_options(draft: Draft, families: set[str], api: Api) -> None:
    lost: dict[str, set[str]] = defaultdict(set)
    for step in (site.step for site in draft.sites(families)):
        needs: dict[str, tuple[bool, Ability]] = {
            "append": ("append" in (step.flags or ()), "write_flags"),
            "short": (bool(step.read and step.read.short), "bytes"),
            "truncate": (step.kind == "truncate", "bytes"),
        }
        for key in (
            key for key, (used, ability) in needs.items() if used and not can(api, ability)
        ):
            raise InputError(f"{BACKENDS[api].title} has no '{key}'", place="--api")
    for flag in (flag for flag, ability in FLAG_ABILITIES.items() if not can(api, ability)):
        lost[f"flag '{flag}'"] = drop_flags(draft, families, [flag])
    for name, family in draft.files.items():
        keys = [key for key in FILE_OPTIONS if key in family.given() and not can(api, key)]
        if name in families and keys:
            draft.files[name] = family.without(*keys)
            for key in (key for key in keys if getattr(family, key)):
                lost[key].add(name)
    continuing: dict[Handle, set[Direction]] = defaultdict(set)
    for site in draft.sites(families):
        if site.step.direction and access_at(site).start is None:
            continuing[handle_of(site)].add(site.step.direction)

    def plainer(access: Access, site: Site) -> Access:
        for key, ability in _ACCESS_OPTIONS.items():
            if key in access.given() and not can(api, ability):
                if getattr(access, key):
                    lost[ability].add(str(site.family))
                access = access.without(key)
        if access.gather is not None and not can(api, "extents"):
            lost["calls that gather several transfers"].add(str(site.family))
            access = ungathered(access)
        if access.syncs is not None and can(api, "stream"):
            lost["sync to storage among an access's calls"].add(str(site.family))
        return access

    def seek(site: Site) -> Step:
        if can(api, "seeks") or not (meta := site.step.meta):
            return site.step
        lost["seeks"].add(str(site.family))
        directions = sorted(continuing[handle_of(site)])
        return site.step.around(*(positioning(d, number(meta.seek), meta.file) for d in directions))

    def sync(site: Site) -> Step:
        # Without buffers this made no call, and MPI-IO would sync to storage.
        is_flush = site.step.sync is not None and site.step.sync.to == "library"
        return (
            site.step.around() if is_flush and not draft.can(site.family, "buffers") else site.step
        )

    def define(site: Site) -> Step:
        given = site.step.define
        assert given is not None
        if given.shape is None and given.attribute is None and not can(api, "groups"):
            lost["groups"].add(str(site.family))
            return site.step.around()
        keys = [k for k in DEFINE_OPTIONS if k in given.given() and not can(api, DEFINE_OPTIONS[k])]
        for key in keys:
            lost[DEFINE_OPTIONS[key]].add(str(site.family))
        return site.step.but(define=given.without(*keys)) if keys else site.step

    def opened(site: Site) -> Step:
        if site.step.buffer is None or can(api, "stream"):
            return site.step
        lost["buffer of a chosen size"].add(str(site.family))
        return site.step.without("buffer")

    access = on_access(plainer)
    draft.rewrite(
        {
            "bytes": access,
            "array": access,
            "seek": seek,
            "sync": sync,
            "define": define,
            "extend": keep,
            "truncate": keep,
            "complete": keep if can(api, "nonblocking") else lambda site: site.step.around(),
            "open": opened,
        },
        families,
    )
    for what, names in lost.items():
        draft.lose(f"{BACKENDS[api].title} has no {_TITLES.get(what, what)}", names)


def _families_with(draft: Draft, ability: Ability, option: str) -> set[str]:
    if not (families := draft.able(draft.files, ability)):
        apis = apis_with(ability)
        raise InputError(
            f"no file is reached through {' or '.join(BACKENDS[api].title for api in apis)}",
            place=option,
            remedy=f"Add --api {apis[0]}.",
        )
    return families


def _shared_with_filters(draft: Draft) -> set[str]:
    filtered = {s.family for s in draft.sites() if s.step.define and s.step.define.filters}
    spaces = survey.spaces(draft.plan) if filtered else []
    shared = (space for space in spaces if space.is_shared and filtered & {*space.names})
    return {name for space in shared for name in space.names}


def set_collective(draft: Draft, collective: bool) -> None:
    def mark(chosen: Mapping[KeyPath, Site], value: bool) -> None:
        change = on_access(lambda a, site: a.but(collective=value) if site.path in chosen else a)
        draft.rewrite({**KEEP_CONTENTS, "bytes": change, "array": change})

    if not collective:
        sites = [s for s in draft.sites() if s.step.access and access_at(s).collective]
        bound = _shared_with_filters(draft)
        mark({s.path: s for s in sites if not (s.step.write and s.family in bound)}, False)
        draft.lose("Writes stay collective, as HDF5 demands in a shared file with filters", bound)
        draft.lower()
        return

    sites = draft.sites(_families_with(draft, "collective", "--collective"))
    joining = {s.path: s for s in sites if s.step.access and s.step.access.sizes != NO_CALLS}
    mark(joining, True)
    apart = set()
    while True:
        try:
            draft.lower()
            break
        except InputError as error:
            if not (site := draft.culprit(error)) or site.path not in joining:
                raise
            mark({site.path: joining.pop(site.path)}, False)
            apart.add(str(site.family))
    if apart and not joining:
        raise InputError(
            "no access is reached by all the ranks that opened its file", place="--collective"
        )
    draft.lose("Accesses that only some ranks reach stay independent", apart)
    alone = {str(s.family) for s in joining.values() if team_named(draft, s.team).is_solitary}
    draft.lose("Collective calls gather nothing in files that each rank opens on its own", alone)


def set_hints(draft: Draft, hints: Mapping[str, str]) -> None:
    for name in _families_with(draft, "hints", "--hint"):
        draft.change_family(name, hints={**draft.files[name].hints, **hints})
    draft.lower()
