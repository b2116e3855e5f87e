"""Measured values without their noise, which would need a table as long as the job."""

import numpy as np
from numpy.typing import NDArray

from iotwin.fit.grouping import in_groups
from iotwin.recording.calls import NONE, Ints
from iotwin.workload.model import Fitted
from iotwin.workload.tables import table_text

Floats = NDArray[np.float64]
# A sleep overshoots by about 0.1 ms, so shorter gaps than this are saved up, or are noise.
LEAST_GAP = 0.001
LEAST_PAUSE = 0.0001  # After each call of a run. A twin says times to the microsecond.
JITTER = 0.02
FEWEST_EVENED = 16  # Different sizes.
_LONGEST_CYCLE = 200  # Characters of a table.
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


def usual_runs(runs: Ints, taken: NDArray[np.bool_]) -> Ints:
    """`runs` has a row of sizes and counts in turn for each cell. If they follow no cycle, runs of
    as many calls and similar bytes become one of them, with their mean bytes."""
    patterns, which = np.unique(runs, axis=0, return_inverse=True)
    if len(patterns) == 1 or len(in_groups(table_text(which.tolist()))) < _LONGEST_CYCLE:
        return runs
    uses = np.bincount(which, taken)
    calls, volumes = patterns[:, 1::2].sum(1), (patterns[:, ::2] * patterns[:, 1::2]).sum(1)
    bands = _bands(volumes.astype(float), 1.25, 0) + len(calls) * calls
    for band in np.unique(bands[volumes > 0]):
        if uses[own := np.flatnonzero(bands == band)].sum() < FEWEST_EVENED:
            continue
        mean = np.average(volumes[own], weights=uses[own])
        fewer = own[volumes[own] <= mean]
        usual = patterns[at := fewer[np.argmax(volumes[fewer])]].copy()
        # The last calls take the rest, so those before them stay as large as a buffer.
        last = 2 * np.flatnonzero(usual[1::2])[-1]
        usual[last] += round((mean - volumes[at]) / usual[last + 1])
        if abs(usual[::2] @ usual[1::2] - mean) * uses[own].sum() <= 0.001 * (volumes @ uses):
            patterns[own] = usual
    return np.asarray(patterns[which])


def gap_bands(gaps: Floats, margin: float, trifle: float) -> Ints:
    """Those that differ from the usual one by a `trifle` in all, as stalls do, are part of it."""
    bands = _bands(gaps, 1.5, margin)
    counts, sums = np.bincount(bands), np.bincount(bands, gaps)
    usual = counts.argmax()
    return np.where(abs(sums - counts * sums[usual] / counts[usual])[bands] < trifle, usual, bands)


def even_gaps(
    gaps: Floats, taken: NDArray[np.bool_], kinds: Ints, rank_jitter: float, trifle: float
) -> Floats:
    """Measured gaps without their jitter, and without what is too short to sleep. Passes that are
    alike get their mean, and then so do ranks. `kinds` are of the intervals in which gaps lie."""
    shape = -1, gaps.shape[-1]
    flat, weights, kinds = gaps.reshape(shape), taken.reshape(shape), kinds.reshape(shape)
    bands = np.zeros(len(flat), np.int64)
    own = weights.any(axis=1)
    if gaps.max() > 2 * gaps[taken].mean() + JITTER:
        bands[own] = gap_bands(flat[own].max(axis=1), JITTER / 4, trifle)
    if ((kind := np.where(weights, kinds, NONE).max(axis=1)) != NONE).any():
        bands = np.unique(np.where(kind == NONE, -1 - bands, kind), return_inverse=True)[1]
        sums, counts = _sums(bands, flat * weights), _sums(bands, weights)
        bands = _bands((sums / counts.clip(1)).max(axis=1), 1.05, LEAST_GAP / 2)[bands]
    means = []
    for sums, counts in zip(_sums(bands, flat * weights), _sums(bands, weights), strict=True):
        alike = _bands(sums / counts.clip(1), 1.02, rank_jitter)
        means.append((np.bincount(alike, sums) / np.bincount(alike, counts).clip(1))[alike])
    # A cell that is not taken repeats the one before it, which costs nothing in a table.
    nearest = np.maximum.accumulate(np.where(taken.ravel(), np.arange(taken.size), taken.argmax()))
    evened = np.array(means)[bands].ravel()[nearest]
    return np.where(evened >= LEAST_GAP, evened, 0).reshape(gaps.shape)


def _sums(bands: Ints, rows: "Floats | NDArray[np.bool_]") -> Floats:
    sums = np.zeros((bands.max() + 1, rows.shape[1]))
    np.add.at(sums, bands, rows)
    return sums


def _bands(values: Floats, factor: float, margin: float) -> Ints:
    """Numbers the runs of values in which each lies close above the one before."""
    distinct, places = np.unique(values, return_inverse=True)
    return np.append(0, np.cumsum(distinct[1:] > factor * distinct[:-1] + margin))[places]
