"""Which of the paper's rules the measurements bear out. No prior and no model takes part."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise, permutations
from math import ceil
from typing import Literal

import numpy as np
import scipy  # Loads scipy.stats, which is slow, on first use.

from iotwin.features.tune.advice import usable_points
from iotwin.features.tune.measurements import Point, Series
from iotwin.features.tune.search import ratio_of_means
from iotwin.page.findings import Finding
from iotwin.support.grouping import grouped

# The `kind` of a rule's Finding.
Status = Literal["holds", "fails", "mixed", "undecided"]

_RESAMPLES = 2000
_SURE = 0.95
_FEW_AGGREGATORS = 4


@dataclass(frozen=True)
class Transfer:
    """How well a probe's trend carries over. `share_of_best` is what the other reaches at the
    probe's best setting."""

    probe: str
    other: str
    settings: int
    rank_correlation: float | None
    share_of_best: float


def volume_key(points: Sequence[Point]) -> Callable[[Point], int]:
    """The volume of the job or of a rank, whichever the sweep kept more nearly fixed."""

    def per_rank(point: Point) -> int:
        return point.place.bytes // max(point.ranks, 1)

    if len({*map(per_rank, points)}) < len({point.place.bytes for point in points}):
        return per_rank
    return lambda point: point.place.bytes


def derived(point: Point, series: Series) -> dict[str, float | None]:
    """The paper's block size B, targets per rank O and aggregators per node A."""
    place, unit = point.place, series.options.get("stripe_size", "")
    block = place.bytes / point.ranks if place.bytes and point.ranks else None
    touched = ceil(block / int(unit)) if block and unit.isdecimal() and int(unit) else None
    has_aggregators = series.is_collective and place.nodes and place.stripe_count
    return {
        "bytes_per_rank": block,
        # The paper's quotient goes on growing once a rank has reached all of the file's targets.
        "targets_per_rank": min(touched, place.stripe_count)
        if touched and place.stripe_count
        else None,
        "aggregators_per_node": place.stripe_count / place.nodes if has_aggregators else None,
    }


def check_rules(series: Series) -> list[Finding]:
    """Only the rules that the series can speak to."""
    points = usable_points(series) or list(series.points)
    volume = volume_key(points)
    curves = grouped(points, lambda p: (p.place.nodes, p.place.ranks_per_node, volume(p)))
    curves = [curve for curve in curves if len(curve) > 2 and curve[0].place.stripe_count]
    families = grouped(curves, lambda c: (c[0].place.ranks_per_node, volume(c[0])))
    by_nodes = grouped(points, lambda p: (p.place.stripe_count, p.place.ranks_per_node, volume(p)))
    by_density = grouped(points, lambda p: (p.place.stripe_count, p.ranks, p.place.bytes))
    few_aggregators = [
        (after, before)
        for curve in curves
        for before, after in pairwise(curve)
        if series.is_collective and after.place.stripe_count < _FEW_AGGREGATORS * after.place.nodes
    ]

    def ends(groups: list[list[Point]]) -> list[tuple[Point, Point]]:
        return [(g[-1], g[0]) for g in groups if g[-1].place.nodes > g[0].place.nodes > 0]

    findings = [
        _peaks(curves),
        _peak_rises([g for g in families if len(g) > 1]),
        _faster("More nodes are faster at a fixed stripe count", ends(by_nodes)),
        _faster("The same ranks are faster on more nodes", ends(by_density)),
        _faster("More stripes are faster below four aggregators a node", few_aggregators),
    ]
    return [finding for finding in findings if finding is not None]


def _side(first: Point, second: Point) -> int:
    """1 if the first is surely faster, -1 if surely slower."""
    ratio = ratio_of_means(first.speeds, second.speeds)
    return 0 if ratio is None else (ratio.low > 1) - (ratio.high < 1)


def _status(sides: Sequence[int]) -> Status:
    if 1 in sides:
        return "mixed" if -1 in sides else "holds"
    return "fails" if -1 in sides else "undecided"


def _faster(rule: str, pairs: Sequence[tuple[Point, Point]]) -> Finding | None:
    if not pairs:
        return None
    sides = [_side(*pair) for pair in pairs]
    evidence = f"faster in {sides.count(1)} of {len(sides)} comparisons"
    against = {
        pair[0].place.stripe_count for pair, side in zip(pairs, sides, strict=True) if side < 0
    }
    if against:
        evidence += f", slower in {sides.count(-1)}"
    if against - {0}:
        evidence += f" (stripe count {', '.join(map(str, sorted(against)))})"
    # One comparison in twenty comes out surely faster, and one surely slower, by chance alone.
    by_chance = len(sides) // 10
    clear = [side for side in sides if sides.count(side) > by_chance]
    return Finding(_status(clear), rule, evidence)


def _peaks(curves: Sequence[Sequence[Point]]) -> Finding | None:
    if not curves:
        return None
    sides = []
    for curve in curves:
        inner = max(curve[1:-1], key=lambda point: point.mean)
        sides.append(min(_side(inner, curve[0]), _side(inner, curve[-1])))
    evidence = f"a clear peak in {sides.count(1)} of {len(sides)} curves"
    if -1 in sides:
        evidence += f"; {sides.count(-1)} best at an end of the range"
    return Finding(_status(sides), "Bandwidth peaks, then falls, as stripes are added", evidence)


def _resampled_peaks(curve: Sequence[Point], random: np.random.Generator) -> np.ndarray:
    means = []
    for point in curve:
        count = len(point.speeds)
        # A single measure is given a spread that is common on shared storage.
        error = np.std(point.speeds, ddof=1) / count**0.5 if count > 1 else 0.2 * point.mean
        means.append(point.mean + error * random.standard_t(max(count - 1, 2), _RESAMPLES))
    return np.asarray(np.log2([p.place.stripe_count for p in curve])[np.argmax(means, axis=0)])


def _best(curve: Sequence[Point]) -> Point:
    return max(curve, key=lambda point: point.mean)


def _shift_status(shifts: np.ndarray) -> Status:
    if (shifts > 1e-9).mean() >= _SURE:
        return "holds"
    return "fails" if (shifts <= 1e-9).mean() >= _SURE else "undecided"


def _peak_rises(families: Sequence[Sequence[Sequence[Point]]]) -> Finding | None:
    if not families:
        return None
    random, shifts = np.random.default_rng(0), np.zeros(_RESAMPLES)
    for family in families:
        nodes = np.log2([max(curve[0].place.nodes, 1) for curve in family])
        shifts += (nodes - nodes.mean()) @ [_resampled_peaks(curve, random) for curve in family]
    bests = [_best(curve).place for curve in max(families, key=len)]
    evidence = ", ".join(f"{place.stripe_count} at {place.nodes}" for place in bests) + " nodes"
    return Finding(_shift_status(shifts), "The best stripe count rises with the nodes", evidence)


def _common(first: Series, second: Series) -> list[tuple[Point, Point]]:
    def by_place(series: Series) -> dict[tuple[int, int, int], Point]:
        # Of several volumes the largest comes last, and stays.
        return {
            (p.place.nodes, p.place.ranks_per_node, p.place.stripe_count): p for p in series.points
        }

    left, right = by_place(first), by_place(second)
    return [(left[place], right[place]) for place in left if place in right]


def check_collective_rule(series: Sequence[Series]) -> Finding | None:
    """Over the pairs of series that differ only in being collective."""
    random, shifts = np.random.default_rng(0), []
    for one, other in permutations(series, 2):
        alike = dict(one.options, collective="") == dict(other.options, collective="")
        if alike and one.operation == other.operation and one.is_collective > other.is_collective:
            pairs = [pair for pair in _common(one, other) if pair[0].place.stripe_count]
            for key in {(p.place.nodes, p.ranks) for p, _ in pairs}:
                curve = [pair for pair in pairs if (pair[0].place.nodes, pair[0].ranks) == key]
                if len(curve) > 2:
                    sides = zip(*curve, strict=True)
                    left, right = (_resampled_peaks(side, random) for side in sides)
                    shifts.append(left - right)
    if not shifts:
        return None
    return Finding(
        _shift_status(np.mean(shifts, axis=0)),
        "Collective I/O peaks at more stripes than independent",
        f"{2 ** np.mean(shifts):.2g} times as many, over {len(shifts)} curves",
    )


def transfers(series: Sequence[Series]) -> list[Transfer]:
    """Each application against IOR, preferably with the same kind of I/O."""
    probes = [one for one in series if one.options.get("workload", "ior") == "ior"]
    found = []
    for other in series:
        usable = [p for p in probes if other not in probes and len(_common(p, other)) > 2]
        if usable:
            probe = max(
                usable,
                key=lambda p: (
                    p.operation == other.operation,
                    p.is_collective == other.is_collective,
                ),
            )
            foretold, measured = np.array([(a.mean, b.mean) for a, b in _common(probe, other)]).T
            varies = np.ptp(foretold) > 0 and np.ptp(measured) > 0
            correlation = float(scipy.stats.spearmanr(foretold, measured)[0]) if varies else None
            share = float(measured[foretold.argmax()] / measured.max())
            found.append(Transfer(probe.name, other.name, len(measured), correlation, share))
    return found
