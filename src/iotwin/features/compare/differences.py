"""The error of each quantity at each layer, and whether it is within tolerance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from iotwin.features.compare.profile import COUNTS, Bounds, LayerProfile, Profile, RankBytes, View
from iotwin.features.compare.storage import VOLUMES, Storage, judge_storage
from iotwin.workload.backends import APIS, apis_with
from iotwin.workload.lacks import Lack

# A record merged over ranks keeps only moments of their bytes, and a twin deals out whole calls,
# so the figures drawn from those moments are allowed at least this error.
MERGED_TOLERANCE = 0.1

# `consistent`: one side gives only bounds, and they do not contradict the other side.
Status = Literal["equal", "within", "consistent", "differs", "unknown"]
Outcome = Literal["match", "differs", "undecided"]
Amount = int | float | Bounds | list[int] | dict[int, int] | None


@dataclass(frozen=True)
class Difference:
    """`error` is relative to A; for a distribution it is the share that would have to move.
    It is None if a side is unknown, and infinite if A has none of what B has."""

    layer: str
    quantity: str
    a: Amount
    b: Amount
    error: float | None
    status: Status


@dataclass(frozen=True)
class Comparison:
    a: Profile
    b: Profile
    tolerance: float
    differences: Sequence[Difference]
    notes: Sequence[str]

    def having(self, *statuses: Status) -> list[Difference]:
        return [one for one in self.differences if one.status in statuses]

    @property
    def has_partial_hdf5(self) -> bool:
        return self.a.has_partial_hdf5 or self.b.has_partial_hdf5

    @property
    def lacks(self) -> list[Lack]:
        return list(dict.fromkeys([*self.b.lacks, *self.a.lacks]))

    @cached_property
    def storage(self) -> Storage:
        rows = [one for one in self.differences if one.quantity in VOLUMES]
        volumes = [
            (one.layer, one.quantity, one.a, one.b)
            for one in rows
            if isinstance(one.a, int) and isinstance(one.b, int)
        ]
        # The same bytes through another interface may well look the same to storage.
        is_alike = len(volumes) == len(rows) and all(bool(a) == bool(b) for *_, a, b in volumes)
        return judge_storage(self.a.lowest, self.b.lowest, volumes * is_alike, self.tolerance)

    @property
    def outcome(self) -> Outcome:
        if self.having("differs"):
            return "differs"
        layers = {one.layer for one in self.differences} - {"job"}
        unknown = {one.layer for one in self.having("unknown") if one.quantity == "bytes_written"}
        # Bytes below arrays are the library's doing, so nothing else can vouch for that layer.
        has_arrays = not unknown.isdisjoint(apis_with("arrays"))
        return "undecided" if has_arrays or (layers and layers == unknown) else "match"


def compare_profiles(a: Profile, b: Profile, tolerance: float = 0) -> Comparison:
    def compared(first: View, second: View) -> Comparison:
        ranks = first.ranks or a.ranks, second.ranks or b.ranks
        differences = [_count("job", "ranks", *ranks, tolerance)]
        for layer in APIS:
            sides = first.layers.get(layer), second.layers.get(layer)
            # A twin at the level of bytes makes no HDF5 calls, and is not asked to.
            beneath = layer == "hdf5" and not (a.drives_hdf5 or b.drives_hdf5)
            used = [side is not None and side.is_used for side in sides]
            if all(used) if beneath else any(used):
                found = list(_layer(layer, *sides, tolerance))
                differences += _allowing_for_partial(found, a, b) if layer == "hdf5" else found
        notes = [f"{p.name}: {v.note}" for p, v in ((a, first), (b, second)) if v.note]
        return Comparison(a, b, tolerance, differences, notes)

    candidates = (compared(*views) for views in product(a.views, b.views))
    return min(candidates, key=lambda candidate: len(candidate.having("differs")))


def _allowing_for_partial(found: list[Difference], a: Profile, b: Profile) -> list[Difference]:
    """An HDF5 twin is fitted to whole files, so it rightly does more than a partial log shows.
    A twin of bytes does only what was recorded, and gets no such allowance."""
    excess = [one.error or 0 for one in found if one.quantity in VOLUMES]
    if (a.has_partial_hdf5 and min(excess) >= 0) or (b.has_partial_hdf5 and max(excess) <= 0):
        return [
            replace(one, error=None, status="unknown") if one.status == "differs" else one
            for one in found
        ]
    return found


def _layer(
    layer: str, a: LayerProfile | None, b: LayerProfile | None, tolerance: float
) -> Iterator[Difference]:
    unseen = LayerProfile(dict.fromkeys(COUNTS[layer]), None, None, None, None)
    a, b = a or unseen, b or unseen
    for name in COUNTS[layer]:
        yield _count(layer, name, a.counts[name], b.counts[name], tolerance)
    if layer != "stdio":
        yield _histogram(layer, "read_histogram", a.read_histogram, b.read_histogram, tolerance)
        yield _histogram(layer, "write_histogram", a.write_histogram, b.write_histogram, tolerance)
    yield _sharing(layer, a.ranks_per_file, b.ranks_per_file, tolerance)
    yield from _rank_bytes(layer, a.rank_bytes, b.rank_bytes, tolerance)


def _judged(
    layer: str, quantity: str, a: Amount, b: Amount, error: float | None, tolerance: float
) -> Difference:
    status: Status = "unknown"
    if error is not None:
        status = "equal" if error == 0 else "within" if abs(error) <= tolerance else "differs"
    return Difference(layer, quantity, a, b, error, status)


def _relative(change: float, base: float) -> float:
    return change / base if base else float("inf") if change else 0.0


def _count(
    layer: str, name: str, a: int | Bounds | None, b: int | Bounds | None, tolerance: float
) -> Difference:
    if a is None or b is None:
        return _judged(layer, name, a, b, None, tolerance)
    if isinstance(a, int) and isinstance(b, int):
        return _judged(layer, name, a, b, _relative(b - a, a), tolerance)
    first, second = (side if isinstance(side, Bounds) else Bounds(side, side) for side in (a, b))
    return _bounded(layer, name, first, second, tolerance)


def _moved_share(a: Sequence[float], b: Sequence[float]) -> float:
    """The least that must be moved, added or removed to turn A into B, as a share of A."""
    gained = sum(max(second - first, 0) for first, second in zip(a, b, strict=True))
    return _relative(max(gained, gained + sum(a) - sum(b)), sum(a))


def _histogram(
    layer: str, name: str, a: Sequence[int] | None, b: Sequence[int] | None, tolerance: float
) -> Difference:
    error = None if a is None or b is None else _moved_share(a, b)
    first, second = (None if side is None else list(side) for side in (a, b))
    return _judged(layer, name, first, second, error, tolerance)


def _sharing(
    layer: str, a: NDArray[np.int64] | None, b: NDArray[np.int64] | None, tolerance: float
) -> Difference:
    def files_by_ranks(ranks_per_file: NDArray[np.int64] | None) -> dict[int, int] | None:
        if ranks_per_file is None:
            return None
        ranks, files = np.unique(ranks_per_file[ranks_per_file > 0], return_counts=True)
        return dict(zip(ranks.tolist(), files.tolist(), strict=True))

    first, second, error = files_by_ranks(a), files_by_ranks(b), None
    if first is not None and second is not None:
        keys = list(first | second)
        error = _moved_share([first.get(k, 0) for k in keys], [second.get(k, 0) for k in keys])
    return _judged(layer, "ranks_per_file", first, second, error, tolerance)


def _rank_bytes(
    layer: str, a: RankBytes | None, b: RankBytes | None, tolerance: float
) -> Iterator[Difference]:
    if a is None or b is None:
        first, second = (side.busiest if side else None for side in (a, b))
        yield _judged(layer, "bytes_per_rank", first, second, None, tolerance)
    elif a.exact is not None and b.exact is not None:
        # Ranks are paired by their load, since renumbering them changes nothing for storage.
        size = max(len(a.exact), len(b.exact))
        loads = [np.sort(np.pad(side, (0, size - len(side)))) for side in (a.exact, b.exact)]
        error = _moved_share(loads[0].tolist(), loads[1].tolist())
        ranges = [
            Bounds(float(s.min()), float(s.max())) if len(s) else 0 for s in (a.exact, b.exact)
        ]
        yield _judged(layer, "bytes_per_rank", ranges[0], ranges[1], error, tolerance)
    else:
        allowed = max(tolerance, MERGED_TOLERANCE)
        yield _bounded(layer, "active_ranks", a.active_ranks, b.active_ranks, allowed)
        yield _bounded(layer, "busiest_rank_bytes", a.busiest, b.busiest, allowed)


def _bounded(layer: str, name: str, a: Bounds, b: Bounds, allowed: float) -> Difference:
    """The error is the least that the bounds allow."""
    error = 0.0
    if b.low > a.high:
        error = _relative(b.low - a.high, a.high)
    elif b.high < a.low:
        error = _relative(b.high - a.low, a.low)
    return Difference(
        layer, name, a, b, error, "consistent" if abs(error) <= allowed else "differs"
    )
