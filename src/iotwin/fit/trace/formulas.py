"""Expressions for values that vary over loops and ranks."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]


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
