"""A loop that reads inputs in an irregular order reads them in that of a seeded shuffle."""

from collections.abc import Iterator
from math import prod

import numpy as np

from iotwin.fit.folding import Column, Item, Loop
from iotwin.fit.grids import Loops, flat_position
from iotwin.fit.operations import Operation
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import Value, shuffled
from iotwin.workload.formulas import Axis
from iotwin.workload.model import Fitted

SHUFFLED = Fitted(
    quantity="order",
    basis="inferred",
    note="Inputs that a loop read in an irregular order are read in that of a seeded shuffle.",
)
_FEWEST = 16
_HARMLESS = ("put", "take", "compute", "spawn", "repeat")


def _operations(items: list[Item]) -> Iterator[Operation]:
    for item in items:
        if isinstance(item, Loop):
            for one in item.iterations:
                yield from _operations(one)
        elif isinstance(item, Column):
            yield from item.operations
            yield from _operations(item.body)


def _input_of(items: list[Item]) -> int | None:
    """The index of the first file that a pass opens, if it only reads inputs and closes them."""
    first, depth = None, 0
    for operation in _operations(items):
        verb, name = operation.form.verb, operation.file.name
        if verb in _HARMLESS:
            continue
        if name is None or not name.existed or name.is_changed or (verb == "read" and not depth):
            return None
        depth += (verb == "open") - (verb == "close")
        if depth < 0:
            return None
        first = name.index if first is None and verb == "open" else first
    return None if depth else first


def in_shuffled_order(
    builder: Builder, passes: list[list[Item]], loops: Loops, name: Value
) -> tuple[list[list[Item]], Loops, Value] | None:
    """The passes sorted by their inputs, and loops in which `name` counts them so. Its value is
    the third part. The shuffle spans as many of the inner loops as read no input twice."""
    indices = []
    for one in passes:
        if (index := _input_of(one)) is None:
            return None
        indices.append(index)
    axes, lengths = list(loops), list(loops.values())
    for outer in range(len(axes)):
        grid = np.reshape(indices, (-1, length := prod(lengths[outer:])))
        if length >= _FEWEST and np.diff(np.sort(grid)).all():
            break
    else:
        return None
    if len(np.unique(np.diff(grid))) <= 3:
        return None
    order = (np.argsort(grid) + length * np.arange(len(grid))[:, None]).ravel().tolist()
    kept, inner = ({axis: loops[axis] for axis in part} for part in (axes[:outer], axes[outer:]))
    place = shuffled(flat_position(builder, inner), length, flat_position(builder, kept))
    return [passes[at] for at in order], kept | {Axis(name): length}, place
