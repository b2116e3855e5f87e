"""Choosing what to measure next. A choice follows from the history alone, so a search resumes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from iotwin.features.tune.measurements import CONFIDENCE, Place
from iotwin.features.tune.model import Floats, Trend
from iotwin.running.results.ratios import Estimate, student_factor
from iotwin.support.errors import InputError

MAX_SETTINGS = 2000
FIRST_REPEATS = 3
CONFIRMATIONS = 4
LEAST_RUNS = 2 * (FIRST_REPEATS + CONFIRMATIONS)
_MOST_TRIED = 24
_BATCHES = 5
_SHORTLIST = 24
_OUTCOMES = 10
# A rival is measured again while it has this chance of being at least 3% faster than the leader.
_RIVALRY = 0.08


@dataclass(frozen=True)
class Budget:
    """`settings` counts the default too, and `repeats` the confirming runs too."""

    settings: int
    repeats: int = 10
    runs: int | None = None
    node_hours: float | None = None

    def __post_init__(self) -> None:
        least = (
            ("--max-settings", self.settings, 2),
            ("--max-repeats", self.repeats, FIRST_REPEATS + CONFIRMATIONS),
            ("--max-runs", LEAST_RUNS if self.runs is None else self.runs, LEAST_RUNS),
        )
        for flag, value, needed in least:
            if value < needed:
                raise InputError(
                    f"must be at least {needed} to find and confirm anything", place=flag
                )
        if self.node_hours is not None and not 0 < self.node_hours < 1e9:
            raise InputError("must be above zero", place="--node-hours")


@dataclass(frozen=True)
class Batch:
    """Indices of settings, each to be measured `repeats` times."""

    settings: tuple[int, ...]
    repeats: int
    confirms: bool = False


@dataclass(frozen=True)
class Trial:
    setting: int
    bytes_per_second: float
    node_seconds: float
    confirms: bool = False


@dataclass(frozen=True)
class Outcome:
    """`gain` is the winner's bandwidth over the default's, from the confirming runs alone."""

    winner: int
    default: int
    gain: Estimate | None
    trials: Sequence[Trial]

    @property
    def is_confirmed(self) -> bool:
        return self.gain is not None and self.gain.low > 1

    @property
    def choice(self) -> int:
        """The winner, unless the default is faster over all runs, or surely so in fresh ones."""
        winner, default = (
            fmean(trial.bytes_per_second for trial in self.trials if trial.setting == setting)
            for setting in (self.winner, self.default)
        )
        holds = self.gain is not None and self.gain.high > 1 and winner > default
        return self.winner if holds or self.is_confirmed else self.default

    def speeds(self, setting: int, *, confirms: bool) -> list[float]:
        return [
            t.bytes_per_second
            for t in self.trials
            if (t.setting, t.confirms) == (setting, confirms)
        ]


def usual_settings(places: Sequence[Place]) -> int:
    """Half of a sweep over one thing, a third of a grid."""
    columns = zip(
        *((p.nodes, p.ranks_per_node, p.stripe_count, *p.extras) for p in places), strict=True
    )
    share = 2 if sum(len(set(column)) > 1 for column in columns) < 2 else 3
    return min(max(len(places) // share, 3), _MOST_TRIED)


@dataclass(frozen=True)
class Search:
    places: Sequence[Place]
    default: int
    budget: Budget

    def run(
        self, measure: Callable[[Batch], Sequence[Trial]], trials: Sequence[Trial] = ()
    ) -> Outcome:
        """`trials` are those of the batches so far."""
        history = list(trials)
        while batch := self._next_batch(history):
            history += measure(batch)
        return self.outcome(history)

    def outcome(self, history: Sequence[Trial]) -> Outcome:
        confirming = {trial.setting for trial in history if trial.confirms}
        winner = min(confirming - {self.default}, default=self.default)
        outcome = Outcome(winner, self.default, None, history)
        if winner == self.default:
            return outcome
        fresh = (outcome.speeds(setting, confirms=True) for setting in (winner, self.default))
        return Outcome(winner, self.default, ratio_of_means(*fresh), history)

    def _next_batch(self, trials: Sequence[Trial]) -> Batch | None:
        if not trials:
            return Batch((self.default,), self._repeats_in_batch_of(self._batch_size))
        if any(trial.confirms for trial in trials):
            return None
        speeds: dict[int, list[float]] = defaultdict(list)
        for trial in trials:
            speeds[trial.setting].append(trial.bytes_per_second)
        draws = Trend({self.places[i]: values for i, values in speeds.items()}).draws(self.places)
        shares = draws / draws.max(axis=1, keepdims=True)
        leader = max(speeds, key=lambda setting: shares[:, setting].mean())

        def affordable(wanted: Sequence[int], repeats: int) -> tuple[int, ...]:
            for count in range(len(wanted), 0, -1):
                planned = [*wanted[:count]] * repeats
                heir = max((leader, *planned), key=lambda setting: self.places[setting].nodes)
                if self._is_within_budget(trials, planned + [heir, self.default] * CONFIRMATIONS):
                    return tuple(wanted[:count])
            return ()

        most = self.budget.repeats - CONFIRMATIONS
        left = min(self.budget.settings, len(self.places)) - len(speeds)
        size = min(self._batch_size, left)
        is_last = left <= size or len(affordable([leader] * (size + 1), FIRST_REPEATS)) <= size
        repeats = self._repeats_in_batch_of(size)
        untried = [
            i for i in range(len(self.places)) if i not in speeds and affordable([i], repeats)
        ]
        if fresh := affordable(_promising(shares, untried, list(speeds), size, is_last), repeats):
            return Batch(fresh, repeats)

        threat = (draws > 1.03 * draws[:, [leader]]).mean(axis=0)
        rivals = sorted((i for i in speeds if threat[i] > _RIVALRY), key=lambda i: -threat[i])[:3]
        close = [i for i in (leader, *rivals) if rivals and len(speeds[i]) < most]
        repeats = min((FIRST_REPEATS, *(most - len(speeds[i]) for i in close)))
        if again := affordable(close, repeats):
            return Batch(again, repeats)
        if leader != self.default:
            return Batch((leader, self.default), CONFIRMATIONS, confirms=True)
        # The default's lead may be luck too, and the confirming runs are still unspent.
        if rivals and self._is_within_budget(trials, [rivals[0], leader] * CONFIRMATIONS):
            return Batch((rivals[0], leader), CONFIRMATIONS, confirms=True)
        return None

    @property
    def _batch_size(self) -> int:
        return -(-(self.budget.settings - 1) // _BATCHES)

    def _repeats_in_batch_of(self, size: int) -> int:
        """With few settings to spend, each must be measured well before it guides the next."""
        if size == 1 and self.budget.runs is None and self.budget.node_hours is None:
            return min(self.budget.repeats - CONFIRMATIONS, 2 * FIRST_REPEATS)
        return FIRST_REPEATS

    def _is_within_budget(self, trials: Sequence[Trial], planned: Sequence[int]) -> bool:
        if self.budget.runs is not None and len(trials) + len(planned) > self.budget.runs:
            return False
        if self.budget.node_hours is None:
            return True
        # No run is expected to take longer than the longest so far.
        nodes = [max(place.nodes, 1) for place in self.places]
        longest = max(trial.node_seconds / nodes[trial.setting] for trial in trials)
        cost = sum(t.node_seconds for t in trials) + longest * sum(nodes[i] for i in planned)
        return cost <= self.budget.node_hours * 3600


def _promising(
    shares: Floats, untried: list[int], tried: list[int], count: int, is_last: bool
) -> list[int]:
    """Settings that may be the best; while more batches follow, one that tells most about which is.

    `shares` are draws of each setting's bandwidth over the best's.
    """
    if not untried or count < 1:
        return []
    # Falling short by a tenth is worth far less than a tenth less.
    worth = shares**6
    held = worth[:, tried].max(axis=1)
    improvement = np.maximum(worth - held[:, None], 0).mean(axis=0)
    shortlist = sorted(untried, key=lambda setting: -improvement[setting])
    chosen = []
    if not is_last:
        options = worth[:, shortlist[: 4 * _SHORTLIST]]

        def worth_after(setting: int) -> float:
            told = shares[:, setting] / shares[:, tried].max(axis=1)
            kept = np.maximum(held, worth[:, setting])
            groups = np.argsort(told)[: len(told) // _OUTCOMES * _OUTCOMES].reshape(_OUTCOMES, -1)
            return float(np.maximum(options, kept[:, None])[groups].mean(axis=1).max(axis=1).mean())

        chosen.append(max(shortlist[:_SHORTLIST], key=worth_after))
    while len(chosen) < min(count, len(untried)):
        held = worth[:, tried + chosen].max(axis=1)
        improvement = np.maximum(worth - held[:, None], 0).mean(axis=0)
        chosen.append(max((i for i in shortlist if i not in chosen), key=lambda i: improvement[i]))
    return chosen


def ratio_of_means(first: Sequence[float], second: Sequence[float]) -> Estimate | None:
    """With Welch's interval on the logarithm; None without two values on each side."""
    if min(len(first), len(second)) < 2:
        return None
    counts = np.array([len(first), len(second)])
    variances = np.array([np.var(v, ddof=1) / fmean(v) ** 2 for v in (first, second)]) / counts
    variances = variances.clip(min=1e-12)
    freedom = variances.sum() ** 2 / (variances**2 / (counts - 1)).sum()
    reach = student_factor(np.sqrt(variances.sum()), freedom, CONFIDENCE)
    ratio = fmean(first) / fmean(second)
    return Estimate(ratio / reach, ratio, ratio * reach)
