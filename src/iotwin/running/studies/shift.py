"""Whether the conditions of a run changed midway."""

from dataclasses import dataclass

import numpy as np
import scipy  # Loads scipy.stats, which is slow, on first use.
from numpy.typing import ArrayLike

_PERMUTATIONS = 999
_SIGNIFICANCE = 0.02
_FEWEST_ON_A_SIDE = 3


@dataclass(frozen=True)
class Shift:
    # The position of the first measure after it.
    at: int
    # Bandwidth after it over bandwidth before.
    factor: float


def find_shift(bandwidths: ArrayLike, settings: ArrayLike, limit: float) -> Shift | None:
    """A step by more than the factor `limit` in measures that are in order of time.

    Only measures of one setting are compared. Their ranks are summed over time, as in Pettitt's
    test, and the largest excursion must be one that shuffling within each setting seldom gives.
    """
    values, labels = np.log(np.asarray(bandwidths, float)), np.asarray(settings)
    if len(values) < 2 * _FEWEST_ON_A_SIDE:
        return None
    groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    scores = np.zeros((_PERMUTATIONS + 1, len(values)), np.float32)
    chance = np.random.default_rng(0)
    for group in groups:
        scores[:, group] = (scipy.stats.rankdata(values[group]) - 0.5) / len(group) - 0.5
        scores[1:, group] = chance.permuted(scores[1:, group], axis=1)
    excursions = np.abs(scores.cumsum(axis=1))[:, _FEWEST_ON_A_SIDE - 1 : -_FEWEST_ON_A_SIDE]
    largest = excursions.max(axis=1)
    if np.mean(largest >= largest[0] - 1e-4) > _SIGNIFICANCE:
        return None
    at = int(excursions[0].argmax()) + _FEWEST_ON_A_SIDE
    steps = [
        np.median(values[group[group >= at]]) - np.median(values[group[group < at]])
        for group in groups
        if group[0] < at <= group[-1]
    ]
    step = float(np.median(steps))
    return Shift(at, float(np.exp(step))) if abs(step) > np.log(limit) else None
