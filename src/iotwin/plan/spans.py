"""How far a byte access reaches. The engine's access_cursor.cpp lays out the same offsets."""

from dataclasses import dataclass

import numpy as np

from iotwin.plan.terms import Ints, add, ints, multiply


@dataclass(frozen=True)
class Span:
    """Measured from the access's start: `end` of its last byte, and where the `next` one begins."""

    volume: Ints
    transfers: Ints
    end: Ints
    next: Ints


def measure(runs: list[tuple[Ints, Ints]], layout: dict[str, Ints], mixed: bool) -> Span:
    """`layout` holds those of stride, block, skip and wrap that the access gives."""
    stride, block = layout.get("stride"), layout.get("block")
    skip = layout.get("skip", ints(0))
    volume = transfers = end = largest = ints(0)

    def reach(size: Ints) -> Ints:
        """The end of the last transfer so far, were it of this size."""
        if stride is None:
            return add(volume, multiply(transfers - 1, skip))
        if block is None:
            return add(multiply(transfers - 1, stride), size)
        position = volume - size
        return add(multiply(position // block, stride), position % block + size)

    for size, count in runs:
        volume, transfers = add(volume, multiply(size, count)), add(transfers, count)
        moves = (size > 0) & (count > 0)
        largest = np.maximum(largest, size * moves)
        end = np.maximum(end, reach(size) * moves)
    if mixed:
        end = np.maximum(end, reach(largest) * (volume > 0))

    if stride is None:
        following = add(volume, multiply(transfers, skip))
    else:
        following = multiply(transfers if block is None else -(-volume // block), stride)
    if (wrap := layout.get("wrap")) is not None:
        end, following = np.minimum(end, np.maximum(wrap, largest)), np.minimum(following, wrap)
    return Span(volume, transfers, end, following)
