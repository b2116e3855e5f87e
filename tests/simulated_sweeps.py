"""Noisy sweeps with a known best setting, in shapes that are not the trend model's own."""

import numpy as np

from iotwin.features.tune.measurements import Measurement, sort_into_series

STRIPES = [2**power for power in range(9)]
# Each gives a bandwidth for `x`, the stripe count over the best one.
SHAPES = {
    # Gunther's universal scalability law.
    "contention": lambda x, peak: (
        x * peak / (1 + 0.05 * (x * peak - 1) + 0.95 * x * (x - 1 / peak))
    ),
    "tent": lambda x, peak: min(x**0.7, x**-0.4),
    "bell": lambda x, peak: 0.15 + np.exp(-(np.log2(x) ** 2) / 8),
}


def sweep(seed, shape, peak, nodes=(16,), noise=0.15, repeats=10):
    """A series, and the true mean at each of its points. `peak` holds at 16 nodes."""
    random = np.random.default_rng(seed)
    measurements, truth = [], []
    for count in nodes:
        best = peak * (count / 16) ** 0.7
        level = 1e9 * count / (count + 16) / SHAPES[shape](1, best)
        for stripes in STRIPES:
            truth.append(level * SHAPES[shape](stripes / best, best))
            for speed in truth[-1] * random.lognormal(-(noise**2) / 2, noise, repeats):
                volume = count * 2**30
                measurements.append(
                    Measurement(
                        "made", "write", {}, count, 4 * count, stripes, volume, volume / speed
                    )
                )
    return sort_into_series(measurements)[0], np.array(truth)
