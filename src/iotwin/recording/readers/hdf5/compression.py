"""Finds the compressibility with which the engine's data takes the space that a dataset's did."""

import zlib
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from iotwin.recording.readers.hdf5.model import Storage
from iotwin.workload.steps import Filters

_DEFLATE, _SHUFFLE, _FLETCHER32 = 1, 2, 3
# zlib's fastest level, like most other filters in speed, and its first that shrinks 1000 times.
_FAST_LEVEL, _THOROUGH_LEVEL = 1, 4
_SAMPLE_BYTES = 2**18
_BLOCK_WORDS = 512
_NOISES = (0, 0.0005, 0.002, 0.006, 0.02, 0.06, 0.2, 0.5, 1)
# Datasets whose ratios follow each other this closely get their mean, so that they fold.
_NEIGHBOURS = 1.1


class Packing(NamedTuple):
    filters: Filters
    element_size: int
    chunk_bytes: int


class Measure(NamedTuple):
    """Chunks of `whole` bytes, of which `data` were written, took `stored` bytes."""

    stored: float
    data: float
    whole: float


def has_stand_in(storage: Storage) -> bool:
    return not {_DEFLATE, _SHUFFLE, _FLETCHER32}.issuperset(storage.filters)


def filters_of(storage: Storage, measure: Measure | None) -> Filters | None:
    level = storage.deflate_level if _DEFLATE in storage.filters else None
    if has_stand_in(storage) and not level:
        level = _THOROUGH_LEVEL if measure and measure.whole > 100 * measure.stored else _FAST_LEVEL
    shuffle, fletcher32 = (number in storage.filters for number in (_SHUFFLE, _FLETCHER32))
    filters = Filters(shuffle=shuffle, deflate=level, fletcher32=fletcher32)
    return filters if storage.filters else None


def compressibilities(packing: Packing, measures: list[Measure]) -> Iterator[tuple[int, float]]:
    """For each of some datasets that are packed alike: its position, and its compressibility."""
    shares = _stored_shares(packing._replace(chunk_bytes=_rounded(packing)))
    stored, data, whole = np.array(measures).T
    # What nobody wrote of a chunk compresses like zeros.
    own = np.maximum(stored - (whole - data) * shares[0], data * shares[0]) / data
    order = np.argsort(own)
    gaps = np.flatnonzero(own[order][1:] > _NEIGHBOURS * own[order][:-1])
    for alike in np.split(order, gaps + 1):
        noise = np.interp(np.average(own[alike], weights=data[alike]), shares, _NOISES)
        yield from ((at, round(1 - float(f"{noise:.3g}"), 6)) for at in alike.tolist())


def _rounded(packing: Packing) -> int:
    """The chunk's bytes, to a few digits, so that few packings need trying."""
    elements = min(packing.chunk_bytes, _SAMPLE_BYTES) // packing.element_size
    dropped = max(elements.bit_length() - 3, 0)
    return (elements >> dropped << dropped) * packing.element_size


@cache
def _stored_shares(packing: Packing) -> list[float]:
    """For each of _NOISES, by compressing data like that of the engine's payload.cpp."""
    filters, element_size, chunk_bytes = packing
    random = np.random.default_rng(1)
    blocks = _SAMPLE_BYTES // 8 // _BLOCK_WORDS
    words = random.integers(2**64, size=(blocks, _BLOCK_WORDS), dtype=np.uint64)
    turned = (
        np.arange(_BLOCK_WORDS) + random.integers(_BLOCK_WORDS, size=(blocks, 1))
    ) % _BLOCK_WORDS
    shares = []
    for noise in _NOISES:
        lengths = np.diff(np.floor(np.arange(blocks + 1) * noise * _BLOCK_WORDS))
        data = (words * (turned < lengths[:, None])).view(np.uint8).ravel()
        count = min(_SAMPLE_BYTES // chunk_bytes, 1024)
        chunks = data[: count * chunk_bytes].reshape(count, -1, element_size)
        packed = (
            zlib.compress((chunk.T if filters.shuffle else chunk).tobytes(), filters.deflate or 0)
            for chunk in chunks
        )
        shares.append(sum(len(one) + 4 * filters.fletcher32 for one in packed) / chunks.size)
    return shares
