"""Figures by group, where groups are numbered from 0."""

import numpy as np
import polars as pl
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


def medians(index: Indices, value: Floats) -> Floats:
    found = pl.DataFrame({"index": index, "value": value}).group_by("index").median()
    middle = np.zeros(index.max(initial=-1) + 1)
    middle[found["index"].to_numpy()] = found["value"].to_numpy()
    return middle


def least(index: Indices, value: Floats, count: int = 0) -> Floats:
    """Infinite for an index that does not occur."""
    found = np.full(max(count, index.max(initial=-1) + 1), np.inf)
    np.minimum.at(found, index, value.astype(float))
    return found


def places(instance: Indices, member: Indices) -> Indices:
    """A number for each component in each instance. Where it is unknown, a measure is alone."""
    known = member >= 0
    key = np.where(known, instance * (member.max() + 1) + member, -1 - np.arange(len(member)))
    return pl.Series(key).rank("dense").to_numpy().astype(np.int64) - 1
