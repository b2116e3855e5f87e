"""Gain from parallelism against loss from contention, as a Bayesian model.

    bandwidth = level · nodes^a · ranks_per_node^b · s^rise / (1 + rise/fall · (s/peak)^(rise+fall))
    peak      = peak at the middle node count · (nodes / middle)^growth

with s the stripe count. Whatever the measurements show and this curve cannot is taken up by a
Gaussian process, so that they overturn the priors. The four parameters of the shape are weighted
samples; for each, all the rest has a closed form. docs/tuning.md lists the priors.
"""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from iotwin.features.tune.measurements import CONFIDENCE, Place
from iotwin.running.results.ratios import Estimate

Floats = NDArray[np.float64]

_PARTICLES = 3000
_DRAWS = 1500
# Mean and deviation of: log peak (about `usual_peak`), growth, log rise, log fall.
_SHAPE_MEAN = np.array([0, 0.5, np.log(0.7), np.log(0.55)])
_SHAPE_SPREAD = np.array([2.4, 0.35, 0.45, 0.7])
# For log nodes, ranks per node, stripes and volume: priors of the exponents, and the distance
# over which departures from the curve stay alike.
_SLOPE_MEAN = np.array([0.15, 0.2, 0, 0])
_SLOPE_SPREAD = np.array([0.3, 0.35, 0, 0.15])
_REACH = np.array([1.6, 1.6, 1.0, 1.6])
# No exponent holds for ever: more nodes or ranks gain less and less. This is the deviation of the
# factor of each logarithm's square.
_BEND_SPREAD = np.array([0.1, 0.1, 0, 0.03])
_CHOICE_SPREAD = 0.4
_MISFITS = (0.05, 0.15, 0.4)
# Each setting also has a luck of its own, such as fitting the targets evenly, that its neighbours
# hardly share.
_OWN_SPREAD = 0.04
_USUAL_NOISE = 0.2
# Repeats within one job share its conditions, so their mean is never quite exact.
_SHARED_NOISE = 0.02


def estimate_of(draws: Floats) -> Estimate:
    shares = ((1 - CONFIDENCE) / 2, 0.5, (1 + CONFIDENCE) / 2)
    return Estimate(*map(float, np.quantile(draws, shares)))


def usual_peak(nodes: float, *, collective: bool = False) -> float:
    """Our smooth curve through the best stripe counts that Sung et al. measured on Cori."""
    return float((64 if collective else 16) * np.sqrt(max(nodes, 1) / 8))


@cache
def _standard_normals() -> Floats:
    half = np.random.default_rng(0).standard_normal((_PARTICLES // 2, len(_SHAPE_MEAN)))
    return np.concatenate([half, -half])


class Trend:
    """The posterior, given repeated bandwidths at some places. It draws from fixed seeds."""

    def __init__(
        self, speeds: Mapping[Place, Sequence[float]], *, collective: bool = False
    ) -> None:
        self._places = list(speeds)
        per_rank = {round(p.bytes / max(p.nodes * p.ranks_per_node, 1)) for p in speeds}
        self._is_weak = len(per_rank) < len({place.bytes for place in speeds})
        self._middle = self._logs(self._places).mean(axis=0)
        self._expected_peak = np.log(usual_peak(np.exp(self._middle[0]), collective=collective))
        observed = np.log([np.mean(values) for values in speeds.values()])
        self._level = observed.mean()
        self._observed = observed - self._level
        noise = np.diag(_variances_of_means(list(speeds.values())))
        shared, misfit = self._covariances(self._places, self._places)
        self._factors = [np.linalg.cholesky(shared + size**2 * misfit + noise) for size in _MISFITS]
        self._whiteners = [np.linalg.inv(factor) for factor in self._factors]

        # Importance sampling, from the prior and then twice from around what that found.
        normals = shapes = _standard_normals()
        correction = np.zeros(len(shapes))
        for _ in range(2):
            weights = self._weights(shapes, correction).sum(axis=0)
            centre = weights @ shapes
            spread = (weights * (shapes - centre).T) @ (shapes - centre)
            floor = 0.3 / (1 + 1 / (weights**2).sum()) * np.eye(len(centre))
            shapes = centre + normals @ np.linalg.cholesky(1.7 * spread + floor).T
            correction = ((normals**2).sum(axis=1) - (shapes**2).sum(axis=1)) / 2
        cumulative = self._weights(shapes, correction).ravel().cumsum()
        chosen = np.searchsorted(cumulative, (np.arange(_DRAWS) + 0.5) / _DRAWS * cumulative[-1])
        self._misfit, particle = np.divmod(chosen, len(shapes))
        self._shapes = shapes[particle]

    def draws(self, places: Sequence[Place]) -> Floats:
        """Plausible mean bandwidths: a row for each draw, a column for each place."""
        curves = self._curves(self._shapes, places)
        residuals = self._observed - self._curves(self._shapes, self._places)
        across, within = self._covariances(self._places, places), self._covariances(places, places)
        normals = np.random.default_rng(1).standard_normal(curves.shape)
        for index, (size, whitener) in enumerate(zip(_MISFITS, self._whiteners, strict=True)):
            rows = self._misfit == index
            link = whitener @ (across[0] + size**2 * across[1])
            remaining = within[0] + size**2 * within[1] - link.T @ link
            factor = np.linalg.cholesky(remaining + 1e-8 * np.eye(len(places)))
            curves[rows] += residuals[rows] @ whitener.T @ link + normals[rows] @ factor.T
        return np.asarray(np.exp(curves + self._level))

    def shape(self) -> dict[str, Estimate]:
        """`peak` is the curve's at `middle_nodes`."""
        peak, growth, rise, fall = (_SHAPE_MEAN + _SHAPE_SPREAD * self._shapes).T
        return {
            "rise": estimate_of(np.exp(rise)),
            "fall": estimate_of(np.exp(fall)),
            "peak": estimate_of(np.exp(peak + self._expected_peak)),
            "growth": estimate_of(growth),
        }

    @property
    def middle_nodes(self) -> float:
        return float(np.exp(self._middle[0]))

    def largest_volume(self, nodes: int, ranks_per_node: int) -> int:
        """The largest measured, or its equal for this many ranks if the volume followed them."""
        volume = self._logs(self._places)[:, 3].max()
        return round(
            float(np.exp(volume)) * (nodes * max(ranks_per_node, 1) if self._is_weak else 1)
        )

    def beyond(self, place: Place) -> list[str]:
        """The coordinates of `place` that lie outside what was measured."""
        measured, asked = self._logs(self._places), self._logs([place])[0]
        outside = (asked < measured.min(axis=0) - 0.01) | (asked > measured.max(axis=0) + 0.01)
        names = ("nodes", "ranks per node", "stripe count", "size")
        return [name for name, is_outside in zip(names, outside, strict=True) if is_outside]

    def _logs(self, places: Sequence[Place]) -> Floats:
        values = np.array(
            [(p.nodes, p.ranks_per_node, p.stripe_count, p.bytes) for p in places], float
        )
        logs = np.log(values.clip(min=1))
        if self._is_weak:
            logs[:, 3] -= logs[:, 0] + logs[:, 1]
        return logs

    def _curves(self, shapes: Floats, places: Sequence[Place]) -> Floats:
        logs = self._logs(places)
        offsets, stripes = logs - self._middle, logs[:, 2]
        peak, growth, log_rise, log_fall = (_SHAPE_MEAN + _SHAPE_SPREAD * shapes).T[:, :, None]
        rise, fall = np.exp(log_rise), np.exp(log_fall)
        beyond = stripes - (self._expected_peak + peak + growth * offsets[:, 0])
        loss = np.log1p(np.exp((log_rise - log_fall + (rise + fall) * beyond).clip(max=600)))
        return np.asarray(rise * offsets[:, 2] - loss + offsets @ _SLOPE_MEAN)

    def _covariances(
        self, first: Sequence[Place], second: Sequence[Place]
    ) -> tuple[Floats, Floats]:
        """Of the level, exponents, bends, choices and luck; and of departures of unit size."""
        left, right = (self._logs(places) - self._middle for places in (first, second))
        shared = 30 + (left * _SLOPE_SPREAD**2) @ right.T
        shared += (left**2 * _BEND_SPREAD**2) @ (right**2).T
        distance = np.sqrt(3 * (((left[:, None] - right) / _REACH) ** 2).sum(axis=2))
        misfit = (1 + distance) * np.exp(-distance)
        own = _OWN_SPREAD**2 * np.exp(-4 * distance)
        for choice in range(len(first[0].extras)):
            same = np.equal.outer(*([p.extras[choice] for p in side] for side in (first, second)))
            shared += _CHOICE_SPREAD**2 * same
            misfit *= np.where(same, 1, 0.5)
            own *= same
        return shared + own, misfit

    def _weights(self, shapes: Floats, correction: Floats) -> Floats:
        residuals = self._observed - self._curves(shapes, self._places)
        logs = correction - np.array(
            [
                ((residuals @ whitener.T) ** 2).sum(axis=1) / 2 + np.log(factor.diagonal()).sum()
                for factor, whitener in zip(self._factors, self._whiteners, strict=True)
            ]
        )
        weights = np.exp(logs - logs.max())
        return np.asarray(weights / weights.sum())


def _variances_of_means(repeats: Sequence[Sequence[float]]) -> Floats:
    """Of the logarithms. A few repeats say little of their spread, so it leans on the others'."""
    counts = np.array([len(values) for values in repeats])
    squares = np.array([np.var(values) / np.mean(values) ** 2 for values in repeats]) * counts
    pooled = (squares.sum() + _USUAL_NOISE**2) / ((counts - 1).sum() + 1)
    return np.asarray((squares + 4 * pooled) / (counts + 3) / counts + _SHARED_NOISE**2)
