"""Folds what repeats only roughly. Passes of a loop may skip steps, and inner loops may differ in
length."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from difflib import SequenceMatcher
from itertools import groupby, pairwise

import numpy as np

from iotwin.fit import repeats
from iotwin.fit.folding import (
    MOST_CELLS,
    MOST_STEPS,
    Column,
    Item,
    Loop,
    as_one_loop,
    fold,
    steps_in,
)

# What a step costs in the twin's text, against an entry of a table.
_STEP_COST = 24
_CHANGE_COST = 3
_LEAST_STEP_BYTES = 30
_MOST_COLUMNS_TRIED = 50_000
_LONGEST_PASS = 400
_MOST_KINDS_OF_PASS = 2000
_BEGINNINGS_TRIED = 64
_FEWEST_PASSES = 2


def fold_roughly(columns: list[Column], length_of: Callable[[list[Item]], int]) -> list[Item]:
    if steps_in(exact := fold(columns)) <= MOST_STEPS:
        return exact
    # Inner loops that are found first may differ among passes in ways that hide the outer one.
    ways = [_parted(_by_shape(exact)), as_one_loop(columns)]
    ways += [_parted(list(columns))] if len(columns) <= _MOST_COLUMNS_TRIED else []
    best, *others = sorted(filter(None, ways), key=steps_in)
    shortest = length_of(best)
    for way in others:
        if _LEAST_STEP_BYTES * steps_in(way) < shortest and (length := length_of(way)) < shortest:
            best, shortest = way, length
    return best


def _parted(items: list[Item]) -> list[Item]:
    while steps_in(items) > MOST_STEPS and (fewer := _in_passes(items)):
        items = fewer
    return items


def _loop(passes: list[list[Item]]) -> Loop:
    passes = aligned(passes)
    return Loop.of(object(), passes)


def _by_shape(items: list[Item]) -> list[Item]:
    def folded(
        nodes: "tuple[repeats.Loop | None, ...] | list[repeats.Loop | None]", at: int
    ) -> list[Item]:
        made: list[Item] = []
        for node in nodes:
            end = at + repeats.length_of(node)
            if node is None:
                made.append(items[at])
            else:
                made.append(
                    _loop([folded(node.body, first) for first in range(at, end, node.stride)])
                )
            at = end
        return made

    while True:
        items = _without_repeats(items)
        fewer = folded(repeats.fold([item.shape for item in items], lambda _: True), 0)
        if len(fewer) == len(items):
            return items
        items = fewer


def _passes_of(item: Item | None) -> list[list[Item]]:
    if isinstance(item, Loop):
        return item.iterations
    return [[item]] if isinstance(item, Column) and item.operations else []


def _without_repeats(items: list[Item]) -> list[Item]:
    """Neighbours of one shape become one loop."""
    runs = (list(run) for _, run in groupby(items, lambda item: item.shape))
    return [
        run[0] if len(run) == 1 else _loop([one for item in run for one in _passes_of(item)])
        for run in runs
    ]


def _in_passes(items: list[Item]) -> list[Item]:
    """With loops whose passes begin at each item of some shape; empty if none is worth it."""
    numbers: dict[Hashable, int] = {}
    shapes = [numbers.setdefault(item.shape, len(numbers)) for item in items]
    weights = [steps_in([item]) for item in items]
    places = defaultdict(list)
    for at, shape in enumerate(shapes):
        places[shape].append(at)
    likely = sorted(places.values(), key=len, reverse=True)[:_BEGINNINGS_TRIED]
    savings = [
        (_saving(shapes, weights, cuts), cuts)
        for own in likely
        for cuts in _stretches(own, len(items))
    ]
    taken, chosen = np.zeros(len(items), bool), []
    for saving, cuts in sorted(savings, reverse=True):
        if saving > 0 and not taken[cuts[0] : cuts[-1]].any():
            taken[cuts[0] : cuts[-1]] = True
            chosen.append(cuts)
    parted = list(items)
    for cuts in sorted(chosen, reverse=True):
        parted[cuts[0] : cuts[-1]] = [_loop([items[a:b] for a, b in pairwise(cuts)])]
    return parted if chosen else []


def _stretches(places: list[int], end: int) -> Iterator[list[int]]:
    """Of places at roughly even distances, each with the end of its last pass."""
    distances = np.diff(places)
    usual = int(np.percentile(distances, 75)) if len(distances) else 0
    far = np.flatnonzero(distances > min(3 * usual + 4, _LONGEST_PASS)) + 1
    for own in np.split(places, far):
        if len(own) > _FEWEST_PASSES:
            yield [*own.tolist(), min(int(own[-1] + np.diff(own).min()), end)]


def _saving(shapes: list[int], weights: list[int], cuts: list[int]) -> float:
    """In entries of tables. A small saving is not worth a loop that is harder to read."""
    passes = Counter(tuple(shapes[a:b]) for a, b in pairwise(cuts))
    if len(passes) > _MOST_KINDS_OF_PASS:
        return 0
    slots = _covering([one for one, _ in passes.most_common()], _LONGEST_PASS)
    if not slots or len(slots) * len(cuts) > MOST_CELLS:
        return 0
    taken: Counter[int] = Counter()
    for one, count in passes.items():
        taken.update(dict.fromkeys(_places(one, slots), count))
    weight = dict(zip(shapes[cuts[0] : cuts[-1]], own := weights[cuts[0] : cuts[-1]], strict=True))
    entries = sum(2 * _CHANGE_COST * min(n, len(cuts) - 1 - n) + n / 2 for n in taken.values())
    return _STEP_COST * (sum(own) - 2 * sum(map(weight.__getitem__, slots))) - entries


def _places(sequence: tuple[int, ...], slots: list[int]) -> list[int]:
    """Of as much of the sequence as the slots hold in order."""
    places = [-1]
    try:
        for shape in sequence:
            places.append(slots.index(shape, places[-1] + 1))
    except ValueError:
        pass
    return places[1:]


def _covering(sequences: list[tuple[int, ...]], longest: int | None = None) -> list[int]:
    """A short sequence of which all these are parts; empty if it would pass `longest`."""
    slots: list[int] = []
    for sequence in sequences:
        if len(_places(sequence, slots)) < len(sequence):
            edits = SequenceMatcher(None, slots, sequence, autojunk=False).get_opcodes()
            slots = [
                shape
                for edit, a, b, c, d in edits
                for shape in (*slots[a:b], *(sequence[c:d] if edit != "equal" else ()))
            ]
        if longest and len(slots) > longest:
            return []
    return slots


def aligned(passes: list[list[Item]]) -> list[list[Item]]:
    """The passes with like items in like places. What one skips is an empty column or loop."""
    if len({tuple(item.key for item in one) for one in passes}) <= 1:
        return passes
    numbers: dict[Hashable, int] = {}
    passes = [_without_repeats([item for item in one if _passes_of(item)]) for one in passes]
    shapes = [tuple(numbers.setdefault(i.shape, len(numbers)) for i in one) for one in passes]
    kinds = Counter(shapes)
    slots = _covering(sorted(kinds, key=lambda kind: -kinds[kind] * len(kind)))
    places = {kind: _places(kind, slots) for kind in kinds}
    table: list[list[Item | None]] = [[None] * len(passes) for _ in slots]
    for at, (one, kind) in enumerate(zip(passes, shapes, strict=True)):
        for place, item in zip(places[kind], one, strict=True):
            table[place][at] = item
    columns = [_alike(instances) for instances in table if any(instances)]
    return [[column[at] for column in columns] for at in range(len(passes))]


def _alike(instances: list[Item | None]) -> list[Item]:
    shape = next(item.shape for item in instances if item)
    if not any(isinstance(item, Loop) for item in instances):
        empty = Column(shape, shape, [])
        return [item or empty for item in instances]
    own = list(map(_passes_of, instances))
    rest = iter(aligned([one for passes in own for one in passes]))
    return [Loop(shape, object(), [next(rest) for _ in passes]) for passes in own]
