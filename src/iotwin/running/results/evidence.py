"""The tests behind a verdict, on series of log bandwidths. docs/stragglers.md explains them."""

from dataclasses import dataclass
from math import log

import numpy as np
import scipy  # Loads scipy.stats, which is slow, on first use.
from numpy.typing import NDArray

from iotwin.running.results.effects import LEAST_NOISE, noise_scale
from iotwin.running.results.grouped import Flags, Floats, Indices, sorted_within

LEAST_MEASURES = 4
# Speeds, as shares of the healthy peers': slow is at most SLOW and surely below SURELY_BELOW.
SLOW, SURELY_BELOW, NORMAL_ABOVE = 0.9, 0.95, 0.85
# The share of each verdict, on each kind of component, that may be false.
_FALSELY_ACCUSED = 0.01
_TRIM = 0.2
_PRIOR_FREEDOM = 10
# Straggling that is rarer than this, machine-wide, is the background against which each is tested.
_BACKGROUND = (0.05, 0.15)
_LEAST_SHARE = 0.1


@dataclass(frozen=True)
class Evidence:
    """By component, but for `is_low`, which is by measure. Levels are logarithms."""

    level: Floats
    error: Floats
    # The error that the scatter of its own measures would give.
    scatter: Floats
    margin: Floats
    verdict: NDArray[np.str_]
    # The chance of such measures from a healthy component; 1 unless it is slow or transient.
    chance: Floats
    is_low: Flags


def weigh(component: Indices, relative: Floats, inflation: Floats, least_error: Floats) -> Evidence:
    """`component` ascends, and each component's measures are in order of time.

    `relative` is each measure without all that the component does not answer for. The last two
    are by component: a factor on the variance of its measures, and the joint fit's own error.
    """
    if not len(component):
        none, flags = np.empty(0), np.empty(0, bool)
        return Evidence(none, none, none, none, np.empty(0, str), none, flags)
    counts = np.bincount(component)
    enough = counts >= LEAST_MEASURES
    level, scatter, freedom = _trimmed_means(component, relative, counts)
    error = np.maximum(scatter * np.sqrt(inflation), least_error)
    healthy, healthy_error = _healthy_level(level, error, enough)
    level, error = level - healthy, np.hypot(error, healthy_error)
    value = relative - healthy
    residual = value - level[component]
    # Steps between neighbours in time stay small even where slow spells widen the residuals.
    noise = min(noise_scale(residual), noise_scale(np.diff(value)) / np.sqrt(2))

    def tally(flags: Flags) -> Indices:
        return np.bincount(component[flags], minlength=len(counts))

    # A few wild measures can fool a t test, so most measures must also lie on the slow side.
    ordered = np.sort(residual)
    by_luck = (np.searchsorted(ordered, level / 2) / len(ordered)).clip(0.02, 0.5)
    slow_chance = np.maximum(
        scipy.stats.t.cdf((level - log(SURELY_BELOW)) / error, freedom),
        _at_least(tally(value < level[component] / 2), counts, by_luck),
    )
    is_slower, significance = _discoveries(slow_chance, enough, _FALSELY_ACCUSED)
    is_slower &= level <= log(SLOW)

    recovered = value > np.maximum(log(SLOW), level[component] + 2 * noise)
    recovers = (tally(recovered) >= 0.2 * counts) & (
        _either(_at_least(tally(recovered), counts, 0.15), _clustered(component, recovered)) < 0.005
    )
    is_slow = is_slower & ~recovers

    is_low = value < min(log(0.8), -noise)
    is_deep = value < min(log(0.7), -3 * noise)
    others = ~is_slow[component]
    background = float(is_deep[others].mean()) if others.any() else 0
    if not _BACKGROUND[0] < background < _BACKGROUND[1]:
        background = _BACKGROUND[0]
    frequent = _at_least(tally(is_deep), counts, background)
    # Often low, but no more than a steady shortfall explains, is no sign of coming and going.
    swings = is_deep & (residual < -2 * noise)
    frequent[(tally(swings) < _LEAST_SHARE * counts) & ~recovers] = 1
    spell_chance = _either(frequent, _clustered(component, is_low))
    has_spells, _ = _discoveries(spell_chance, enough & ~is_slow, _FALSELY_ACCUSED)
    is_transient = (has_spells & (tally(is_low) >= 3)) | (is_slower & recovers)

    margin = scipy.stats.t.isf(significance, freedom) * error
    is_normal = enough & (level > log(SLOW)) & (level - margin >= log(NORMAL_ABOVE))
    return Evidence(
        level,
        error,
        scatter,
        np.where(enough, margin, np.nan),
        np.select([is_slow, is_transient, is_normal], ["slow", "transient", "normal"], "undecided"),
        np.select([is_slow, is_transient], [slow_chance, np.minimum(slow_chance, spell_chance)], 1),
        is_low,
    )


def _trimmed_means(
    component: Indices, value: Floats, counts: Indices
) -> tuple[Floats, Floats, Floats]:
    """Yuen's estimate, standard error and degrees of freedom. No variance is below the pooled."""
    ordered = sorted_within(component, value)
    first, cut = counts.cumsum() - counts, (counts * _TRIM).astype(np.int64)
    floor, ceiling = ordered[first + cut], ordered[first + counts - 1 - cut]
    clipped = ordered.clip(floor[component], ceiling[component])
    sums, kept = np.bincount(component, clipped), counts - 2 * cut
    squares = np.bincount(component, (clipped - (sums / counts)[component]) ** 2)
    variance = squares / np.maximum(kept - 1, 1)
    usable = variance[counts >= LEAST_MEASURES]
    pooled = float(np.quantile(usable, 0.5, method="lower")) if len(usable) else 0
    error = np.sqrt(variance.clip(min=max(pooled, LEAST_NOISE**2)) / kept)
    borrowed = min(_PRIOR_FREEDOM, max(len(usable) - 1, 1))
    return (sums - cut * (floor + ceiling)) / kept, error, kept - 1.0 + borrowed


def _healthy_level(level: Floats, error: Floats, enough: Flags) -> tuple[float, float]:
    """The median of those that keep up with the upper quartile, and its error.

    The plain median would do only while the slow are a minority, and on Titan they were not.
    """
    if enough.any():
        level, error = level[enough], error[enough]
    quartile = np.sort(level)[int(0.75 * (len(level) - 1) + 0.5)]
    healthy = level >= quartile - 2.5 * np.minimum(error, np.median(error)) + log(SURELY_BELOW)
    return float(np.median(level[healthy])), float(np.median(error[healthy]) / healthy.sum() ** 0.5)


def _discoveries(chance: Floats, tested: Flags, share: float) -> tuple[Flags, float]:
    """Benjamini and Hochberg's selection, and the one-sided level of intervals that match it."""
    found = np.zeros_like(tested)
    found[tested] = scipy.stats.false_discovery_control(chance[tested]) <= share
    return found, share * max(int(found.sum()), 1) / max(int(tested.sum()), 1)


def _at_least(hits: Indices, trials: Indices, share: Floats | float) -> Floats:
    return np.asarray(scipy.stats.binom.sf(hits - 1, trials, share))


def _either(first: Floats, second: Floats) -> Floats:
    """Fisher's combination of two independent tests."""
    product = np.clip(first * second, 1e-300, 1)
    return np.asarray(product * (1 - np.log(product)))


def starts_of_spells(component: Indices, flags: Flags) -> Flags:
    return np.asarray(flags & ~np.r_[False, flags[:-1] & (component[1:] == component[:-1])])


def _clustered(component: Indices, flags: Flags) -> Floats:
    """The chance that flags in random order form as few unbroken spells as these do."""
    counts = np.bincount(component)
    hits = np.bincount(component[flags], minlength=len(counts))
    spells = np.bincount(component[starts_of_spells(component, flags)], minlength=len(counts))
    # The number of spells is hypergeometric. Its cdf would loop over the components in Python.
    owner = np.repeat(np.arange(len(counts)), spells)
    few = np.arange(len(owner)) - (spells.cumsum() - spells)[owner] + 1
    n, k = counts[owner], hits[owner]
    terms = np.exp(scipy.stats.hypergeom.logpmf(few, n, n - k + 1, k))
    return np.where(hits > 1, np.bincount(owner, terms, len(counts)), 1).clip(max=1)
