"""Regroups the data of each output into one file, a file for each rank, or M files."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from iotwin.plan.terms import Ints
from iotwin.support.errors import InputError
from iotwin.transform import survey
from iotwin.transform.accesses import SECTOR, close_ranks, shift, spell_out_whole_reads
from iotwin.transform.algebra import Value, operand, plus, renaming, times
from iotwin.transform.datasets import add_leading_axis, check_slabs
from iotwin.transform.draft import Draft, Site
from iotwin.transform.fields import rewrite_fields
from iotwin.transform.inputs import settle
from iotwin.transform.references import reindex
from iotwin.transform.teams import declare_team, regroup, seating, team_named
from iotwin.workload.model import FileFamily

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
        raise InputError(f"{ranks:,} ranks cannot fill {count:,} files at once", place="--layout")
    groups = _Groups(count, np.arange(ranks) * count // ranks)
    pinned = {str(site.family) for site in draft.sites() if _pins_its_file(site)}

    split: set[str] = set()
    everywhere: set[str] = set()
    merged: list[survey.Space] = []
    kept: set[str] = set()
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
            kept.update(space.names)
        elif must_merge:
            merged.append(space)
        elif must_split:
            split.update(space.names)
            parts = np.unique(space.index * count + groups.of_rank[space.rank])
            everywhere.update(space.names if len(parts) == len(lowest) * count else ())
    if kept and not split and not merged:
        raise InputError(
            f"the files of '{min(kept)}' are published, renamed or made elsewhere, so they "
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
    step = site.step
    return bool(step.keys() & {"publish", "wait"} or "rename" in step.get("meta", {}))


def _split(draft: Draft, families: set[str], groups: _Groups) -> None:
    def seats(cut: Ints, place: str, size: str) -> dict[str, Value]:
        member, members, _ = seating(cut)
        return {
            place: draft.lookup("seat_in_file", member)("rank"),
            size: draft.lookup("ranks_in_file", members)("rank"),
        }

    def new_seats(site: Site) -> Mapping[str, Value]:
        if site.family is None or not site.step.keys() & {"read", "write", "define", "meta"}:
            return {}
        within = groups.within(draft, site.team)
        return seats(groups.of_rank, "rank", "ranks") | seats(within, "member", "members")

    def first_seats(site: Site) -> Mapping[str, Value]:
        leaders = seating(groups.within(draft, site.team))[2]
        member = team_named(draft, site.team).seating[0][leaders]
        return {
            "rank": draft.lookup("first_in_file", seating(groups.of_rank)[2])("rank"),
            "member": draft.lookup("first_member_in_file", member)("rank"),
        }

    def opener(site: Site) -> str | None:
        if site.family in families and draft.api(site.family) in ("mpiio", "hdf5"):
            return declare_team(draft, "file_group", groups.within(draft, site.team))
        return None

    def split(compacted: set[str]) -> None:
        close_ranks(draft, compacted, new_seats, first_seats)
        group = draft.lookup("file_of", groups.of_rank)("rank")
        reindex(draft, families, lambda family, index: plus(times(index, groups.count), group))
        regroup(draft, opener)
        whole = {site.family for site in draft.sites() if site.access.get("bytes") == "all"}
        for name in families:
            family = draft.files[name]
            rewrite_fields(family, FileFamily, renaming({"i": f"i//{groups.count}"}))
            family["path"] += f".{{i%{groups.count}}}"
            if name not in whole:
                family.pop("size", None)
        check_slabs(settle(draft))

    if not draft.attempt(lambda: split(families)):
        arrays = {name for name in families if draft.api(name) == "hdf5"}
        split(families - arrays)
        draft.lose(
            "Each file holds whole datasets, of which only its ranks' parts are written", arrays
        )
    read = {str(site.family) for site in draft.sites() if site.direction == "read"}
    draft.lose("Ranks read only the files of their own group, which caches favour", read & families)


def _unlink_all_parts(draft: Draft, families: set[str], count: int) -> None:
    """One rank removed a shared file for all; it must now remove every group's."""
    for site in draft.sites():
        if site.family in families and "unlink" in site.step.get("meta", {}):
            part = f"{site.family}[{operand(site.index)}//{count}*{count} + part]"
            site.become({"for": {"part": count}, "meta": {"unlink": part}})
    draft.lower()


def _merge(draft: Draft, spaces: list[survey.Space], groups: _Groups) -> None:
    """The n-th files of a group's ranks are laid end to end in the group's n-th file."""
    sizes, bases, rows, heights, indices = {}, {}, {}, {}, {}
    for space in spaces:
        stem, used = space.names[0], np.unique(space.index)
        owner = space.holders()[0][used]
        target = seating(owner)[0] * groups.count + groups.of_rank[owner]
        size = space.sizes()
        if any(draft.files[name].get("direct") for name in space.names):
            size = -(-size // SECTOR) * SECTOR
        order = np.lexsort((owner, target))
        ends = np.cumsum(size[used][order]) - size[used][order]
        seat, height, first = seating(target[order])

        dense = np.zeros((4, space.count), np.int64)
        dense[:, used[order]] = (target[order], ends - ends[first], seat, height)
        for name in space.names:
            sizes[name] = draft.lookup(f"{stem}_size", space.sizes())
            indices[name] = draft.lookup(f"{stem}_file", dense[0])
            bases[name] = draft.lookup(f"{stem}_start", dense[1])
            rows[name] = draft.lookup(f"{stem}_row", dense[2])
            heights[name] = draft.lookup(f"{stem}_rows", dense[3])
            family = draft.files[name]
            family["path"] = f"{stem}-{{i}}" + ".h5" * (draft.api(name) == "hdf5")
            family.pop("size", None)
            if "{" in family.get("root", ""):
                del family["root"]
                draft.lose("Files that lay on different roots now lie on the plain one", [name])

    arrays = {name for name in sizes if draft.api(name) == "hdf5"}
    spell_out_whole_reads(draft, sizes)
    shift(
        draft,
        {name: lambda site: bases[str(site.family)](site.index) for name in sizes.keys() - arrays},
    )
    add_leading_axis(
        draft,
        arrays,
        lambda site: (rows[str(site.family)](site.index), heights[str(site.family)](site.index)),
    )
    for site in draft.sites():
        if site.family in sizes and "unlink" in site.step.get("meta", {}):
            row = operand(rows[site.family](site.index))
            site.become({"if": f"{row} == 0", "meta": site.step["meta"]})
    reindex(draft, sizes, lambda family, index: indices[family](index))

    def open_together(chosen: set[str]) -> None:
        def opener(site: Site) -> str | None:
            if site.family in chosen | arrays:
                return declare_team(draft, "file_group", groups.across(draft, site.team))
            return None

        regroup(draft, opener)
        check_slabs(settle(draft))

    apart = draft.where_possible(open_together, {n for n in sizes if draft.api(n) == "mpiio"})
    draft.lose("Ranks open a shared file each on their own, since their steps differ", apart)
