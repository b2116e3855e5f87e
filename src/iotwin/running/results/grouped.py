"""Figures by group, where groups are numbered from 0."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]


def without_gaps(codes: Indices) -> tuple[Indices, Indices]:
    """The distinct codes, and each one's place among them. -1 stays what it is."""
    is_used = np.bincount(codes + 1)[1:] > 0
    return np.flatnonzero(is_used), np.r_[is_used.cumsum() - 1, -1][codes]


def means(index: Indices, value: Floats) -> Floats:
    return np.asarray(np.bincount(index, value) / np.bincount(index).clip(min=1))


def sorted_within(index: Indices, value: Floats) -> Floats:
    """In order of group and then of value. One sort of sums is far quicker than one by two keys,
    and rounds logarithms only in their eighth place."""
    apart = 2 * np.abs(value).max(initial=0) + 1
    return np.asarray(np.sort(index * apart + value) - np.sort(index) * apart)


def medians(index: Indices, value: Floats) -> Floats:
    """Every group must occur."""
    ordered, sizes = sorted_within(index, value), np.bincount(index)
    first = sizes.cumsum() - sizes
    return np.asarray(ordered[first + (sizes - 1) // 2] + ordered[first + sizes // 2]) / 2


def least(index: Indices, value: Floats | Indices) -> Floats:
    """Infinite for an index that does not occur."""
    found = np.full(int(index.max(initial=-1)) + 1, np.inf)
    np.minimum.at(found, index, value.astype(float))
    return found


def places(instance: Indices, member: Indices) -> Indices:
    """A number for each component in each instance. Where it is unknown, a measure is alone."""
    known = member >= 0
    key = np.where(known, instance * (member.max() + 1) + member, -1 - np.arange(len(member)))
    return np.unique(key, return_inverse=True)[1]
