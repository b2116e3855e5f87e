"""Gives the pieces of files other lengths. What touched, overlapped or lay apart still does."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iotwin.plan.terms import Ints
from iotwin.transform.accesses import PAGE

# From lengths, and whether anything is read or written there, to new lengths.
Resize = Callable[[Ints, NDArray[np.bool_] | bool], Ints]


class Extents(NamedTuple):
    """Each is `rows` blocks of `width`, a `stride` apart, in the file or on the axis `key`.
    A lone block has the stride 0."""

    key: Ints
    start: Ints
    width: Ints
    stride: Ints
    rows: Ints

    @property
    def end(self) -> Ints:
        return self.start + (self.rows - 1) * self.stride + self.width


def warped(old: Extents, across: Resize, down: Resize) -> Extents:
    """Extents that overlap form a cluster, which is a matrix whose rows are its stride long.
    Its columns are resized `across`, and its rows `down`. With several strides it only moves."""
    keys, points, (first, last) = _points(old.key, old.start, old.end)
    is_cut = _covering(np.minimum(first + 1, last), last, len(points)) == 0
    cluster, origin, keys = (np.cumsum(is_cut) - 1)[first], points[is_cut], keys[is_cut]
    start = old.start - origin[cluster]
    length = _most(cluster, old.end - origin[cluster], len(origin))
    period = _most(cluster, old.stride, len(origin))[cluster]
    is_odd = (old.stride > 0) & ((old.stride != period) | (old.width > period))
    is_rigid = _most(cluster, is_odd * 1, len(origin))[cluster] > 0
    period = np.where(period > 0, period, length[cluster] + 1)

    top, left = np.divmod(start, period)
    bottom = (start + np.maximum(old.width, 1) - 1) // period
    right, is_long = start + old.width - bottom * period, bottom > top
    used = left * ~is_long, np.where(is_long, period, right)
    left, right, stride = _resized(cluster, across, used, left, right, period)
    top, bottom, below = _resized(
        cluster, down, (top, bottom + old.rows), top, bottom, top + old.rows
    )
    moved = top * stride + left, (bottom - top) * stride + right - left, stride * (old.stride > 0)
    new = Extents(old.key, *np.where(is_rigid, (start, *old[2:]), (*moved, below - top)))

    is_first = np.append(True, keys[1:] != keys[:-1])
    hole = np.where(is_first, origin, origin - np.roll(origin + length, 1))
    padding = hole % PAGE * (origin % PAGE == 0)
    length = _most(cluster, new.end, len(origin))
    step = padding + across(hole - padding, False) + np.roll(length, 1) * ~is_first
    return new._replace(start=new.start + _sums(step, is_first)[cluster])


def _resized(key: Ints, resize: Resize, used: tuple[Ints, Ints], *places: Ints) -> list[Ints]:
    """Where the places come to lie if every piece between two of them is resized."""
    keys, points, (first, last, _, *found) = _points(key, *used, 0 * key, *places)
    is_first = np.append(True, keys[1:] != keys[:-1])
    is_used = np.roll(_covering(first, last, len(points)), 1) > 0
    new = _sums(resize(np.diff(points, prepend=0) * ~is_first, is_used), is_first)
    return [new[rows] for rows in found]


def _points(key: Ints, *places: Ints) -> tuple[Ints, Ints, list[Ints]]:
    """The distinct pairs of key and place in order, and the position of each place among them."""
    values, value = np.unique(np.concatenate(places), return_inverse=True)
    keys, key = np.unique(key, return_inverse=True)
    pairs, found = np.unique(np.tile(key, len(places)) * len(values) + value, return_inverse=True)
    return keys[pairs // len(values)], values[pairs % len(values)], np.split(found, len(places))


def _covering(first: Ints, last: Ints, points: int) -> Ints:
    return np.cumsum(np.bincount(first, minlength=points) - np.bincount(last, minlength=points))


def _most(group: Ints, values: Ints, groups: int) -> Ints:
    most = np.zeros(groups, np.int64)
    np.maximum.at(most, group, values)
    return most


def _sums(steps: Ints, is_first: NDArray[np.bool_]) -> Ints:
    """Running sums that start again at each first."""
    sums: Ints = np.cumsum(steps)
    return sums - (sums - steps)[is_first][np.cumsum(is_first) - 1]
