"""Amounts that last a while, as sums over slices of time."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def spread_over_bins(
    row: NDArray[np.int64], start: Floats, end: Floats, amount: Floats, shape: tuple[int, int]
) -> Floats:
    """Spreads each amount evenly from `start` to `end`, which are in bins."""
    rows, bins = shape

    def added(column: NDArray[np.int64], amounts: Floats) -> Floats:
        flat = np.bincount(row * (bins + 1) + column, amounts, rows * (bins + 1))
        return flat.reshape(rows, bins + 1).astype(np.float64)

    first, last = (np.minimum(edge.astype(np.int64), bins - 1) for edge in (start, end))
    spans = last > first
    rate = np.where(spans, amount / np.where(spans, end - start, 1), 0)
    ends = added(first, np.where(spans, rate * (first + 1 - start), amount))
    ends += added(last, rate * (end - last))
    inner = rate * (last > first + 1)
    between = np.cumsum(added(first + 1, inner) - added(last, inner), axis=1)
    # What rounding leaves in the running sum is not traffic.
    return (ends + between * (between > 1e-9 * between.max(initial=0)))[:, :bins]
