"""The bounded-buffer model of output bursts (Xie et al. 2020, section 2.1), in steady state."""

from dataclasses import dataclass

from iotwin.support.errors import InputError


@dataclass(frozen=True)
class Bursts:
    """Bursts of `size` bytes, absorbed at `bytes_per_second`. No `buffer` means synchronous."""

    size: float
    bytes_per_second: float
    buffer: float = 0

    def __post_init__(self) -> None:
        if not (self.size > 0 and self.bytes_per_second > 0):
            raise InputError("the burst's size and the bandwidth must be above zero")

    def stall_seconds(self, compute_seconds: float) -> float:
        """The buffer hides only as much as it holds, and as storage drains during computation."""
        hidden = min(self.buffer, self.bytes_per_second * compute_seconds)
        return max(self.size - hidden, 0) / self.bytes_per_second

    def efficiency(self, compute_seconds: float) -> float:
        return compute_seconds / (compute_seconds + self.stall_seconds(compute_seconds))

    def shortest_interval(self, efficiency: float) -> float | None:
        """The least computation between bursts that keeps `efficiency`; None if none does."""
        drain_limit = efficiency * self.size / self.bytes_per_second
        overflow = max(self.size - self.buffer, 0) / self.bytes_per_second
        if efficiency == 1:
            return None if overflow else drain_limit
        return max(drain_limit, overflow * efficiency / (1 - efficiency))
