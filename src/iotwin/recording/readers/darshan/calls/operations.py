"""A log's calls while they are being worked out, before they become rows."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from iotwin.recording.calls import Ints, PerRank, Verb, most, reach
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
    # Through a view, each call moves pieces of this size with gaps between.
    piece: int = 0
    gap: int = 0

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
        runs, values = self.extents()
        return reach(self.volume, sum((count for _, count in runs), 0), runs[0][0], values)

    def extents(self) -> tuple[list[tuple[PerRank, PerRank]], dict[str, PerRank]]:
        """Its runs and values as the table has them, where each piece is a transfer."""
        if not self.piece:
            return self.runs, self.values
        size, count = self.runs[0]
        pieces, rest = size // self.piece, size % self.piece
        odd = count * ((rest > 0) | (size == 0))
        runs = [(self.piece, pieces * count), *[(rest, odd)] * bool(most(odd))]
        gather = plain(np.maximum(-(-size // self.piece), 1))
        return runs, self.values | {"skip": self.gap, "gather": gather}

    def among(self, threads: int) -> "list[Operation]":
        """A share of the calls for each thread, unless their offsets allow no parting."""
        *others, (size, count) = sorted(self.runs, key=lambda run: most(run[1]))
        if self.values.keys() - {"start", "skip"} or most(count) < threads:
            return [self]
        shares = [plain((count + n) // threads) for n in range(threads)]
        start = self.values["start"]
        made: list[Operation] = []
        for runs in [*([(size, share)] for share in shares), *[others] * bool(others)]:
            part = replace(self, runs=runs, values=self.values | {"start": start})
            part.busy *= most(part.calls) / most(self.calls)
            part.begins_burst &= not made
            start = start + part.volume + part.calls * self.values.get("skip", 0)
            made.append(part)
        return made

    def parted(self, parts: list[list[tuple[PerRank, PerRank]]]) -> "list[Operation]":
        """One after another with these runs, each for its share of the time."""
        made = [replace(self, runs=runs, values=dict(self.values)) for runs in parts]
        shares = np.array([most(part.calls) for part in made], np.float64)
        begin = self.begin
        for part, share in zip(made, (shares / shares.sum()).tolist(), strict=True):
            part.begins_burst &= part is made[0]
            part.begin, part.busy = begin, self.busy * share
            part.end = begin = begin + (self.end - self.begin) * share
        return made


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
