"""The ratio of two times that were measured in the same rounds."""

from collections.abc import Sequence

import numpy as np


def paired_ratio(
    above: Sequence[float], below: Sequence[float], confidence: float
) -> tuple[float, float, float]:
    """Low, estimate and high: the geometric mean of two or more rounds' ratios, with Student's
    interval. Runs of one round are neighbours in time, so a drift in the storage's load cancels."""
    from scipy.special import stdtrit

    logs = np.log(np.array(above) / np.array(below))
    error = logs.std(ddof=1) / np.sqrt(len(logs))
    margin = stdtrit(len(logs) - 1, (1 + confidence) / 2) * error
    low, estimate, high = (float(np.exp(logs.mean() + side * margin)) for side in (-1, 0, 1))
    return low, estimate, high
