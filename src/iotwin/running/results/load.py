"""What a pair's own bytes and ranks, and the pairs beside it, do to its bandwidth."""

from collections.abc import Sequence

import numpy as np
import polars as pl
import scipy  # Loads scipy.optimize, which is slow, on first use.

from iotwin.running.results.grouped import Floats, Indices, least, means, places

_BENDS = (0.25, 0.5, 0.75)
# Logarithms that differ by less than this are the same load.
_SAME = 0.01
# How sharply the narrowest stage takes over from the next.
_SHARPNESS = 6
_SAMPLE = 4000


def load_terms(
    scored: pl.DataFrame, setting: Indices, instance: Indices, members: Sequence[Indices]
) -> Floats:
    """A column for each term whose slope the joint fit shall find; none where all loads are alike.

    The first terms say that the narrowest stage of a write's path sets its pace. Bent lines
    through each kind of load take up what that leaves.
    """

    def spread(logs: Floats) -> Floats:
        return np.abs(logs - means(setting, logs)[setting])

    volume, ranks, seconds = (
        scored[name].cast(pl.Float64).to_numpy() for name in ("bytes", "ranks", "seconds")
    )
    # Where every write runs for a fixed time, its bytes are the result, and no load.
    is_timed = means(setting, spread(np.log(seconds))) < _SAME
    pace = np.log(seconds / volume)
    volume = np.where(is_timed[setting], ranks, volume)
    crowds = (_crowd(places(instance, member), volume, ranks) for member in members)
    size, *stages = map(np.log, (volume, 1 / ranks, *crowds))
    varying = [load for load in (size, *stages) if spread(load).max() > _SAME]
    terms = [term for load in varying for term in _bent_line(load)]
    if len(varying) > 1:
        terms += _narrowest_stage(np.array(stages), size, pace, instance)
    return np.column_stack(terms) if terms else np.empty((len(volume), 0))


def _crowd(place: Indices, volume: Floats, ranks: Floats) -> Floats:
    """The bytes that pass a component while a pair writes, over the pair's own. Ranks share it
    evenly, so of a rank with more to write only as much counts as the pair's ranks have."""
    each = volume / ranks
    if (each == least(place, each)[place]).all():
        return np.asarray(np.bincount(place, ranks)[place] / ranks)
    order = np.lexsort((each, place))
    first = np.r_[0, np.bincount(place).cumsum()][place[order]]

    def up_to(values: Floats) -> Floats:
        sums = np.r_[0, values[order].cumsum()]
        found = np.empty(len(order))
        found[order] = sums[1:] - sums[first]
        return found

    later = np.bincount(place, ranks)[place] - up_to(ranks)
    return np.asarray((up_to(volume) + each * later) / volume).clip(min=1)


def _bent_line(load: Floats) -> list[Floats]:
    """Latency hurts only small writes, and a crowd only once it fills a link, so the line bends."""
    bends = np.unique(np.quantile(load, _BENDS, method="lower"))
    inner = bends[(bends > load.min() + _SAME) & (bends < load.max() - _SAME)]
    return [load - load.mean(), *((load - bend).clip(min=0) for bend in inner)]


def _narrowest_stage(stages: Floats, size: Floats, pace: Floats, instance: Indices) -> list[Floats]:
    """The log of seconds per byte, as latency plus the time in the narrowest stage, and its
    derivatives, by which the joint fit corrects the stages' widths."""
    stages, size = stages - stages.mean(axis=1, keepdims=True), size - size.mean()

    def curve(widths: Floats, rows: slice) -> tuple[Floats, Floats]:
        powers = np.exp(_SHARPNESS * (stages[:, rows] + widths[1:, None]))
        moving, waiting = powers.sum(axis=0) ** (1 / _SHARPNESS), np.exp(widths[0] - size[rows])
        shares = np.vstack([waiting, powers / powers.sum(axis=0) * moving]) / (moving + waiting)
        return np.log(moving + waiting), shares

    sample, start = slice(_SAMPLE), np.r_[-2.0, np.zeros(len(stages))]
    group = instance[sample]

    def within(values: Floats) -> Floats:
        return values - means(group, values)[group]

    # The last residuals keep a width that the measures say nothing of near its start.
    widths = scipy.optimize.least_squares(
        lambda at: np.r_[within(curve(at, sample)[0] - pace[sample]), 0.1 * (at - start)],
        start,
        lambda at: np.r_[np.transpose([*map(within, curve(at, sample)[1])]), 0.1 * np.eye(len(at))],
        loss="soft_l1",
        f_scale=0.1,
        ftol=1e-3,
    ).x
    predicted, shares = curve(widths, slice(None))
    return [predicted, *shares]
