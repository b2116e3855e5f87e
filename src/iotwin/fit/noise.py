"""Measured values without their noise, which would need a table as long as the job."""

import numpy as np
from numpy.typing import NDArray

from iotwin.recording.calls import Ints
from iotwin.workload.model import Fitted

Floats = NDArray[np.float64]
# A sleep overshoots by about 0.1 ms, so shorter gaps than this are saved up, or are noise.
LEAST_GAP = 0.001
LEAST_PAUSE = 0.0001  # After each call of a run. A twin says times to the microsecond.
JITTER = 0.02
FEWEST_EVENED = 16  # Different sizes.
EVENED = Fitted(
    quantity="sizes",
    basis="inferred",
    note="Many similar sizes become their mean. Calls are exact, and bytes nearly so.",
)


def mean_sizes(sizes: Ints, counts: Ints) -> Ints:
    """The same array, unless it holds many sizes."""
    if len(np.unique(sizes)) < FEWEST_EVENED:
        return sizes
    bands, weights = _bands(sizes.ravel().astype(float), 1.25, 1024), counts.ravel()
    means = np.bincount(bands, sizes.ravel() * weights) / np.bincount(bands, weights).clip(1)
    # Rounding would be off by more than 1% for the smallest.
    return (
        np.where(means[bands] < 50, sizes.ravel(), np.rint(means[bands]))
        .astype(np.int64)
        .reshape(sizes.shape)
    )


def even_gaps(
    gaps: Floats, taken: NDArray[np.bool_], rank_jitter: float, *, in_step: bool = False
) -> Floats:
    """Measured gaps without their jitter, and without what is too short to sleep. Passes that are
    alike get their mean, and then so do ranks."""
    flat, weights = gaps.reshape(-1, gaps.shape[-1]), taken.reshape(-1, gaps.shape[-1])
    bands = np.zeros(len(flat), np.int64)
    if in_step:
        # Ranks that meet in a pass take its longest gap, so a mean over unlike ones would add time.
        bands = _bands(flat.max(axis=1), 1.5, LEAST_GAP)
    elif gaps.max() > 2 * gaps[taken].mean() + JITTER:
        bands = _bands(flat.max(axis=1), 1.5, JITTER / 4)
    evened = np.empty(flat.shape)
    for band in range(bands.max() + 1):
        own = bands == band
        sums, counts = (flat[own] * weights[own]).sum(axis=0), weights[own].sum(axis=0)
        alike = _bands(sums / counts.clip(1), 1.02, rank_jitter)
        evened[own] = (np.bincount(alike, sums) / np.bincount(alike, counts).clip(1))[alike]
    return np.where(evened >= LEAST_GAP, evened, 0).reshape(gaps.shape)


def _bands(values: Floats, factor: float, margin: float) -> Ints:
    """Numbers the runs of values in which each lies close above the one before."""
    distinct, places = np.unique(values, return_inverse=True)
    return np.append(0, np.cumsum(distinct[1:] > factor * distinct[:-1] + margin))[places]
