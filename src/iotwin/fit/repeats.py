"""Folds a sequence into loops."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

import numpy as np

LONGEST_BODY = 512
DEEPEST_NEST = 8
_SHORT = 64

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
    sequence = tuple(numbers.setdefault(key, len(numbers)) for key in keys)
    beginnings = frozenset(number for key, number in numbers.items() if is_beginning(key))
    return list((_fold_short if len(keys) <= _SHORT else _fold)(sequence, beginnings))


def _fold(numbers: tuple[int, ...], beginnings: frozenset[int]) -> list[Loop | None]:
    sequence = np.array(numbers, np.int64)
    nodes: list[Loop | None] = [None] * (max(numbers, default=-1) + 1)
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


# The items of a pool bring the same few sequences a great many times.
_fold_short = lru_cache(maxsize=1024)(_fold)
