"""How far a byte access reaches. The engine's access_cursor.cpp lays out the same offsets."""

from dataclasses import dataclass

import numpy as np

from iotwin.plan.terms import Ints, add, ints, multiply
from iotwin.support.errors import InputError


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


def clipped(runs: list[tuple[Ints, Ints]], left: Ints) -> list[tuple[Ints, Ints]]:
    """What adjacent reads get, with so many bytes `left` before the end of the file."""
    got = []
    for size, count in runs:
        whole = np.minimum(count, left // np.maximum(size, 1))
        left = add(left, -whole * size)
        partial = (count > whole).astype(np.int64)
        got += [(size, whole), (left * partial, partial), (ints(0), count - whole - partial)]
        left = left * (1 - partial)
    return got


def gathered(
    runs: list[tuple[Ints, Ints]], layout: dict[str, Ints], call_limit: int
) -> list[tuple[Ints, Ints]]:
    """The sizes and counts of the calls that each carry `gather` of these transfers."""
    require_ascending(runs, layout)
    each = layout["gather"]
    calls = []
    # The transfers and bytes of the call that earlier runs have begun.
    held = volume = ints(0)
    for size, count in runs:
        taken = np.minimum(count, (each - held) % each)
        held, volume = held + taken, add(volume, multiply(size, taken))
        is_full = (held == each).astype(np.int64)
        whole, rest = np.divmod(count - taken, each)
        calls += [(volume * is_full, is_full), (multiply(size, each * (whole > 0)), whole)]
        held = held * (1 - is_full) + rest
        volume = add(volume * (1 - is_full), multiply(size, rest))
    calls.append((volume, np.sign(held)))
    if (largest := max(int(size.max()) for size, _ in calls)) > call_limit:
        raise InputError(
            f"'gather' makes a call of {largest:,} bytes, but one can move {call_limit:,}",
            remedy="Gather fewer transfers.",
        )
    return calls


def require_ascending(runs: list[tuple[Ints, Ints]], layout: dict[str, Ints]) -> None:
    if "stride" not in layout:
        return
    following = ints(0)
    for size, count in reversed(runs):
        following = add(following, count)
        is_followed = (count > 0) & (following > 1)
        if (is_followed & (layout["stride"] < layout.get("block", size))).any():
            raise InputError(
                "'gather' needs offsets that ascend without overlap, but 'stride' is less than "
                + ("'block'" if "block" in layout else "a transfer's size")
            )
