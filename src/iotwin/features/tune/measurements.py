"""Measurements of bandwidth, sorted into series that may be compared and fitted."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, median

import numpy as np
from scipy import special

from iotwin.features.tune.ior_results.reading import Iteration
from iotwin.running.results.bandwidth import rate
from iotwin.support.errors import InputError, did_you_mean

CONFIDENCE = 0.9
# An unsynced write or a read that ends sooner than this may have met only the nodes' memory.
CACHED_SECONDS = 2


@dataclass(frozen=True, order=True)
class Place:
    """The coordinates of a trend. 0 is unknown. `extras` are choices without an order."""

    nodes: int = 0
    ranks_per_node: int = 0
    stripe_count: int = 0
    bytes: int = 0
    extras: tuple[str, ...] = ()


@dataclass(frozen=True)
class Measurement:
    source: str
    operation: str
    options: Mapping[str, str]
    nodes: int
    ranks: int
    stripe_count: int
    bytes: float
    seconds: float
    slowest_rank_seconds: float | None = None
    mean_rank_seconds: float | None = None
    cached: bool = False
    data_errors: int = 0

    @property
    def bytes_per_second(self) -> float:
        return rate(self.bytes, self.seconds) or 0


@dataclass(frozen=True)
class Point:
    """The repeats of one setting."""

    place: Place
    repeats: Sequence[Measurement]

    @cached_property
    def speeds(self) -> list[float]:
        return [repeat.bytes_per_second for repeat in self.repeats]

    @cached_property
    def mean(self) -> float:
        return fmean(self.speeds)

    @property
    def ranks(self) -> int:
        return self.repeats[0].ranks

    @property
    def cached(self) -> bool:
        return any(repeat.cached for repeat in self.repeats)

    @property
    def has_data_errors(self) -> bool:
        return any(repeat.data_errors for repeat in self.repeats)

    def interval(self) -> tuple[float, float] | None:
        """Student's, of the mean."""
        count = len(self.speeds)
        if count < 2:
            return None
        reach = special.stdtrit(count - 1, (1 + CONFIDENCE) / 2) * np.std(self.speeds, ddof=1)
        return max(self.mean - reach / count**0.5, 0), self.mean + reach / count**0.5

    def rank_bandwidths(self) -> tuple[float | None, float | None]:
        """Mean bandwidth by the slowest rank's time, and by the mean of the ranks' times."""
        slowest = [rate(one.bytes, one.slowest_rank_seconds or 0) for one in self.repeats]
        typical = [rate(one.bytes, one.mean_rank_seconds or 0) for one in self.repeats]
        return _mean_if_all_known(slowest), _mean_if_all_known(typical)


@dataclass(frozen=True)
class Series:
    """One operation under one set of options. `label` names those that set it apart."""

    operation: str
    options: Mapping[str, str]
    label: str
    points: Sequence[Point] = field(repr=False)

    @property
    def name(self) -> str:
        return f"{self.operation}, {self.label}" if self.label else self.operation

    @property
    def is_collective(self) -> bool:
        return self.options.get("collective", "").lower() in ("true", "1", "yes")

    def stripe_counts(self) -> list[int]:
        return sorted({point.place.stripe_count for point in self.points} - {0})


def _mean_if_all_known(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if len(known) == len(values) else None


def from_ior(iterations: Sequence[Iteration]) -> list[Measurement]:
    writes: dict[tuple[str, int], list[float]] = defaultdict(list)
    first_reads: dict[tuple[str, int], Iteration] = {}
    for one in iterations:
        if one.operation == "write":
            writes[one.source, one.test].append(one.seconds)
        else:
            first_reads.setdefault((one.source, one.test), one)

    def is_cached(one: Iteration) -> bool:
        given = {name for name, value in one.options.items() if value == "true"}
        written = writes.get((one.source, one.test))
        if "direct" in given or "api" not in one.options:
            return False
        if not written:
            # Each later iteration reads what the first has just brought to the same node.
            return one.seconds < CACHED_SECONDS or one is not first_reads[one.source, one.test]
        if one.operation == "read":
            return "reorder" not in given or one.counts.get("nodes") == 1
        return not given & {"fsync", "fsync_per_write"} and median(written) < CACHED_SECONDS

    def options(one: Iteration) -> dict[str, str]:
        # Without nodes, a trend has no coordinate that tells one number of ranks from another.
        lacks_nodes = "stripe_count" in one.counts and "nodes" not in one.counts
        names = ("stripe_size", "ranks") if lacks_nodes else ("stripe_size",)
        return one.options | {name: str(one.counts[name]) for name in names if name in one.counts}

    return [
        Measurement(
            one.source,
            one.operation,
            options(one),
            one.counts.get("nodes", 0),
            one.counts.get("ranks", 0),
            one.counts.get("stripe_count", 0),
            one.bytes,
            one.seconds,
            max(one.rank_seconds, default=None),
            fmean(one.rank_seconds) if one.rank_seconds else None,
            is_cached(one),
            one.data_errors,
        )
        for one in iterations
    ]


def sort_into_series(measurements: Iterable[Measurement]) -> list[Series]:
    """In order of first appearance. Only repeats with equal options and volume share a point."""
    found: dict[
        tuple[str, tuple[tuple[str, str], ...]], dict[tuple[Place, int], list[Measurement]]
    ] = {}
    for one in measurements:
        density = -(-one.ranks // one.nodes) if one.nodes else 0
        # What a run with a deadline moves is its outcome, not its setting.
        volume = round(one.bytes) if one.options.get("deadline", "0") == "0" else 0
        points = found.setdefault((one.operation, tuple(sorted(one.options.items()))), {})
        place = Place(one.nodes, density, one.stripe_count, volume)
        points.setdefault((place, one.ranks), []).append(one)
    option_sets = [dict(options) for _, options in found]
    differing = [
        name
        for name in sorted({name for options in option_sets for name in options})
        if len({options.get(name) for options in option_sets}) > 1
    ]

    def label(options: dict[str, str]) -> str:
        shown = {name: options[name] for name in differing if options.get(name, "false") != "false"}
        words = (name if value == "true" else f"{name}={value}" for name, value in shown.items())
        return " ".join(words) or " ".join(f"{name}=false" for name in differing if name in options)

    return [
        Series(
            operation,
            dict(options),
            label(dict(options)),
            [Point(key[0], points[key]) for key in sorted(points)],
        )
        for (operation, options), points in found.items()
    ]


def select_series(series: Sequence[Series], where: Mapping[str, str]) -> list[Series]:
    """Those whose options, or `operation`, have the given values. Without one, writes are meant."""
    kept = list(series)
    for name, wanted in where.items():
        described = [{"operation": one.operation, **one.options} for one in kept]
        values = {options[name] for options in described if name in options}
        if not values:
            names = {key for options in described for key in options}
            raise InputError(
                f"no measurement has '{name}'", place="--where", remedy=did_you_mean(name, names)
            )
        kept = [
            one
            for one, has in zip(kept, described, strict=True)
            if has.get(name, "").lower() == wanted.lower()
        ]
        if not kept:
            raise InputError(
                f"no measurement has {name}={wanted}",
                place="--where",
                remedy=did_you_mean(wanted, values),
            )
    if "operation" not in where:
        kept = [one for one in kept if one.operation == "write"] or kept
    return kept
