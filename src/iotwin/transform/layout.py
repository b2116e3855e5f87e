"""Regroups the data of each output into one file, a file for each rank, or M files."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Literal

import numpy as np

from iotwin.plan.terms import Ints
from iotwin.support.errors import InputError
from iotwin.support.units import counted
from iotwin.transform import survey
from iotwin.transform.accesses import SECTOR, share_differently, shift, spell_out_whole_reads
from iotwin.transform.datasets import add_leading_axis, check_slabs
from iotwin.transform.draft import KEEP_CONTENTS, ByIndex, Draft
from iotwin.transform.inputs import settle
from iotwin.transform.references import reindex
from iotwin.transform.reseating import Seats, close_ranks
from iotwin.transform.teams import declare_team, regroup, seating, team_named
from iotwin.workload.backends import BACKENDS
from iotwin.workload.expressions import ALL, INDEX, MEMBER, MEMBERS, RANK, RANKS, Value, compared
from iotwin.workload.steps import Meta, Step
from iotwin.workload.templates import Reference, template
from iotwin.workload.visitor import Site, with_meanings

# A number is that many files.
Layout = Literal["n-1", "n-n"] | int


def parse_layout(text: str) -> Layout:
    """`n-1` or `shared`; `n-n` or `separate`; `n-8` or `8` for eight files."""
    word = text.strip().lower()
    if word in ("n-n", "n:n", "nn", "separate", "file-per-process", "fpp"):
        return "n-n"
    if word in ("shared", "single"):
        return "n-1"
    if match := re.fullmatch(r"(?:n[-:]?(?:m[:=])?)?([1-9][0-9]{0,8})", word):
        return int(match[1])
    raise InputError(
        f"'{text[:60]}' is no layout",
        place="--layout",
        remedy="Write n-1 for one shared file, n-n for a file each, or n-8 for eight files.",
    )


@dataclass(frozen=True)
class _Groups:
    """The ranks, cut into `count` runs of nearly equal length."""

    count: int
    of_rank: Ints

    def within(self, draft: Draft, team: str) -> Ints:
        """The communicators of a team, cut where the groups end."""
        groups = team_named(draft, team).groups
        pairs = np.unique(groups * self.count + self.of_rank, return_inverse=True)[1]
        return np.where(groups < 0, -1, pairs.astype(np.int64))

    def across(self, draft: Draft, team: str) -> Ints:
        """A team's ranks, in one communicator for each group."""
        return np.where(team_named(draft, team).groups < 0, -1, self.of_rank)


def set_layout(draft: Draft, layout: Layout) -> None:
    ranks = draft.plan.ranks
    count = {"n-1": 1, "n-n": ranks}[layout] if isinstance(layout, str) else layout
    if not 1 <= count <= ranks:
        raise InputError(
            f"{counted(ranks, 'rank')} cannot fill {count:,} files at once", place="--layout"
        )
    groups = _Groups(count, np.arange(ranks) * count // ranks)
    pinned = {str(site.family) for site in draft.sites() if _pins_its_file(site)}
    moved = draft.plan.moved_spaces
    pinned |= {family.name for family in draft.plan.program.families if family.space in moved}

    split: set[str] = set()
    everywhere: set[str] = set()
    merged: list[survey.Space] = []
    kept: list[str] = []
    for space in survey.spaces(draft.plan):
        lowest, highest = (holder[np.unique(space.index)] for holder in space.holders())
        owners = np.unique(lowest)
        must_merge = len(owners) > max(
            len(np.unique(groups.of_rank[owners])), count * space.is_shared
        )
        must_split = (
            len(owners) < count and (groups.of_rank[lowest] != groups.of_rank[highest]).any()
        )
        if (must_merge or must_split) and (not space.is_own or pinned.intersection(space.names)):
            kept += space.names
        elif must_merge:
            merged.append(space)
        elif must_split:
            split.update(space.names)
            parts = np.unique(space.index * count + groups.of_rank[space.rank])
            everywhere.update(space.names if len(parts) == len(lowest) * count else ())
    if kept and not split and not merged:
        raise InputError(
            f"the files of '{kept[0]}' are published, renamed or made elsewhere, so they "
            "cannot be regrouped",
            place="--layout",
        )
    draft.lose("Files that are published, renamed or made elsewhere keep their layout", kept)
    if merged:
        _merge(draft, merged, groups)
    if split:
        _split(draft, split, groups)
        _unlink_all_parts(draft, everywhere, count)


def _pins_its_file(site: Site) -> bool:
    return bool(site.step.publish) or site.step.wait is not None


def _split(draft: Draft, families: set[str], groups: _Groups) -> None:
    share_differently(draft, families)

    def by_rank(stem: str, values: Ints) -> Value:
        return draft.lookup(stem, values)(RANK)

    def seats(team: str) -> Seats:
        rank, ranks, first = seating(groups.of_rank)
        member, members, leader = seating(groups.within(draft, team))
        places = {RANK: rank, RANKS: ranks, MEMBER: member, MEMBERS: members}
        firsts = {RANK: first, MEMBER: team_named(draft, team).seating[0][leader]}
        return Seats(
            {old.name: by_rank(f"{old}_in_file", new) for old, new in places.items()},
            {old.name: by_rank(f"first_{old}_in_file", new) for old, new in firsts.items()},
        )

    def split(compacted: set[str]) -> None:
        close_ranks(draft, compacted, cache(seats))
        group = by_rank("file_of", groups.of_rank)
        reindex(draft, families, lambda family, index: index * groups.count + group)
        _regroup(draft, draft.able(families, "collective"), groups.within)
        whole = {s.family for s in draft.sites() if s.step.read and s.step.read.bytes == ALL}
        for name in families:
            family = with_meanings(draft.files[name], {INDEX.name: INDEX // groups.count})
            path = template(family.path, ".", INDEX % groups.count)
            draft.files[name] = family.but(path=path, size=family.size if name in whole else None)
        check_slabs(settle(draft))

    if not draft.attempt(lambda: split(families)):
        arrays = draft.able(families, "arrays")
        split(families - arrays)
        draft.lose(
            "Each file holds whole datasets, of which only its ranks' parts are written", arrays
        )
    read = {str(site.family) for site in draft.sites(families) if site.step.read}
    draft.lose("Ranks read only the files of their own group, which caches favour", read)


def _regroup(draft: Draft, families: set[str], cut: Callable[[Draft, str], Ints]) -> None:
    opener = cache(lambda team: declare_team(draft, "file_group", cut(draft, team)))
    regroup(draft, lambda site: opener(site.team) if site.family in families else None)


def _unlink_all_parts(draft: Draft, families: set[str], count: int) -> None:
    """One rank removed a shared file for all; it must now remove every group's."""
    part = draft.variable("part")

    def all_parts(site: Site) -> Step:
        file = Reference(str(site.family), site.index // count * count + part)
        return site.step.around(Step(for_={part.name: count}, meta=Meta(unlink=file)))

    if any(site.step.kind == "unlink" for site in draft.sites(families)):
        draft.rewrite({**KEEP_CONTENTS, "unlink": all_parts}, families)
        draft.lower()


def _merge(draft: Draft, spaces: list[survey.Space], groups: _Groups) -> None:
    """The n-th files of a group's ranks are laid end to end in the group's n-th file."""
    for sought, space in product(draft.plan.sought, spaces):
        if sought.family.name in space.names and not np.isin(sought.use.index, space.index).all():
            raise InputError(f"a 'lookup' names a file of '{sought.family.name}' that none opens")
    columns: dict[str, dict[str, ByIndex]] = {}
    staying = {files.family.space: files for files in draft.plan.files}
    for space in spaces:
        del staying[space.sets[0].family.space]
    for space in spaces:
        stem = space.names[0]
        table = _merged_files(space, groups, any(draft.files[n].direct for n in space.names))
        lookups = {key: draft.lookup(f"{stem}_{key}", values) for key, values in table.items()}
        while any(p.startswith(f"{stem}-") for files in staying.values() for p in files.paths):
            stem += "-all"
        for name in space.names:
            columns[name], family = lookups, draft.files[name]
            path = template(stem, "-", INDEX, BACKENDS[family.api].suffix)
            draft.change_family(name, path=path, size=None)
            if family.root and family.root.fields:
                draft.change_family(name, root=None)
                draft.lose("Files that lay on different roots now lie on the plain one", [name])

    def at(key: str) -> Callable[[Site], Value]:
        return lambda site: columns[str(site.family)][key](site.index)

    def once(site: Site) -> Step:
        return site.step.around(Step(if_=compared(at("row")(site), "==", 0), meta=site.step.meta))

    arrays = draft.able(columns, "arrays")
    spell_out_whole_reads(draft, {name: lookups["size"] for name, lookups in columns.items()})
    shift(draft, columns.keys() - arrays, at("start"))
    add_leading_axis(draft, arrays, at("row"), at("rows"))
    draft.rewrite({**KEEP_CONTENTS, "unlink": once}, columns)
    reindex(draft, columns, lambda family, index: columns[family]["file"](index))

    def open_together(chosen: set[str]) -> None:
        _regroup(draft, chosen | arrays, groups.across)
        check_slabs(settle(draft))

    apart = draft.where_possible(open_together, draft.able(columns, "collective") - arrays)
    draft.lose("Ranks open a shared file each on their own, since their steps differ", apart)


def _merged_files(space: survey.Space, groups: _Groups, is_direct: bool) -> dict[str, Ints]:
    """By old index: the size, the new file, the start in it, and the row among so many rows."""
    used, sizes = np.unique(space.index), space.sizes()
    owner = space.holders()[0][used]
    target = seating(owner)[0] * groups.count + groups.of_rank[owner]
    order = np.lexsort((owner, target))
    size = (-(-sizes // SECTOR) * SECTOR if is_direct else sizes)[used][order]
    ends = np.cumsum(size) - size
    seat, height, first = seating(target[order])
    dense = np.zeros((4, space.count), np.int64)
    dense[:, used[order]] = (target[order], ends - ends[first], seat, height)
    return dict(zip(("file", "start", "row", "rows"), dense, strict=True)) | {"size": sizes}
