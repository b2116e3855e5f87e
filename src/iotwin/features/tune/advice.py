"""The best setting within limits, from measurements or else from the paper's rules."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from iotwin.features.tune.measurements import Place, Point, Series
from iotwin.features.tune.model import Trend, estimate_of, usual_peak
from iotwin.running.results.ratios import Estimate
from iotwin.support.errors import InputError
from iotwin.support.grouping import grouped
from iotwin.support.units import counted

NEARLY_AS_GOOD = 0.9
MAX_POINTS = 1500
# Options that a user can choose, so that series which differ only in these compete.
TUNABLE = frozenset(
    ("api", "collective", "file_per_process", "hints", "layout", "sharing", "stripe_size")
)
_CORI_TARGETS = 248
# By nodes, the best stripe counts for independent I/O in section 3.1.3 of Sung et al. (2019).
_BEST_ON_CORI = {8: 16, 16: 32, 32: 32, 64: 64, 128: 64, 256: 64, 512: 128}
_NODES_ASSUMED = (
    "The measurements do not state their nodes, so this holds only if they ran on {:,}, like the "
    "job. If their names say, add {{nodes}} to --from-name."
)


@dataclass(frozen=True)
class Limits:
    """With `or_fewer`, `nodes` is the most. `bytes` is the job's whole output."""

    nodes: int
    or_fewer: bool = False
    ranks_per_node: int | None = None
    max_stripes: int | None = None
    bytes: int | None = None
    default_stripes: int = 1
    collective: bool = False


@dataclass(frozen=True)
class Choice:
    place: Place
    bytes_per_second: Estimate | None = None
    # What lies outside the measured range.
    extrapolated: Sequence[str] = ()


@dataclass(frozen=True)
class Advice:
    """Without a `series`, it rests on the paper's rules alone."""

    best: Choice
    cheapest: Choice
    series: Series | None = None
    default: Choice | None = None
    gain: Estimate | None = None
    within_noise: Sequence[Place] = ()
    # Every stripe count at the best's other coordinates.
    curve: Sequence[Choice] = ()
    left_out: Sequence[Series] = ()
    cautions: Sequence[str] = field(default_factory=list)


def usable_points(series: Series) -> list[Point]:
    """Those with a stripe count, without volumes so small that most of their runs hit a cache."""
    groups = grouped((p for p in series.points if p.place.stripe_count), lambda p: p.place.bytes)
    clean = [points for points in groups if 2 * sum(p.cached for p in points) <= len(points)]
    return [point for points in clean or groups for point in points]


def fit_series(series: Series) -> Trend | None:
    """None without two stripe counts to compare."""
    speeds: dict[Place, list[float]] = defaultdict(list)
    for point in usable_points(series):
        speeds[point.place] += point.speeds
    if len({place.stripe_count for place in speeds}) < 2:
        return None
    if len(speeds) > MAX_POINTS:
        raise InputError(
            f"{series.name} has more than the {MAX_POINTS:,} settings that a trend takes"
        )
    return Trend(speeds, collective=series.is_collective)


def advise(series: Sequence[Series], limits: Limits) -> Advice:
    """Follows the series with the most settings, or a faster one that a user could switch to."""
    placed = [_with_nodes(one, limits) for one in series]
    fitted = [(one, trend) for one in placed if (trend := fit_series(one))]
    if not fitted:
        return _from_rules(limits, series)
    widest = max((one for one, _ in fitted), key=lambda one: len(one.points))

    def fixed(one: Series) -> tuple[str, dict[str, str]]:
        return one.operation, {k: v for k, v in one.options.items() if k not in TUNABLE}

    rivals = [
        _from_trend(one, trend, limits) for one, trend in fitted if fixed(one) == fixed(widest)
    ]
    best = max(rivals, key=lambda advice: _median(advice.best))
    if all(one is not best.series for one in series):
        best = replace(best, cautions=[_NODES_ASSUMED.format(limits.nodes), *best.cautions])
    return replace(best, left_out=[one for one in placed if one is not best.series])


def _with_nodes(series: Series, limits: Limits) -> Series:
    """Runs that do not state their nodes cannot be scaled to others, so they stand for the job."""
    if any(point.place.nodes for point in series.points):
        return series
    density = limits.ranks_per_node or 0
    points = [
        replace(point, place=replace(point.place, nodes=limits.nodes, ranks_per_node=density))
        for point in series.points
    ]
    return replace(series, points=points)


def _median(choice: Choice) -> float:
    return choice.bytes_per_second.estimate if choice.bytes_per_second else 0


def _paper_count(nodes: int, *, collective: bool) -> tuple[int, str]:
    """A stripe count, and a sentence that says whose it is."""
    nearest = min(_BEST_ON_CORI, key=lambda measured: abs(np.log(measured / nodes)))
    count = _BEST_ON_CORI[nearest]
    if collective:
        # The paper's text gives a count only for 8 nodes, and for more than 128.
        count = 64 if nearest == 8 else _CORI_TARGETS if nearest > 128 else 0
    if count and min(_BEST_ON_CORI) <= nodes <= max(_BEST_ON_CORI):
        return count, f"Sung et al. (2019) found {count} stripes best for {nearest} nodes on Cori."
    count = min(round(usual_peak(nodes, collective=collective)), _CORI_TARGETS)
    return count, (
        f"Sung et al. (2019) give no count for {'collective I/O on ' * collective}"
        f"{counted(nodes, 'node')}, so {count} comes from iotwin's own curve through their "
        "results on Cori."
    )


def _from_rules(limits: Limits, series: Sequence[Series]) -> Advice:
    peak, origin = _paper_count(limits.nodes, collective=limits.collective)
    stripes = min(peak, limits.max_stripes or peak)
    choice = Choice(Place(limits.nodes, limits.ranks_per_node or 0, stripes), None, ["machine"])
    unusable = (
        "The measurements do not compare stripe counts; if their names hold them, give --from-name."
    )
    return Advice(choice, choice, cautions=[unusable, origin] if series else [origin])


def _from_trend(series: Series, trend: Trend, limits: Limits) -> Advice:
    points = usable_points(series)
    measured = [point.place for point in points]
    if limits.bytes and not any(place.bytes for place in measured):
        raise InputError("does not apply to runs that end at a deadline", place="--size")
    counts = sorted({place.stripe_count for place in measured})
    most = limits.max_stripes or counts[-1]
    counts = [count for count in counts if count <= most] or [most]
    fewer = {p.nodes for p in measured if limits.or_fewer and 0 < p.nodes < limits.nodes}
    densities = (
        [limits.ranks_per_node] if limits.ranks_per_node else {p.ranks_per_node for p in measured}
    )

    def place(nodes: int, density: int, stripes: int) -> Place:
        return Place(nodes, density, stripes, limits.bytes or trend.largest_volume(nodes, density))

    grid = list(product(sorted({limits.nodes, *fewer}), sorted(densities), counts))
    if len(grid) > MAX_POINTS:
        raise InputError("there are too many settings to weigh", remedy="Give --ranks-per-node.")
    defaults = [(nodes, density, limits.default_stripes) for nodes, density, _ in grid]
    keys = list(dict.fromkeys(grid + defaults))
    places = [place(*key) for key in keys]
    draws = trend.draws(places)
    shares = draws[:, : len(grid)] / draws[:, : len(grid)].max(axis=1, keepdims=True)
    best = int(shares.mean(axis=0).argmax())
    relative = draws / draws[:, [best]]
    default = keys.index(defaults[best])

    def choice(index: int) -> Choice:
        return Choice(places[index], estimate_of(draws[:, index]), trend.beyond(places[index]))

    nearly = [i for i in range(len(grid)) if np.median(relative[:, i]) >= NEARLY_AS_GOOD]
    cautions = []
    if skipped := len(series.points) - len(points):
        cautions.append(
            f"The advice leaves out {counted(skipped, 'setting')} with suspected cache hits or "
            "without a stripe count."
        )
    if any(point.cached for point in points):
        cautions.append(
            "Some of these measurements may have hit a cache, and overstate the storage."
        )
    if places[best].stripe_count == max(p.stripe_count for p in measured) != limits.max_stripes:
        cautions.append("This is the highest stripe count measured; more may be faster still.")
    return Advice(
        choice(best),
        choice(min(nearly, key=lambda i: (keys[i][0], keys[i][2], keys[i][1]))),
        series,
        choice(default),
        estimate_of(1 / relative[:, default]),
        [places[i] for i in range(len(grid)) if i != best and estimate_of(relative[:, i]).high > 1],
        [choice(i) for i in range(len(grid)) if keys[i][:2] == keys[best][:2]],
        cautions=cautions,
    )
