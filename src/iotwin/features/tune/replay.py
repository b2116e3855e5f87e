"""Running a search against recorded measurements."""

from collections.abc import Iterator, Sequence
from itertools import cycle

import numpy as np

from iotwin.features.tune.measurements import Measurement, Point
from iotwin.features.tune.search import Batch, Budget, Outcome, Search, Trial


def replay(points: Sequence[Point], default: int, budget: Budget, seed: int) -> Outcome:
    """Each run draws a setting's repeats in a shuffled order, and again once all are used."""
    random = np.random.default_rng(seed)
    decks: list[Iterator[Measurement]] = [
        cycle([point.repeats[index] for index in random.permutation(len(point.repeats))])
        for point in points
    ]

    def measure(batch: Batch) -> list[Trial]:
        drawn = [(setting, next(decks[setting])) for setting in batch.settings * batch.repeats]
        return [
            Trial(setting, one.bytes_per_second, one.seconds * max(one.nodes, 1), batch.confirms)
            for setting, one in drawn
        ]

    return Search([point.place for point in points], default, budget).run(measure)
