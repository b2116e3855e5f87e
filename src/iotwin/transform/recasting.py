"""Another number of ranks for a Workload that is bound to its own: each plays an original rank.

Fewer ranks play a sample of the original ones. More ranks play them all, several times over.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from iotwin.plan.plan import Plan, depends_on_layout
from iotwin.plan.terms import Ints, mix
from iotwin.support.errors import InputError
from iotwin.transform import survey
from iotwin.transform.accesses import PAGE, close_ranks, shift, spell_out_whole_reads
from iotwin.transform.algebra import Value, plus, renaming, times
from iotwin.transform.datasets import add_leading_axis, check_slabs
from iotwin.transform.draft import Draft, Site
from iotwin.transform.fields import rewrite_fields
from iotwin.transform.inputs import settle
from iotwin.transform.references import reindex
from iotwin.transform.teams import spell_out_seats
from iotwin.workload.model import FileFamily, Workload

# Stand for the new job's values while the old names are being replaced.
_NEW = {name: f"new_{name}_" for name in ("rank", "ranks", "member", "members")}


def bytes_of_ranks(plan: Plan) -> Ints:
    return sum(plan.bytes_by_rank.values(), np.zeros(plan.ranks, np.int64))


def recast(draft: Draft, ranks: int) -> None:
    if depends_on_layout(draft.plan.workload):
        draft.lose("Teams no longer follow the layout of ranks on nodes")
    if ranks > draft.plan.ranks:
        _repeat(draft, ranks)
        return
    played = _sample(draft, ranks)
    spaces = survey.spaces(draft.plan)
    shared = {name for space in spaces if space.is_shared and space.is_own for name in space.names}
    in_bytes = {name for name in shared if draft.api(name) != "hdf5"}

    def play(compacted: set[str], waits: bool) -> None:
        close_ranks(draft, compacted, lambda site: _NEW)
        if not waits:
            _prepare_awaited(draft, spaces)
        _play(draft, played, lambda groups: groups[played])
        check_slabs(settle(draft))

    if not any(draft.attempt(partial(play, compacted, True)) for compacted in (shared, in_bytes)):
        play(set(), waits=False)


def _sample(draft: Draft, ranks: int) -> Ints:
    """The first ranks of each kind: one of the kinds that move most, the rest in proportion."""
    plan = draft.plan
    loads = bytes_of_ranks(plan)
    # Ranks are of one kind if they are in the same teams, with loads within a factor of four.
    marks = mix(np.frexp(loads)[1].astype(np.int64) // 2 + (loads > 0))
    for team in plan.program.teams:
        marks = mix(marks ^ (team.groups >= 0))
    _, kind_of, sizes = np.unique(marks, return_inverse=True, return_counts=True)
    weights = np.bincount(kind_of, loads.astype(float))

    order = np.argsort(kind_of, kind="stable")
    position = np.empty(plan.ranks)
    position[order] = np.arange(plan.ranks) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    claim = sizes[kind_of] / (position + 1)
    leads = (position == 0) * weights[kind_of]
    if "hdf5" in plan.totals:
        # Rank 0 may be the one that defines what the others write.
        leads[0] = np.inf
    played: Ints = np.sort(np.lexsort((-claim, -leads))[:ranks])

    listed = ", ".join(map(str, played[:8])) + (", ..." if ranks > 8 else "")
    draft.lose(f"The ranks play only {ranks:,} of the original {plan.ranks:,}: {listed}")
    missing = np.setdiff1d(np.flatnonzero(weights), kind_of[played])
    if len(missing):
        share = weights[missing].sum() / weights.sum()
        draft.lose(
            f"No rank is like the {sizes[missing].sum():,} that moved {share:.1%} of the bytes"
        )
    return played


def _play(draft: Draft, played: Ints, regrouped: Callable[[Ints], Ints]) -> None:
    """`regrouped` turns a team's communicator numbers by old rank into those by new rank."""
    plan = draft.plan
    spell_out_seats(draft, played, _NEW["rank"])
    old_rank = draft.lookup("played", played)
    meanings: dict[str, Value] = {"ranks": plan.ranks} | {new: name for name, new in _NEW.items()}
    rewrite_fields(draft.data, Workload, renaming(meanings | {"rank": old_rank("rank")}))
    draft.data["ranks"] = len(played)
    for team in plan.program.teams[1:]:
        group = draft.lookup(f"{team.name}_group", regrouped(team.groups))("rank")
        draft.data["teams"][team.name] = {"group": group}


def _prepare_awaited(draft: Draft, spaces: list[survey.Space]) -> None:
    """The ranks that published a file may be gone, so it must exist from the start."""
    awaited = set()
    for site in draft.sites():
        step = site.step
        if step.get("wait", "optional") != "optional" and site.index != "latest":
            awaited.add(str(site.family))
            del step["wait"]
            if "found" in step:
                step["do"] = [{"let": {step.pop("found"): site.index}}, *step.get("do", [])]
            if step.pop("await", None):
                step.setdefault("do", [])
    for space in spaces:
        if space.is_own and awaited.intersection(space.names):
            if any(draft.api(name) == "hdf5" for name in space.names):
                raise InputError(f"'{space.names[0]}' would be awaited from a rank that is gone")
            size = draft.lookup(f"{space.names[0]}_size", space.sizes())("i")
            for name in space.names:
                draft.files[name] |= {"origin": "prepared", "size": size}
    draft.lose("Files whose writers may be gone are prepared, and nobody waits for them", awaited)


def _repeat(draft: Draft, ranks: int) -> None:
    """Further ranks get copies of a rank's own files, and further regions of shared ones."""
    old = draft.plan.ranks
    played, copies = np.arange(ranks) % old, -(-ranks // old)
    copy = _NEW["rank"] if old == 1 else f"{_NEW['rank']}//{old}"
    copied: dict[str, int] = {}
    extended: dict[str, survey.Space] = {}
    for space in (space for space in survey.spaces(draft.plan) if space.is_own):
        apis = set(map(draft.api, space.names))
        together = any(team.name == "all" or not team.is_solitary for team in space.teams)
        if together if apis & {"mpiio", "hdf5"} else space.is_shared:
            extended |= dict.fromkeys(space.names, space)
        else:
            copied |= dict.fromkeys(space.names, space.count)
    _extend(draft, extended, copy, copies)

    def copied_index(family: str, index: Value) -> Value:
        return plus(index, times(copy, copied[family]))

    reindex(draft, copied, copied_index)
    for name, count in copied.items():
        family = rewrite_fields(draft.files[name], FileFamily, renaming({"i": f"i%{count}"}))
        family["path"] = f"copy{{i//{count}}}/{family['path']}"

    def regrouped(groups: Ints) -> Ints:
        chosen = groups[groups >= 0]
        if len(np.unique(chosen)) < len(chosen):
            return groups[played]
        return np.where(groups[played] < 0, -1, np.arange(ranks))

    _play(draft, played, regrouped)
    draft.lose(f"Ranks from {old:,} on repeat the original ones, with their imbalance and roles")
    check_slabs(settle(draft))


def _extend(draft: Draft, spaces: dict[str, survey.Space], copy: Value, copies: int) -> None:
    regions = {}
    for name, space in spaces.items():
        use = space.sets[0].use
        is_common_input = not use.bytes_written.any() and (use.bytes_read >= 2 * use.read_end).all()
        if draft.api(name) != "hdf5" and not is_common_input:
            regions[name] = draft.lookup(f"{name}_size", space.sizes())
    spell_out_whole_reads(draft, regions)

    def offset(site: Site) -> Value:
        sizes = spaces[str(site.family)].sizes()
        aligned = draft.lookup(f"{site.family}_region", -(-sizes // PAGE) * PAGE)
        return times(copy, aligned(int(sizes.argmax()) if site.index == "latest" else site.index))

    shift(draft, dict.fromkeys(regions, offset))
    for name in regions:
        draft.files[name].pop("size", None)
    add_leading_axis(draft, spaces, lambda site: (copy, copies))
    for site in draft.sites():
        is_once = site.step.get("meta", {}).keys() & {"mkdir", "rmdir", "unlink", "rename"}
        if site.family in spaces and is_once:
            site.only_if(f"{copy} == 0")
