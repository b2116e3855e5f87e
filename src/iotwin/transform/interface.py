"""Changes the interface through which files are reached, and the options of MPI-IO and HDF5."""

from collections import defaultdict
from collections.abc import Mapping
from copy import deepcopy
from functools import partial

import numpy as np

from iotwin.support.errors import InputError
from iotwin.transform import survey
from iotwin.transform.conversion import bytes_to_datasets, datasets_to_bytes
from iotwin.transform.datasets import check_slabs
from iotwin.transform.draft import Draft, Site
from iotwin.transform.inputs import settle
from iotwin.transform.teams import declare_team, regroup, team_named
from iotwin.workload.backends import LAYER_TITLES, Api

_PARALLEL = ("mpiio", "hdf5")
_STREAMS = ("posix", "stdio")
# Each option of a file or an access, what people call it, and the interfaces that have it.
_FILE_OPTIONS = {
    "direct": ("direct I/O", ("posix",)),
    "depth": ("queue depth", ("posix",)),
    "hints": ("MPI hints", _PARALLEL),
    "alignment": ("alignment of objects", ("hdf5",)),
    "collective_metadata": ("collective metadata", ("hdf5",)),
}
_ACCESS_OPTIONS = {"collective": ("collective calls", _PARALLEL), "seeks": ("seeks", _STREAMS)}


def set_api(draft: Draft, api: Api) -> None:
    if draft.is_graph:
        if api == "hdf5":
            raise InputError("a workflow graph moves bytes, not datasets", place="--api")
        draft.data["graph"]["api"] = api
        draft.lower()
        return
    was = {name: draft.api(name) for name in draft.files if draft.api(name) != api}
    spaces = [space for space in survey.spaces(draft.plan) if was.keys() & space.names]
    if api == "hdf5":
        for space in (space for space in spaces if not space.is_own):
            raise InputError(f"'{space.names[0]}' exists beforehand, so it cannot become HDF5")
        # Families that nobody opens name directories, or files that are only looked up.
        spaces = [space for space in spaces if len(space.index)]
        was = {name: was[name] for space in spaces for name in space.names if name in was}
    datasets_to_bytes(draft, {name for name, old in was.items() if old == "hdf5"})
    _drop_options(draft, was, api)
    for name in was:
        draft.files[name]["api"] = api
    if api not in _PARALLEL:
        settle(draft)
        return

    preparation = bytes_to_datasets(draft, spaces) if api == "hdf5" else []
    joining = {name for name, old in was.items() if old in _STREAMS}
    shared = {name for space in spaces if space.is_shared for name in space.names} & joining
    written = {name for space in spaces if space.writes.any() for name in space.names}
    # Ranks that open one HDF5 file apart would each write metadata of their own into it.
    bound = shared & written if api == "hdf5" else set()
    ranks = draft.plan.ranks
    cohorts = {name: space.cohorts(ranks) for space in spaces for name in shared & {*space.names}}

    def open_together(chosen: set[str], *, readers_too: bool = True) -> None:
        # Opens become collective, so each family needs a team whose members open the same file.
        groups = {n: cohorts[n] if n in chosen | bound else np.arange(ranks) for n in joining}
        teams = {name: declare_team(draft, "sharing", groups[name]) for name in sorted(joining)}
        alone = set() if readers_too else _only_reading(draft, bound)

        def opener(site: Site) -> str | None:
            if id(site.step) in alone:
                return declare_team(draft, "alone", np.arange(ranks))
            return teams.get(site.family or "")

        regroup(draft, opener)
        if preparation:
            draft.data["prepare"] = deepcopy(preparation) + draft.data.get("prepare", [])
        check_slabs(settle(draft))

    restore = draft.checkpoint()
    try:
        apart = draft.where_possible(open_together, shared - bound)
    except InputError:
        restore()
        apart = draft.where_possible(partial(open_together, readers_too=False), shared - bound)
        draft.lose("Ranks read each on their own, since they read other groups' files", bound)
    draft.lose("Ranks open a shared file each on their own, since their steps differ", apart)


def _only_reading(draft: Draft, families: set[str]) -> set[int]:
    """The ids of the steps of each open that changes nothing, the open among them."""
    sessions: dict[int, list[Site]] = defaultdict(list)
    for site in (site for site in draft.sites() if site.family in families):
        opening = site.step if {"open", "do"} <= site.step.keys() else site.opening
        if opening is not None:
            sessions[id(opening)].append(site)
    return {
        id(site.step)
        for sites in sessions.values()
        if not any(site.step.keys() & {"write", "define", "sync"} for site in sites)
        for site in sites
    }


def _drop_options(draft: Draft, was: Mapping[str, str], api: Api) -> None:
    lost: dict[str, set[str]] = {}
    for name in was:
        for key, (title, apis) in _FILE_OPTIONS.items():
            if api not in apis and draft.files[name].pop(key, None):
                lost.setdefault(title, set()).add(name)
    for site in (site for site in draft.sites() if site.family in was):
        family = str(site.family)
        for key, (title, apis) in _ACCESS_OPTIONS.items():
            if api not in apis and site.access.pop(key, None):
                lost.setdefault(title, set()).add(family)
        meta = site.step.get("meta", {})
        if "seek" in meta and api not in _STREAMS:
            lost.setdefault("seeks", set()).add(family)
            _position_instead(draft, site)
        elif was[family] == "posix" and site.step.get("sync", {}).get("to") == "library":
            # POSIX made no call for this, and MPI-IO would sync to storage.
            site.become()
        if was[family] != api == "stdio" and "syncs" in site.access:
            lost.setdefault("sync to storage among an access's calls", set()).add(family)
    for title, families in lost.items():
        draft.lose(f"{LAYER_TITLES[api]} has no {title}", families)


def _position_instead(draft: Draft, seek: Site) -> None:
    meta = seek.step["meta"]
    access = {"sizes": [[0, 0]], "start": meta["seek"]} | {
        k: meta[k] for k in meta.keys() & {"file"}
    }
    sites = (s for s in draft.sites() if s.family == seek.family and s.opening is seek.opening)
    directions = {site.direction for site in sites if site.access and "start" not in site.access}
    seek.become(*({direction: dict(access)} for direction in sorted(filter(None, directions))))


def _parallel_families(draft: Draft, option: str) -> set[str]:
    families = {name for name in draft.files if draft.api(name) in _PARALLEL}
    if not families:
        raise InputError(
            "no file is reached through MPI-IO or HDF5", place=option, remedy="Add --api mpiio."
        )
    return families


def set_collective(draft: Draft, collective: bool) -> None:
    if not collective:
        for site in draft.sites():
            site.access.pop("collective", None)
        draft.lower()
        return

    families = _parallel_families(draft, "--collective")
    accesses = [s for s in draft.sites() if s.family in families and s.access]
    joining = {site.place: site for site in accesses if site.access.get("sizes") != [[0, 0]]}
    for site in joining.values():
        site.access["collective"] = True
    apart = set()
    while True:
        try:
            draft.lower()
            break
        except InputError as error:
            if error.place not in joining:
                raise
            site = joining.pop(error.place)
            del site.access["collective"]
            apart.add(str(site.family))
    if apart and not joining:
        raise InputError(
            "no access is reached by all the ranks that opened its file", place="--collective"
        )
    draft.lose("Accesses that only some ranks reach stay independent", apart)
    alone = {str(s.family) for s in joining.values() if team_named(draft, s.team).is_solitary}
    draft.lose("Collective calls gather nothing in files that each rank opens on its own", alone)


def set_hints(draft: Draft, hints: Mapping[str, str]) -> None:
    for name in _parallel_families(draft, "--hint"):
        draft.files[name]["hints"] = draft.files[name].get("hints", {}) | dict(hints)
    draft.lower()
