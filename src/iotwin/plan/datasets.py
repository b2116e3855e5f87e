"""The check that each dataset is defined once, and that hyperslabs lie inside their datasets."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice, repeat

import numpy as np

from iotwin.plan import program as nodes
from iotwin.plan.collectives import WEIGHT
from iotwin.plan.program import NO_LIMIT, Node, Program
from iotwin.plan.resolver import descendants
from iotwin.plan.sample import Sample
from iotwin.plan.scope import located, render
from iotwin.plan.terms import RANK_SLOT, Ints, Lanes, add, evaluate, ints, mix, multiply
from iotwin.support.errors import InputError, did_you_mean
from iotwin.support.units import INT64_MAX

Shape = tuple[int, ...]
# A space, and the index of a file in it.
File = tuple[int, int]
_Named = nodes.Define | nodes.Extend | nodes.Slab

_MOST_SUGGESTED = 2000


def dataset_calls(body: list[Node]) -> set[Node]:
    using = nodes.Slab | nodes.Extend
    return {n for n in descendants(body) if isinstance(n, using) or _defines_dataset(n)}


def _defines_dataset(node: Node) -> bool:
    return isinstance(node, nodes.Define) and node.shape is not None and node.attribute is None


class Datasets:
    """What a Workload's `prepare` and then its `steps` define, at whatever time."""

    def __init__(self) -> None:
        self.shapes: dict[File, dict[str, set[Shape]]] = defaultdict(lambda: defaultdict(set))
        # Of those that may grow. A shape above is the furthest that its dataset reaches.
        self.limits: dict[tuple[File, str], set[Shape]] = defaultdict(set)
        # Those with filters that several ranks define together, and their team.
        self.filtered: dict[tuple[File, str], nodes.Team] = {}
        # Spaces whose files may hold other datasets, and those whose files may begin anew.
        self.unknown: set[int] = set()
        self.unlinked: set[int] = set()
        self.is_thorough = True
        self._types: dict[tuple[File, str], set[str]] = defaultdict(set)
        # A dataset that some access moves as another type than it has.
        self.converted = ""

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
            if isinstance(visit.node, nodes.Extend):
                with located(program.places[visit.node.site]):
                    self._extend(visit.node, visit.lanes)
        for visit in visits:
            if isinstance(visit.node, nodes.Slab):
                with located(program.places[visit.node.site]):
                    self._check_slab(visit.node, visit.lanes)

    def _check_slab(self, node: nodes.Slab, lanes: Lanes) -> None:
        try:
            self._access_furthest(node, lanes)
        except InputError:
            # A dataset that is defined again with another shape may still hold each access.
            self._access(node, lanes, _ends(node, lanes))

    def _access_furthest(self, node: nodes.Slab, lanes: Lanes) -> None:
        first, dataset = _alike(node, lanes)
        self._access(node, lanes.select(first), _furthest(_ends(node, lanes), dataset, lanes))

    def learn(self, node: nodes.FileNode, lanes: Lanes, _: object) -> None:
        """For a walk over all definitions, before one over all hyperslabs with `check_furthest`."""
        if isinstance(node, nodes.Define) and _defines_dataset(node):
            shape = [evaluate(term, lanes) for term in node.shape or ()]
            lanes = lanes.select(_alike(node, lanes, *shape)[0])
            shapes = _rows([evaluate(term, lanes) for term in node.shape or ()], lanes)
            for (file, name), extents in zip(_named(node, lanes), shapes, strict=True):
                self.shapes[file][name].add(extents)
        elif isinstance(node, nodes.Extend):
            first, dataset = _alike(node, lanes)
            furthest = _furthest([evaluate(term, lanes) for term in node.shape], dataset, lanes)
            lanes = lanes.select(first)
            for named, reach in zip(_named(node, lanes), _rows(furthest, lanes), strict=True):
                self._grow(*named, reach)

    def shapes_of(self, node: nodes.Define, lanes: Lanes) -> set[Shape]:
        named = _named(node, lanes.select(_alike(node, lanes)[0]))
        return {shape for file, name in named for shape in self.shapes[file][name]}

    def check_furthest(self, node: nodes.FileNode, lanes: Lanes, _: object) -> None:
        assert isinstance(node, nodes.Slab)
        if node.family.origin == "created":
            self._access_furthest(node, lanes)

    def _note_spaces(self, program: Program, sample: Sample) -> None:
        self.unknown |= {f.space for f in program.families if f.origin != "created"}
        for node in descendants(program.body):
            if isinstance(node, nodes.Meta) and node.call == "rename":
                # That of a directory moves the files of other families.
                self.unknown |= {family.space for family in program.families}
            elif isinstance(node, nodes.Meta) and node.call == "unlink":
                self.unlinked.add(node.family.space)
            elif isinstance(node, nodes.Define | nodes.Extend) and node in sample.incomplete:
                self.unknown.add(node.family.space)

    def _define(self, node: nodes.Define, lanes: Lanes, made: set[tuple[File, str, int]]) -> None:
        shapes = _rows([evaluate(term, lanes) for term in node.shape or ()], lanes)
        makers = _rows([lanes.values[RANK_SLOT], lanes.values[WEIGHT]], lanes)
        limits = _rows([evaluate(term, lanes) for term in node.limit or ()], lanes)
        for (file, name), shape, limit, (rank, times) in zip(
            _named(node, lanes), shapes, limits, makers, strict=True
        ):
            if (times > 1 or (file, name, rank) in made) and file[0] not in self.unlinked:
                raise InputError(
                    f"the dataset '{name}' is defined twice in {node.family.name}[{file[1]}]",
                    remedy="Put the loop's index in its name or the file's, as in 'x{t}'.",
                )
            made.add((file, name, rank))
            self._types[file, name].add(node.type)
            self.shapes[file][name].add(shape)
            if node.has_filters and not node.team.is_solitary:
                self.filtered[file, name] = node.team
            if limit:
                self.limits[file, name].add(tuple(INT64_MAX if n == NO_LIMIT else n for n in limit))

    def _extend(self, node: nodes.Extend, lanes: Lanes) -> None:
        shapes = _rows([evaluate(term, lanes) for term in node.shape], lanes)
        for (file, name), shape in zip(_named(node, lanes), shapes, strict=True):
            if not (limits := self.limits.get((file, name))):
                raise InputError(
                    f"no step defines '{name}' with a 'limit' in {node.family.name}[{file[1]}]"
                )
            if all(_misfit(name, shape, limit) for limit in limits):
                raise InputError(f"the shape {list(shape)} does not fit the 'limit' of '{name}'")
            self._grow(file, name, shape)

    def _grow(self, file: File, name: str, shape: Shape) -> None:
        self.shapes[file][name] = {
            tuple(map(max, old, shape)) if len(old) == len(shape) else old
            for old in self.shapes[file][name] or [shape]
        }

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
            if any(ends or [1]) and node.type not in self._types.get((file, name), [node.type]):
                self.converted = name
            if (
                node.writing
                and not node.collective
                and self.filtered.get((file, name)) is node.team
            ):
                raise InputError(
                    f"'{name}' has filters, so the ranks that share its file must write together",
                    remedy="Add 'collective: true'.",
                )
            if all(misfits := [_misfit(name, ends, shape) for shape in shapes]):
                raise InputError(misfits[0])


def _furthest(ends: list[Ints], dataset: Ints, lanes: Lanes) -> list[Ints]:
    """Along each axis, for each dataset."""
    furthest = np.zeros((len(ends), dataset.max() + 1), np.int64)
    for row, end in zip(furthest, ends, strict=True):
        np.maximum.at(row, dataset, lanes.spread(end))
    return list(furthest)


def _named(node: _Named, lanes: Lanes) -> Iterator[tuple[File, str]]:
    """Each lane's file and dataset. To HDF5, `/a//b` and `./a/b` are `a/b`."""
    names = render(node.name, lanes)
    plain = {
        n: "/".join(part for part in n.split("/") if part not in ("", ".")) for n in set(names)
    }
    indices = lanes.spread(evaluate(node.index, lanes)).tolist()
    return zip(zip(repeat(node.family.space), indices), map(plain.__getitem__, names), strict=True)


def _alike(node: _Named, lanes: Lanes, *more: Ints) -> tuple[Ints, Ints]:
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
    ends = []
    is_filled = np.ones(1, bool) if node.points is None else evaluate(node.points, lanes) > 0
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
