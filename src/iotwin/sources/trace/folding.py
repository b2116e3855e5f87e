"""Folding a sequence into loops, and values that vary over them into expressions."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

LONGEST_BODY = 512
DEEPEST_NEST = 8

Integers = NDArray[np.int64]
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Loop:
    """`body` is repeated `count` times, and one pass stands for `stride` items of the sequence."""

    count: int
    body: tuple["Loop | None", ...]
    stride: int
    depth: int


def length_of(node: Loop | None) -> int:
    return 1 if node is None else node.count * node.stride


def fold(keys: Sequence[Key], is_beginning: Callable[[Key], bool]) -> list[Loop | None]:
    """The sequence as loops over runs of equal keys, innermost first. None is one item. Where
    a loop could start at several items, it starts at one that `is_beginning`."""
    numbers: dict[Key, int] = {}
    sequence = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
    nodes: list[Loop | None] = [None] * len(numbers)
    beginnings = {number for key, number in numbers.items() if is_beginning(key)}
    loops: dict[tuple[int, ...], int] = {}

    def number_of(count: int, body: list[int]) -> int | None:
        if (count, *body) not in loops:
            inner = tuple(nodes[number] for number in body)
            depth = 1 + max((node.depth for node in inner if node), default=0)
            if depth > DEEPEST_NEST:
                return None
            loops[count, *body] = len(nodes)
            nodes.append(Loop(count, inner, sum(map(length_of, inner)), depth))
        return loops[count, *body]

    period = 1
    while period <= min(LONGEST_BODY, len(sequence) // 2):
        repeats = sequence[period:] == sequence[:-period]
        edges = np.flatnonzero(np.diff(repeats, prepend=False, append=False)).reshape(-1, 2)
        kept = np.ones(len(sequence), bool)
        reached = 0
        for first, last in edges[edges[:, 1] - edges[:, 0] >= period].tolist():
            first = max(first, reached)
            count, slack = divmod(last + period - first, period)
            starts = range(first, first + slack + 1) if count > 1 else ()
            first = next((start for start in starts if sequence[start] in beginnings), first)
            body = sequence[first : first + period].tolist()
            if count > 1 and (number := number_of(count, body)) is not None:
                reached = first + count * period
                sequence[first] = number
                kept[first + 1 : reached] = False
        sequence, period = sequence[kept], 1 if reached else period + 1
    return [nodes[number] for number in sequence]


class Formulas:
    """Writes values as sums over loop indices and the rank, with tables for what is irregular."""

    def __init__(self) -> None:
        self._names: dict[bytes, str] = {}
        self.tables: dict[str, Integers] = {}

    def table(self, values: Integers) -> str:
        name = self._names.setdefault(values.tobytes(), f"t{len(self._names)}")
        self.tables[name] = values
        return name

    def express(self, values: Integers, indices: Sequence[str], ranks: Sequence[int]) -> int | str:
        """`values` has an axis for each loop index, and a last one for `ranks`."""
        constant = int(values.flat[0])
        terms: list[str] = []
        irregular: list[tuple[str, Integers]] = []
        positions = [*(np.arange(size) for size in values.shape[:-1]), np.array(ranks)]
        for name, places in zip([*indices, "rank"], positions, strict=True):
            axis = len(irregular)
            slope = _slope(values, axis, places)
            if slope is None:
                irregular.append((name, places))
                continue
            values = np.asarray(values.take(0, axis))
            constant -= slope * int(places[0])
            terms += [name if slope == 1 else f"{slope}*{name}"] * (slope != 0)
        if irregular:
            terms.append(self._lookup(values + (constant - int(values.flat[0])), irregular))
        elif terms and constant:
            terms.append(str(constant))
        return "+".join(terms).replace("+-", "-") or constant

    def _lookup(self, values: Integers, axes: list[tuple[str, Integers]]) -> str:
        sizes = [int(places[-1]) + 1 for _, places in axes]
        full = np.zeros(sizes, np.int64)
        full[np.ix_(*(places for _, places in axes))] = values
        steps = [int(np.prod(sizes[n + 1 :])) for n in range(len(sizes))]
        index = "+".join(
            name if step == 1 else f"{step}*{name}"
            for (name, _), step in zip(axes, steps, strict=True)
        )
        return f"{self.table(full.ravel())}[{index}]"


def _slope(values: Integers, axis: int, places: Integers) -> int | None:
    """The change along an axis for each step in `places`, if it is the same everywhere."""
    if len(places) == 1:
        return 0
    changes = np.moveaxis(np.diff(values, axis=axis), axis, -1)
    slope = int(changes.flat[0]) // int(places[1] - places[0])
    return slope if (changes == slope * np.diff(places)).all() else None
