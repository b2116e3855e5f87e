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
from iotwin.transform.accesses import PAGE, shift, spell_out_whole_reads
from iotwin.transform.datasets import add_leading_axis, check_slabs
from iotwin.transform.draft import KEEP_CONTENTS, Draft
from iotwin.transform.inputs import settle
from iotwin.transform.kinds import SHARED, kinds_of
from iotwin.transform.references import reindex
from iotwin.transform.reseating import Seats, close_ranks
from iotwin.transform.teams import spell_out_seats
from iotwin.workload.backends import apis_with
from iotwin.workload.builder import EVERYONE
from iotwin.workload.expressions import (
    INDEX,
    LATEST,
    MEMBER,
    MEMBERS,
    OPTIONAL,
    RANK,
    RANKS,
    Expression,
    Value,
    all_of,
    compared,
    variable,
)
from iotwin.workload.model import Team
from iotwin.workload.steps import Step
from iotwin.workload.templates import template
from iotwin.workload.visitor import Site, with_meanings

# By built-in name, what stands for the new job's value while the old ones are being replaced.
_StandIns = dict[str, Expression]


def bytes_of_ranks(plan: Plan) -> Ints:
    return sum(plan.bytes_by_rank.values(), np.zeros(plan.ranks, np.int64))


def recast(draft: Draft, ranks: int) -> None:
    if depends_on_layout(draft.plan.workload):
        draft.lose("Teams no longer follow the layout of ranks on nodes")
    new = {old.name: draft.variable(f"new_{old}") for old in (RANK, RANKS, MEMBER, MEMBERS)}
    if ranks > draft.plan.ranks:
        _repeat(draft, ranks, new)
        return
    played = _sample(draft, ranks)
    spaces = survey.spaces(draft.plan)
    shared = {name for space in spaces if space.is_shared and space.is_own for name in space.names}
    in_bytes = draft.able(shared, "bytes")

    def play(compacted: set[str], waits: bool) -> None:
        close_ranks(draft, compacted, lambda team: Seats(new))
        if not waits:
            _prepare_awaited(draft, spaces)
        _play(draft, played, new, lambda groups: groups[played])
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
    if plan.totals.keys() & apis_with("arrays"):
        # Rank 0 may be the one that defines what the others write.
        leads[0] = np.inf
    played = _with_each_kind(plan, np.lexsort((-claim, -leads)), ranks)

    listed = ", ".join(map(str, played[:8])) + (", ..." if ranks > 8 else "")
    draft.lose(f"The ranks play only {ranks:,} of the original {plan.ranks:,}: {listed}")
    missing = np.setdiff1d(np.flatnonzero(weights), kind_of[played])
    if len(missing):
        share = weights[missing].sum() / weights.sum()
        draft.lose(
            f"No rank is like the {sizes[missing].sum():,} that moved {share:.1%} of the bytes"
        )
    return played


def _with_each_kind(plan: Plan, order: Ints, ranks: int) -> Ints:
    """The first ranks of this order, the last of which give way to those that do other I/O."""
    kinds = kinds_of(plan)
    does = np.array([*kinds.values(), np.ones(plan.ranks, bool)])[:, order]
    needs = np.array([*(1 + (what == SHARED) for _, what in kinds), 0])
    # Reads and writes come before all else.
    worth = np.array([*(len(kinds) if what in ("reads", "writes") else 1 for _, what in kinds), 0])
    best: tuple[int, list[int]] = -1, []
    for first in range(ranks, max(ranks - len(kinds) - 1, 1) - 1, -1):
        chosen = list(range(first))
        for _ in range(ranks - first):
            gain = (worth * (does[:, chosen].sum(axis=1) < needs)) @ does
            gain[chosen] = -1
            chosen.append(int(gain.argmax()))
        if (kept := int(worth @ (does[:, chosen].sum(axis=1) >= needs))) > best[0]:
            best = kept, chosen
        if kept == worth.sum():
            break
    return np.sort(order[best[1]])


def _play(draft: Draft, played: Ints, new: _StandIns, regrouped: Callable[[Ints], Ints]) -> None:
    """`regrouped` turns a team's communicator numbers by old rank into those by new rank."""
    plan = draft.plan
    spell_out_seats(draft, played, new[RANK.name])
    old = {RANK.name: draft.lookup("played", played)(RANK), RANKS.name: plan.ranks}
    draft.substitute(old | {stand_in.name: variable(name) for name, stand_in in new.items()})
    draft.ranks = len(played)
    for team in plan.program.teams[1:]:
        group = draft.lookup(f"{team.name}_group", regrouped(team.groups))(RANK)
        draft.teams[team.name] = Team(group=group)


def _prepare_awaited(draft: Draft, spaces: list[survey.Space]) -> None:
    """The ranks that published a file may be gone, so it must exist from the start."""
    awaited = set()

    def without_waiting(site: Site) -> Step:
        step = site.step
        if step.wait in (None, OPTIONAL) or site.index == LATEST:
            return step
        awaited.add(str(site.family))
        body = step.do if step.open else step.do or []
        if step.found and body:
            body = [Step(let={step.found: site.index}), *body]
        return step.but(await_=None, wait=None, found=None, do=body)

    draft.rewrite({**KEEP_CONTENTS, "open": without_waiting, "await": without_waiting})
    for space in spaces:
        if space.is_own and awaited.intersection(space.names):
            if draft.able(space.names, "arrays"):
                raise InputError(f"'{space.names[0]}' would be awaited from a rank that is gone")
            size = draft.lookup(f"{space.names[0]}_size", space.sizes())(INDEX)
            for name in space.names:
                draft.change_family(name, origin="prepared", size=size)
    draft.lose("Files whose writers may be gone are prepared, and nobody waits for them", awaited)


def _repeat(draft: Draft, ranks: int, new: _StandIns) -> None:
    """Further ranks get copies of a rank's own files, and further regions of shared ones."""
    old = draft.plan.ranks
    played, copy = np.arange(ranks) % old, new[RANK.name] // old
    copied: dict[str, int] = {}
    extended: list[survey.Space] = []
    for space in (space for space in survey.spaces(draft.plan) if space.is_own):
        together = any(team.name == EVERYONE or not team.is_solitary for team in space.teams)
        if together if draft.able(space.names, "collective") else space.is_shared:
            extended.append(space)
        else:
            copied |= dict.fromkeys(space.names, space.count)
    _extend(draft, extended, copy, -(-ranks // old))

    reindex(draft, copied, lambda family, index: index + copy * copied[family])
    for name, count in copied.items():
        draft.files[name] = with_meanings(draft.files[name], {INDEX.name: INDEX % count})
        draft.change_family(
            name, path=template("copy", INDEX // count, "/", draft.files[name].path)
        )

    def regrouped(groups: Ints) -> Ints:
        chosen = groups[groups >= 0]
        if len(np.unique(chosen)) < len(chosen):
            return groups[played]
        return np.where(groups[played] < 0, -1, np.arange(ranks))

    _play(draft, played, new, regrouped)
    draft.lose(f"Ranks from {old:,} on repeat the original ones, with their imbalance and roles")
    check_slabs(settle(draft))


def _extend(draft: Draft, spaces: list[survey.Space], copy: Value, copies: int) -> None:
    sizes, regions, largest = {}, {}, {}
    for space in spaces:
        use, size = space.sets[0].use, space.sizes()
        is_common_input = not use.bytes_written.any() and (use.bytes_read >= 2 * use.read_end).all()
        for name in () if is_common_input else draft.able(space.names, "bytes"):
            sizes[name] = draft.lookup(f"{name}_size", size)
            regions[name] = draft.lookup(f"{name}_region", -(-size // PAGE) * PAGE)
            largest[name] = int(size.argmax())
            draft.change_family(name, size=None)

    def offset(site: Site) -> Value:
        name = str(site.family)
        return copy * regions[name](largest[name] if site.index == LATEST else site.index)

    def once(site: Site) -> Step:
        given = 1 if site.step.if_ is None else site.step.if_
        return site.step.but(if_=all_of(given, compared(copy, "==", 0)))

    families = {name for space in spaces for name in space.names}
    spell_out_whole_reads(draft, sizes)
    shift(draft, regions, offset)
    add_leading_axis(draft, families, lambda site: copy, lambda site: copies)
    draft.rewrite(
        {**KEEP_CONTENTS, **dict.fromkeys(("mkdir", "rmdir", "unlink", "rename", "link"), once)},
        families,
    )
