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


def random_question(seed):
    """A sweep of a random machine; the nodes to ask about, the true mean there for each stripe
    count, and words for the kind of case."""
    random = np.random.default_rng(seed)

    def pick(*options):
        return options[random.integers(len(options))]

    shapes = SHAPES | {"plateau": lambda x, peak: x / (1 + x**3) ** (1 / 3)}
    knee, power = 2 ** random.uniform(1, 7), random.uniform(0, 0.9)
    scalings = {
        "saturating": lambda n: n / (n + knee),
        "power": lambda n: n**power,
        "capped": lambda n: min(n / knee, 1),
        "declining": lambda n: n / (1 + (n / knee) ** 1.3),
    }
    shape, scaling = pick(*shapes), pick(*scalings)
    peak, growth = 2 ** random.uniform(1, 7), random.uniform(0, 1)
    noise, repeats, counts = pick(0.03, 0.1, 0.3), pick(1, 3, 10), pick(1, 2, 3, 5)
    nodes = (pick(4, 8, 16) * 2 ** np.arange(counts)).tolist()
    asked = {"measured": pick(*nodes), "beyond": pick(nodes[0] // 2, nodes[-1] * 2)}
    asked["far beyond"] = pick(nodes[0] // 4, nodes[-1] * 4)
    if counts > 1:
        asked["between"] = pick(*nodes[:-1]) * 3 // 2
    question = pick(*asked)

    def mean(count, stripes):
        best = max(peak * (count / 16) ** growth, 1)
        curve = shapes[shape]
        return 1e9 * scalings[scaling](count) * curve(stripes / best, best) / curve(1, best)

    measurements = [
        Measurement("made", "write", {}, count, 4 * count, stripes, volume, volume / speed)
        for count in nodes
        for volume in [count * 2**30]
        for stripes in STRIPES
        for speed in mean(count, stripes) * random.lognormal(-(noise**2) / 2, noise, repeats)
    ]
    traits = [f"shape {shape}", f"scaling {scaling}", f"noise {noise:.0%}", f"repeats {repeats}"]
    traits += [f"node counts {counts}", f"asked {question}"]
    truth = {stripes: mean(asked[question], stripes) for stripes in STRIPES}
    return sort_into_series(measurements)[0], asked[question], truth, traits
