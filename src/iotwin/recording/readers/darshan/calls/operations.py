"""A log's calls while they are being worked out, before they become rows."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from iotwin.recording.calls import Ints, PerRank, Verb, reach
from iotwin.recording.usage import Direction

# Writes come first, since reads are kept within what was written.
DIRECTIONS: tuple[Direction, ...] = ("write", "read")


@dataclass(eq=False, slots=True)
class Operation:
    """One batch of the table, whose columns explain the fields."""

    verb: Verb
    ranks: PerRank
    begin: float
    end: float
    busy: float
    turn: float
    runs: list[tuple[PerRank, PerRank]]  # Size and count.
    values: dict[str, PerRank] = field(default_factory=dict)  # Further columns.
    manner: str = ""
    collective: bool = False
    is_lone: bool = False  # Each rank makes it alone, though they opened the file together.
    begins_burst: bool = False

    @property
    def is_transfer(self) -> bool:
        return self.verb in DIRECTIONS

    @property
    def width(self) -> int:
        return 1 if isinstance(self.ranks, int) else len(self.ranks)

    @property
    def calls(self) -> PerRank:
        if len(self.runs) == 1:
            return self.runs[0][1]
        return sum((count for _, count in self.runs), 0)

    @property
    def volume(self) -> PerRank:
        if len(self.runs) == 1:
            return self.runs[0][0] * self.runs[0][1]
        return sum((size * count for size, count in self.runs), 0)

    def total(self, value: PerRank) -> int:
        """A value summed over the operation's ranks."""
        return value * self.width if isinstance(value, int) else int(value.sum())

    def reach(self) -> PerRank:
        return reach(self.volume, self.calls, self.runs[0][0], self.values)


def plain(value: PerRank | np.integer) -> PerRank:
    """An int wherever one will do, which is far smaller and quicker."""
    if isinstance(value, int):
        return value
    first = int(value.flat[0])
    return (
        value
        if isinstance(value, np.ndarray) and value.size > 1 and (value != first).any()
        else first
    )


def compact(by_rank: Ints) -> Ints:
    """The same array, which takes no memory for each rank if they are all alike."""
    first = by_rank[..., :1]
    return np.broadcast_to(first.copy(), by_rank.shape) if (by_rank == first).all() else by_rank


def deal(total: int, weights: NDArray[np.float64] | Ints) -> Ints:
    """Whole shares in proportion to the weights; those that come first get what is left over."""
    if len(weights) == 1:
        return np.array([total])
    if not weights.any():
        weights = np.ones(len(weights))
    exact = total * (weights / weights.sum(dtype=np.float64))
    shares = np.floor(exact * (1 - 1e-12)).astype(np.int64)
    each, rest = divmod(total - int(shares.sum()), int(np.count_nonzero(weights)))
    shares += each * (weights > 0)
    owed = np.where(weights > 0, np.round(exact - shares, 6), -np.inf)
    shares[np.argsort(-owed, kind="stable")[:rest]] += 1
    return shares
