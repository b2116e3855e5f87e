"""A call through a file view, as an access that gathers its pieces."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from iotwin.fit.grids import Grid
from iotwin.recording.calls import NONE, Ints
from iotwin.workload.expressions import ALL, Value, variable
from iotwin.workload.formulas import Axis, formula

_PIECE = "piece"


def gathering(
    grid: Grid, patterns: Sequence[Ints], numbers: Ints, sizes: Ints, start: Value
) -> tuple[dict[str, Value] | None, dict[str, Any]]:
    """The step's `for` and the fields of its access. `numbers` give each cell its pattern; one
    without is a single piece of its size."""
    keys = np.stack([numbers.ravel(), np.where(numbers == NONE, sizes, 0).ravel()], axis=1)
    kinds, firsts, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    # In the order of first use, which is more often regular.
    order = np.argsort(firsts)
    which = np.argsort(order)[which.ravel()].reshape(numbers.shape)
    own = [
        np.array([[0, size, 1, size]]) if number == NONE else patterns[number]
        for number, size in kinds[order].tolist()
    ]
    longest = max(map(len, own))
    table = np.stack([np.pad(one, ((0, longest - len(one)), (0, 0)), "edge") for one in own])
    for pieces, one in zip(table, own, strict=True):
        pieces[len(one) :, 2] = 0
    axes = [Axis(grid.number("view", which)), Axis(variable(_PIECE))] if longest > 1 else []

    def column(stem: str, at: int) -> Value:
        values, is_size = table[..., at], stem != "count"
        if axes:
            return formula(grid.builder, stem, values, axes, is_size=is_size)
        return grid.number(stem, values[which, 0], is_size=is_size)

    fields = {"sizes": [(column("size", 1), column("count", 2))], "gather": ALL}
    fields["start"] = start + column("offset", 0)
    fields["stride"] = column("stride", 3) if (table[..., 2] > 1).any() else None
    return {_PIECE: longest} if axes else None, fields
