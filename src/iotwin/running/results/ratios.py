"""An estimate with its interval, and Student's intervals of ratios."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp

import numpy as np

# Keeps exp() finite where two repeats differ wildly.
_WIDEST = 100


@dataclass(frozen=True)
class Estimate:
    low: float
    estimate: float
    high: float


def student_factor(relative_error: float, freedom: float, confidence: float) -> float:
    """How far Student's interval reaches each way, on a logarithmic scale."""
    from scipy.special import stdtrit

    return exp(min(stdtrit(freedom, (1 + confidence) / 2) * relative_error, _WIDEST))


def paired_ratio(above: Sequence[float], below: Sequence[float], confidence: float) -> Estimate:
    """The geometric mean of two or more rounds' ratios. Runs of one round are neighbours in time,
    so a drift in the storage's load cancels."""
    logs = np.log(np.array(above) / np.array(below))
    factor = student_factor(logs.std(ddof=1) / np.sqrt(len(logs)), len(logs) - 1, confidence)
    ratio = exp(logs.mean())
    return Estimate(ratio / factor, ratio, ratio * factor)
