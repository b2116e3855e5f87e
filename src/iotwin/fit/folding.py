"""Lines up like operations of different ranks, and folds what repeats into loops."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from iotwin.fit import repeats
from iotwin.fit.operations import Operation
from iotwin.recording.calls import VERBS, Ints

_LONGEST_UNFOLDED = 2
MOST_STEPS = 60  # In one stage; a longer one becomes one loop over a table.
MOST_CELLS = 4_000_000


@dataclass(frozen=True, slots=True)
class Column:
    """One step of the program: an operation for each of some ranks. It may be empty in a loop."""

    shape: Hashable
    key: Hashable
    operations: list[Operation]
    body: "list[Item]" = field(default_factory=list)  # Of a spawn.


@dataclass(frozen=True, slots=True)
class Loop:
    """Items of one `key` fold as they are, and those of one `shape` once they are aligned."""

    shape: Hashable
    key: Hashable
    iterations: "list[list[Item]]"

    @classmethod
    def of(cls, key: Hashable, iterations: "list[list[Item]]") -> "Loop":
        shapes = [item.shape for item in iterations[0]]
        return cls(shapes[0] if len(shapes) == 1 else hash(tuple(shapes)), key, iterations)


@dataclass(frozen=True, slots=True)
class Phase:
    key: Hashable
    name: str
    gap: float
    body: "list[Item]"
    shape: Hashable = None

    @classmethod
    def of(cls, name: str, gap: float, body: "list[Item]") -> "Phase":
        return cls((name, *(item.key for item in body)), name, gap, body)


Item = Column | Loop | Phase


def line_up(
    operations: list[Operation], ranks: int, shape_of: Callable[[Operation], Hashable]
) -> list[Column]:
    """Each operation joins the first column of its shape that follows its ranks' last one."""
    latest = np.full(ranks, -1)
    places: dict[Hashable, list[int]] = defaultdict(list)
    columns: list[tuple[Hashable, list[Operation]]] = []
    for operation in operations:
        shape, own = shape_of(operation), operation.ranks
        candidates = places[shape, operation.is_large]
        at = bisect_right(candidates, latest[own] if isinstance(own, int) else latest[own].max())
        if at == len(candidates):
            candidates.append(len(columns))
            columns.append((shape, []))
        columns[candidates[at]][1].append(operation)
        latest[own] = candidates[at]
    return [Column(shape, (shape, _who(members)), members) for shape, members in columns]


def _who(operations: list[Operation]) -> int:
    if len(operations) == 1 and isinstance(rank := operations[0].ranks, int):
        return rank
    return hash(np.sort(_ranks_of(operations)).tobytes())


def _ranks_of(operations: list[Operation]) -> Ints:
    ranks = [operation.ranks for operation in operations]
    return np.array(ranks) if set(map(type, ranks)) == {int} else np.hstack(ranks)


def fold_columns(columns: list[Column]) -> list[Item]:
    folded = fold(columns)
    return (steps_in(folded) > MOST_STEPS and as_one_loop(columns)) or folded


def steps_in(items: list[Item]) -> int:
    bodies = (item.iterations[:1] if isinstance(item, Loop) else () for item in items)
    return sum(sum(map(steps_in, body)) or 1 for body in bodies)


def fold(items: Sequence[Item]) -> list[Item]:
    """Items fold if they have the same shape and ranks. Their numbers may differ."""
    closing = {item.key for item in items if _closes(item)}

    def folded(nodes: Sequence[repeats.Loop | None], at: int) -> list[Item]:
        made: list[Item] = []
        for node in nodes:
            end = at + repeats.length_of(node)
            if node is None or end - at <= _LONGEST_UNFOLDED:
                made += items[at:end]
            else:
                rows = [folded(node.body, first) for first in range(at, end, node.stride)]
                made.append(Loop.of((node.count, *(item.key for item in rows[0])), rows))
            at = end
        return made

    return folded(repeats.fold([item.key for item in items], lambda key: key not in closing), 0)


def _closes(item: Item) -> bool:
    return isinstance(item, Column) and item.operations[0].form.verb == "close"


def as_one_loop(columns: list[Column]) -> list[Item]:
    """A loop with a step of every shape, each taken or not; empty if its tables would be huge."""
    shapes = {column.shape: VERBS.index(column.operations[0].form.verb) for column in columns}
    slots = {shape: at for at, shape in enumerate(sorted(shapes, key=shapes.__getitem__))}
    empty = [Column(shape, shape, []) for shape in slots]
    rows: list[list[Item]] = []
    last = len(slots)
    for column in columns:
        slot = slots[column.shape]
        if slot <= last:
            rows.append(list(empty))
        rows[-1][slot], last = column, slot
    ranks = len(np.unique(_ranks_of([op for column in columns for op in column.operations])))
    if len(rows) * len(slots) * ranks > MOST_CELLS:
        return []
    return [Loop.of(("any", len(rows), *slots), rows)]
