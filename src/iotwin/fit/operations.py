"""What the ranks of a twin do, before it is folded into a program."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Value = int | Ints
"""One number for all of an operation's ranks, or one for each."""

Direction = Literal["read", "write"]
Kind = Literal["read", "write", "open", "close", "reopen", "sync", "stat"]
DIRECTIONS: tuple[Direction, Direction] = ("write", "read")
MICROSECONDS = 1e6


@dataclass(eq=False, slots=True)
class File:
    layer: str
    shared: bool = False  # Several ranks use it.
    in_turns: bool = False  # Its writers had it open one after another.
    prepared: bool = False
    index: int = -1  # Within its family.


@dataclass(eq=False, slots=True)
class Operation:
    """One step of one rank, or of several at once. Times are those of the original, in seconds."""

    kind: Kind
    file: File
    ranks: Value
    begin: float
    end: float
    busy: float  # How much of that span was spent in I/O calls.
    turn: float  # Orders operations: `begin`, or that of the transfer which this one goes with.
    runs: list[tuple[Value, Value]] = field(default_factory=list)  # Size and count.
    # The numbers of a byte access, `times` for a repeated call, and `gap` and `pause` in µs.
    values: dict[str, Value] = field(default_factory=dict)
    style: str = ""  # The order of a transfer, the mode of an open, the level of a sync.
    collective: bool = False
    team: Ints | None = None  # The ranks that opened the file together, through MPI-IO.
    begins_burst: bool = False
    lasting: bool = False  # The only open or close of the file by these ranks.

    @property
    def is_transfer(self) -> bool:
        return self.kind in DIRECTIONS

    @property
    def width(self) -> int:
        return 1 if isinstance(self.ranks, int) else len(self.ranks)

    @property
    def calls(self) -> Value:
        if len(self.runs) == 1:
            return self.runs[0][1]
        return sum((count for _, count in self.runs), 0)

    @property
    def volume(self) -> Value:
        if len(self.runs) == 1:
            return self.runs[0][0] * self.runs[0][1]
        return sum((size * count for size, count in self.runs), 0)

    def total(self, value: Value) -> int:
        """A value summed over the operation's ranks."""
        return value * self.width if isinstance(value, int) else int(value.sum())

    def reach(self) -> Value:
        """From the transfer's start to just past its last byte, or a little further."""
        volume, values = self.volume, self.values
        if "stride" not in values:
            reach = volume + values.get("skip", 0) * (self.calls - 1) * (volume > 0)
        else:
            size, count = self.runs[0]  # A strided transfer has one size.
            block = values.get("block")
            if block is None:
                reach = ((count - 1) * values["stride"] + size) * (volume > 0)
            else:
                last = volume - size
                reach = (last // block * values["stride"] + last % block + size) * (volume > 0)
        if "wrap" in values:
            return plain(np.minimum(reach, values["wrap"]))
        return reach


def plain(value: Value | np.integer) -> Value:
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


def most(value: Value) -> int:
    return value if isinstance(value, int) else int(value.max())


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
