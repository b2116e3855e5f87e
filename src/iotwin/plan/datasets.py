"""The check that each dataset is defined once, and that hyperslabs lie inside their datasets."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice, repeat

import numpy as np

from iotwin.plan import program as nodes
from iotwin.plan.collectives import WEIGHT
from iotwin.plan.program import Node, Program
from iotwin.plan.resolver import descendants
from iotwin.plan.sample import Sample
from iotwin.plan.scope import located, render
from iotwin.plan.terms import RANK_SLOT, Ints, Lanes, add, evaluate, ints, mix, multiply
from iotwin.support.errors import InputError, did_you_mean

Shape = tuple[int, ...]
# A space, and the index of a file in it.
File = tuple[int, int]

_MOST_SUGGESTED = 2000


def dataset_calls(body: list[Node]) -> set[Node]:
    return {n for n in descendants(body) if isinstance(n, nodes.Slab) or _defines_dataset(n)}


def _defines_dataset(node: Node) -> bool:
    return isinstance(node, nodes.Define) and node.shape is not None and node.attribute is None


class Datasets:
    """What a Workload's `prepare` and then its `steps` define, at whatever time."""

    def __init__(self) -> None:
        self.shapes: dict[File, dict[str, set[Shape]]] = defaultdict(lambda: defaultdict(set))
        # Spaces whose files may hold other datasets, and those whose files may begin anew.
        self.unknown: set[int] = set()
        self.unlinked: set[int] = set()
        self.is_thorough = True

    def check(self, program: Program, sample: Sample) -> None:
        self._note_spaces(program, sample)
        visits = [visit for visit in sample.visits if visit.node.family.space not in self.unknown]
        is_whole = len(visits) == len(sample.visits) and sample.holds_all(
            dataset_calls(program.body)
        )
        self.is_thorough &= is_whole
        made: set[tuple[File, str, int]] = set()
        for visit in visits:
            if isinstance(visit.node, nodes.Define) and _defines_dataset(visit.node):
                with located(program.places[visit.node.site]):
                    self._define(visit.node, visit.lanes, made)
        for visit in visits:
            if isinstance(visit.node, nodes.Slab):
                with located(program.places[visit.node.site]):
                    self._access(visit.node, visit.lanes, _ends(visit.node, visit.lanes))

    def learn(self, node: nodes.FileNode, lanes: Lanes, _: object) -> None:
        """For a walk over all definitions, before one over all hyperslabs with `check_furthest`."""
        if isinstance(node, nodes.Define) and _defines_dataset(node):
            shape = [evaluate(term, lanes) for term in node.shape or ()]
            lanes = lanes.select(_alike(node, lanes, *shape)[0])
            shapes = _rows([evaluate(term, lanes) for term in node.shape or ()], lanes)
            for (file, name), extents in zip(_named(node, lanes), shapes, strict=True):
                self.shapes[file][name].add(extents)

    def check_furthest(self, node: nodes.FileNode, lanes: Lanes, _: object) -> None:
        assert isinstance(node, nodes.Slab)
        if node.family.origin == "created":
            first, dataset = _alike(node, lanes)
            furthest = np.zeros((len(node.count), len(first)), np.int64)
            for row, end in zip(furthest, _ends(node, lanes), strict=True):
                np.maximum.at(row, dataset, lanes.spread(end))
            self._access(node, lanes.select(first), list(furthest))

    def _note_spaces(self, program: Program, sample: Sample) -> None:
        self.unknown |= {f.space for f in program.families if f.origin != "created"}
        for node in descendants(program.body):
            if isinstance(node, nodes.Meta) and node.call == "rename":
                # That of a directory moves the files of other families.
                self.unknown |= {family.space for family in program.families}
            elif isinstance(node, nodes.Meta) and node.call == "unlink":
                self.unlinked.add(node.family.space)
            elif isinstance(node, nodes.Define) and node in sample.incomplete:
                self.unknown.add(node.family.space)

    def _define(self, node: nodes.Define, lanes: Lanes, made: set[tuple[File, str, int]]) -> None:
        shapes = _rows([evaluate(term, lanes) for term in node.shape or ()], lanes)
        makers = _rows([lanes.values[RANK_SLOT], lanes.values[WEIGHT]], lanes)
        for (file, name), shape, (rank, times) in zip(
            _named(node, lanes), shapes, makers, strict=True
        ):
            if (times > 1 or (file, name, rank) in made) and file[0] not in self.unlinked:
                raise InputError(
                    f"the dataset '{name}' is defined twice in {node.family.name}[{file[1]}]",
                    remedy="Put the loop's index in its name or the file's, as in 'x{t}'.",
                )
            made.add((file, name, rank))
            self.shapes[file][name].add(shape)

    def _access(self, node: nodes.Slab, lanes: Lanes, reach: list[Ints]) -> None:
        slabs = zip(_named(node, lanes), _rows(reach, lanes), strict=True)
        for (file, name), ends in dict.fromkeys(slabs):
            shapes = self.shapes[file].get(name)
            if shapes is None and file[0] in self.unknown:
                continue
            if shapes is None:
                raise InputError(
                    f"no step defines a dataset '{name}' in {node.family.name}[{file[1]}]",
                    remedy=did_you_mean(name, islice(self.shapes[file], _MOST_SUGGESTED)),
                )
            if all(misfits := [_misfit(name, ends, shape) for shape in shapes]):
                raise InputError(misfits[0])


def _named(node: nodes.Define | nodes.Slab, lanes: Lanes) -> Iterator[tuple[File, str]]:
    """Each lane's file and dataset. To HDF5, `/a//b` and `./a/b` are `a/b`."""
    names = render(node.name, lanes)
    plain = {
        n: "/".join(part for part in n.split("/") if part not in ("", ".")) for n in set(names)
    }
    indices = lanes.spread(evaluate(node.index, lanes)).tolist()
    return zip(zip(repeat(node.family.space), indices), map(plain.__getitem__, names), strict=True)


def _alike(node: nodes.Define | nodes.Slab, lanes: Lanes, *more: Ints) -> tuple[Ints, Ints]:
    """The first lane for each dataset, and each lane's dataset."""
    terms = [node.index, *(part.number for part in node.name if part.number is not None)]
    marks = ints(0)
    for column in (*(evaluate(term, lanes) for term in terms), *more):
        marks = mix(marks ^ column)
    return np.unique(lanes.spread(marks), return_index=True, return_inverse=True)[1:]


def _rows(columns: list[Ints], lanes: Lanes) -> Iterable[tuple[int, ...]]:
    lists = [lanes.spread(column).tolist() for column in columns]
    return zip(*lists, strict=True) if lists else [()] * lanes.size


def _ends(node: nodes.Slab, lanes: Lanes) -> list[Ints]:
    """Along each axis; all 0 for a hyperslab that is empty, and so may lie anywhere."""
    ends, is_filled = [], np.ones(1, bool)
    for axis in zip(node.start, node.count, node.stride, node.block, strict=True):
        start, count, stride, block = (evaluate(term, lanes) for term in axis)
        ends.append(add(add(start, multiply(count - 1, stride)), block))
        is_filled = is_filled & (count > 0) & (block > 0)
    return [end * is_filled for end in ends]


def _misfit(name: str, ends: Shape, shape: Shape) -> str:
    if len(ends) != len(shape):
        return f"'{name}' has {len(shape)} dimensions, but the access gives {len(ends)}"
    for axis, (end, extent) in enumerate(zip(ends, shape, strict=True)):
        if end > extent:
            return (
                f"the access ends at {end} along axis {axis} of '{name}', whose extent is {extent}"
            )
    return ""
