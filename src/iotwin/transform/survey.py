"""What transforms need to know of a Plan beyond its totals: who opens what, and array extents."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from iotwin.plan import program as nodes
from iotwin.plan.collectives import WEIGHT
from iotwin.plan.declarations import rank_lanes
from iotwin.plan.files import FileSet
from iotwin.plan.plan import Plan
from iotwin.plan.program import ELEMENT_BYTES, Node
from iotwin.plan.resolver import descendants
from iotwin.plan.scope import render
from iotwin.plan.terms import RANK_SLOT, Ints, Lanes, Term, evaluate, ints, mix
from iotwin.plan.walk import terms_of


def visits(plan: Plan, *kinds: type[nodes.FileNode]) -> Iterator[tuple[nodes.FileNode, Lanes]]:
    """Each node of these kinds, preparation included, with the ranks and iterations at it."""
    for part in filter(None, (plan.preparation, plan)):
        body = part.program.body
        steering = (
            node for node in descendants(body) if isinstance(node, (*kinds, nodes.Block, nodes.Let))
        )
        used = {slot for node in steering for term in terms_of(node) for slot in term.slots()}
        yield from _visits(body, rank_lanes(plan.ranks).bind({WEIGHT: ints(1)}), kinds, used)


def _visits(
    body: list[Node], lanes: Lanes, kinds: tuple[type[nodes.FileNode], ...], used: set[int]
) -> Iterator[tuple[nodes.FileNode, Lanes]]:
    for node in body if lanes.size else ():
        if isinstance(node, nodes.Let):
            lanes = lanes.bind({node.slot: evaluate(node.value, lanes)})
        elif isinstance(node, kinds):
            yield node, lanes
        elif isinstance(node, nodes.Block) and any(
            isinstance(inner, kinds) for inner in descendants(node.body)
        ):
            yield from _visits(node.body, _inside(node, lanes, used), kinds, used)


def _inside(block: nodes.Block, lanes: Lanes, used: set[int]) -> Lanes:
    if isinstance(block, nodes.If):
        return lanes.where(evaluate(block.condition, lanes) != 0)
    if isinstance(block, nodes.By):
        lanes = lanes.where(block.team.groups[lanes.values[RANK_SLOT]] >= 0)
        columns = enumerate((*block.team.seating[:2], block.team.groups), block.slot)
        return lanes.bind({slot: column[lanes.values[RANK_SLOT]] for slot, column in columns})
    if isinstance(block, nodes.Await):
        latest = ints(max(block.family.latest, 0))
        return lanes.bind({block.slot: evaluate(block.index, lanes) if block.index else latest})
    if not isinstance(block, nodes.For):
        return lanes
    count = _each(block.count, lanes)
    if block.slot not in used:
        return lanes.bind({WEIGHT: lanes.values[WEIGHT] * count}).where(count > 0)
    index = np.arange(count.sum()) - np.repeat(np.cumsum(count) - count, count)
    return lanes.select(np.repeat(np.arange(lanes.size), count)).bind({block.slot: index})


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
    teams: list[nodes.Team]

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

    @property
    def is_shared(self) -> bool:
        return not np.array_equal(*self.holders())


def spaces(plan: Plan) -> list[Space]:
    rows: dict[int, list[Ints]] = defaultdict(lambda: [np.zeros((4, 0), np.int64)])
    teams: dict[int, list[nodes.Team]] = defaultdict(list)
    for node, lanes in visits(plan, nodes.Open):
        assert isinstance(node, nodes.Open)
        columns = (lanes.values[RANK_SLOT], ints(node.mode != "read"), lanes.values[WEIGHT])
        rows[node.family.space].append(
            np.stack([_each(node.index, lanes), *map(lanes.spread, columns)])
        )
        teams[node.family.space].append(node.team)
    found = []
    for space, files in enumerate(plan.files):
        index, rank, writes, times = np.concatenate(rows[space], axis=1)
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
    heaviest: float = -1
    # Along each axis, the longest stride of a hyperslab that leaves gaps.
    strides: dict[int, int] = field(default_factory=dict)


def slab_bytes(slab: nodes.Slab, lanes: Lanes) -> Ints:
    extents = (_each(term, lanes) for term in (*slab.count, *slab.block))
    return reduce(
        np.multiply, extents, lanes.spread(lanes.values[WEIGHT] * ELEMENT_BYTES[slab.type])
    )


def arrays(plan: Plan) -> dict[tuple[int, int], Arrays]:
    """By space and number of dimensions."""
    found: dict[tuple[int, int], Arrays] = defaultdict(Arrays)
    for slab, lanes in visits(plan, nodes.Slab):
        assert isinstance(slab, nodes.Slab)
        kind = found[slab.family.space, len(slab.count)]
        counts, blocks = ([_each(t, lanes) for t in terms] for terms in (slab.count, slab.block))
        volume = slab_bytes(slab, lanes)
        if volume.sum() > max(kind.heaviest, 0):
            kind.heaviest = float(volume.sum())
            kind.counts = [float(count[volume > 0].mean()) for count in counts]
            kind.blocks = [float(block[volume > 0].mean()) for block in blocks]
        for axis, term in enumerate(slab.stride):
            stride = _each(term, lanes) * (counts[axis] > 1)
            if stride.max() > 1:
                kind.strides[axis] = max(kind.strides.get(axis, 0), int(stride.max()))
    return found


def slabs_fit(plan: Plan) -> bool:
    """Whether every hyperslab lies inside a dataset that has been defined."""
    shapes: dict[tuple[int, int, str], Ints] = {}
    reaches = []
    for node, lanes in visits(plan, nodes.Define, nodes.Slab):
        assert isinstance(node, nodes.Define | nodes.Slab)
        names = (name.strip("/") for name in render(node.name, lanes))
        files = _each(node.index, lanes).tolist()
        keys = [(node.family.space, *key) for key in zip(files, names, strict=True)]
        if isinstance(node, nodes.Define):
            if node.shape and node.attribute is None:
                shape = np.stack([_each(term, lanes) for term in node.shape], axis=1)
                shapes.update(zip(keys, shape, strict=True))
        elif node.count and node.family.origin == "created":
            start, count, stride, block = (
                np.stack([_each(term, lanes) for term in terms], axis=1)
                for terms in (node.start, node.count, node.stride, node.block)
            )
            moves = slab_bytes(node, lanes)[:, None] > 0
            reaches.append((keys, (start + (count - 1) * stride + block) * moves))
    return all(
        all(key in shapes and len(shapes[key]) == reach.shape[1] for key in keys)
        and bool((reach <= np.array([shapes[key] for key in keys])).all())
        for keys, reach in reaches
    )
