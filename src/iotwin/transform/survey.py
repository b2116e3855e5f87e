"""What transforms need to know of a Plan beyond its totals: who opens what, and array extents."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np

from iotwin.plan import program as nodes
from iotwin.plan.collectives import WEIGHT
from iotwin.plan.files import FileSet
from iotwin.plan.footprint import Groups
from iotwin.plan.plan import Plan
from iotwin.plan.program import ELEMENT_BYTES
from iotwin.plan.terms import RANK_SLOT, Ints, Lanes, Term, evaluate, ints, mix


def _each(term: Term, lanes: Lanes) -> Ints:
    return lanes.spread(evaluate(term, lanes))


@dataclass(frozen=True)
class Space:
    """The files that some families share. The arrays have a row for each open by a rank."""

    names: list[str]
    sets: list[FileSet]
    index: Ints
    rank: Ints
    writes: Ints
    times: Ints
    teams: set[nodes.Team]

    @property
    def count(self) -> int:
        """One more than the highest index in use."""
        return 1 + max(int(files.use.index.max(initial=0)) for files in self.sets)

    @property
    def is_own(self) -> bool:
        """Whether this run makes the files, so that it may shape them."""
        return self.sets[0].family.origin in ("created", "prepared")

    def sizes(self) -> Ints:
        """By index."""
        sizes = np.zeros(self.count, np.int64)
        for files in self.sets:
            np.maximum.at(sizes, files.use.index, files.final_size)
        return sizes

    def holders(self) -> tuple[Ints, Ints]:
        """By index, the lowest and highest rank that writes a file, or else that reads it."""
        is_written = np.zeros(self.count, bool)
        is_written[self.index[self.writes > 0]] = True
        holds = (self.writes > 0) | ~is_written[self.index]
        highest = np.zeros(self.count, np.int64)
        np.maximum.at(highest, self.index[holds], self.rank[holds])
        lowest = highest.copy()
        np.minimum.at(lowest, self.index[holds], self.rank[holds])
        return lowest, highest

    def cohorts(self, ranks: int) -> Ints:
        """A number for each rank, equal for those that write the same files, or else read them."""
        is_writer = np.isin(self.rank, self.rank[self.writes > 0])
        counted = (self.writes > 0) | ~is_writer
        rank, index = np.unique(np.stack([self.rank[counted], self.index[counted]]), axis=1)
        marks = np.zeros(ranks, np.int64)
        np.add.at(marks, rank, mix(index))
        _, first, cohort = np.unique(marks, return_index=True, return_inverse=True)
        return np.argsort(np.argsort(first))[cohort].astype(np.int64)

    @cached_property
    def is_shared(self) -> bool:
        return not np.array_equal(*self.holders())

    @property
    def is_opened_by_several(self) -> bool:
        return len(np.unique(mix(mix(self.index) ^ self.rank))) > len(np.unique(self.index))

    @property
    def is_rewritten(self) -> bool:
        """Whether a rank opens one file several times to change it."""
        writing = self.writes > 0
        pairs = np.unique(mix(mix(self.index[writing]) ^ self.rank[writing]))
        return bool(self.times[writing].sum() > len(pairs))


def spaces(plan: Plan) -> list[Space]:
    rows: dict[int, list[Ints]] = defaultdict(lambda: [np.zeros((4, 0), np.int64)])
    teams: dict[int, set[nodes.Team]] = defaultdict(set)

    def note(node: nodes.FileNode, lanes: Lanes, _: object) -> None:
        assert isinstance(node, nodes.Open)
        columns = (lanes.values[RANK_SLOT], ints(node.mode != "read"), lanes.values[WEIGHT])
        rows[node.family.space].append(
            np.stack([_each(node.index, lanes), *map(lanes.spread, columns)])
        )
        teams[node.family.space].add(node.team)

    plan.watch(note, nodes.Open)
    found = []
    for space, files in enumerate(plan.files):
        index, rank, writes, times = np.concatenate(rows[space], axis=1)
        del rows[space]
        sets = [files, *([plan.preparation.files[space]] if plan.preparation else [])]
        names = [family.name for family in files.families]
        found.append(Space(names, sets, index, rank, writes, times, teams[space]))
    return found


@dataclass
class Arrays:
    """The datasets of one number of dimensions in one space of files."""

    # Of the kind of hyperslab that moves most: its mean count and block along each axis.
    counts: list[float] = field(default_factory=list)
    blocks: list[float] = field(default_factory=list)
    heaviest: float = 0
    # Along each axis, the longest stride of a hyperslab that leaves gaps.
    strides: dict[int, int] = field(default_factory=dict)


def _slab_bytes(slab: nodes.Slab, lanes: Lanes) -> Ints:
    extents = (_each(term, lanes) for term in slab.factors)
    return reduce(
        np.multiply, extents, lanes.spread(lanes.values[WEIGHT] * ELEMENT_BYTES[slab.type])
    )


def arrays(plan: Plan) -> dict[tuple[int, int], Arrays]:
    """By space and number of dimensions."""
    found: dict[tuple[int, int], Arrays] = defaultdict(Arrays)
    # For each hyperslab, sums over the lanes in which it moves data: bytes, lanes, counts, blocks.
    sums: dict[nodes.Slab, list[list[float]]] = defaultdict(list)

    def note(slab: nodes.FileNode, lanes: Lanes, _: object) -> None:
        assert isinstance(slab, nodes.Slab)
        volume = _slab_bytes(slab, lanes)
        columns = [volume, np.sign(volume), *(_each(t, lanes) for t in (*slab.count, *slab.block))]
        sums[slab].append([float(column[volume > 0].sum(dtype=float)) for column in columns])
        strides = found[slab.family.space, len(slab.count)].strides
        for axis, (count, term) in enumerate(zip(columns[2:], slab.stride, strict=False)):
            if (stride := int((_each(term, lanes) * (count > 1)).max())) > 1:
                strides[axis] = max(strides.get(axis, 0), stride)

    plan.watch(note, nodes.Slab)
    for slab, batches in sums.items():
        kind, axes = found[slab.family.space, len(slab.count)], len(slab.count)
        volume, calls, *extents = np.sum(batches, axis=0).tolist()
        if volume > kind.heaviest:
            means = [extent / calls for extent in extents]
            kind.heaviest, kind.counts, kind.blocks = volume, means[:axes], means[axes:]
    return found


def largest_shares(plan: Plan, chosen: list[Space]) -> list[Ints]:
    """For each space, by index: the most bytes of hyperslabs that one rank reads, or writes."""
    moved: dict[str, Groups] = defaultdict(lambda: Groups(np.maximum, np.add))

    def note(slab: nodes.FileNode, lanes: Lanes, _: object) -> None:
        assert isinstance(slab, nodes.Slab)
        index, mover = _each(slab.index, lanes), 2 * lanes.values[RANK_SLOT] + slab.writing
        moved[slab.family.name].add(mix(mix(index) ^ mover), index, _slab_bytes(slab, lanes))

    plan.watch(note, nodes.Slab)
    shares = [np.zeros(space.count, np.int64) for space in chosen]
    for space, largest in zip(chosen, shares, strict=True):
        for name in moved.keys() & space.names:
            _, index, size = moved[name].result()
            np.maximum.at(largest, index, size)
    return shares
