"""A mean of repeats, and how far it may be off."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, log

from iotwin.running.results.phases import run_seconds
from iotwin.running.results.ratios import student_factor

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    """All but `value` are None for a single repeat."""

    value: float
    low: float | None = None
    high: float | None = None
    standard_error: float | None = None

    @property
    def ends(self) -> tuple[float, float]:
        return self.low or self.value, self.high or self.value

    def inverse(self, amount: float = 1) -> "Estimate":
        """`amount` over this: a rate from a time, or a time from a rate."""
        if self.low is None or self.high is None:
            return Estimate(amount / self.value)
        error = self.standard_error and amount * self.standard_error / self.value**2
        return Estimate(amount / self.value, amount / self.high, amount / self.low, error)

    def is_clearly_above(self, other: "Estimate") -> bool:
        return self.low is not None and other.high is not None and self.low > other.high


def mean_of(repeats: Sequence[float], best_of: int = 1) -> Estimate:
    """Student's interval, on a logarithmic scale so that it stays positive. The best of several
    settings is partly the luckiest, so its interval is widened to hold for all of them at once."""
    mean, error = run_seconds(repeats)
    assert mean
    if error is None:
        return Estimate(mean)
    factor = student_factor(error / mean, len(repeats) - 1, 1 - (1 - CONFIDENCE) / best_of)
    return Estimate(mean, mean / factor, mean * factor, error)


def mean_rate(rates: Sequence[float], best_of: int = 1) -> Estimate:
    """The same amount over the mean time."""
    return mean_of([1 / rate for rate in rates], best_of).inverse()


def weighted(parts: Sequence[Estimate], weights: Sequence[float]) -> Estimate:
    """The geometric mean. Errors do not cancel in it, since a slow hour slows every Workload."""

    def joined(values: Sequence[float]) -> float:
        logs = (weight * log(value) for value, weight in zip(values, weights, strict=True))
        return exp(sum(logs) / sum(weights))

    value = joined([part.value for part in parts])
    if any(part.low is None for part in parts):
        return Estimate(value)
    lows, highs = zip(*(part.ends for part in parts), strict=True)
    return Estimate(value, joined(lows), joined(highs))
