"""The bytes that MPI's datatypes cover, and that a call through a view reaches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from iotwin.recording.readers.blocks import DamageError, Integers
from iotwin.recording.readers.own.images import Definition

MOST_PIECES = 2**23

# MPICH's numbers.
_NAMED, _DUP, _CONTIGUOUS, _VECTOR, _INDEXED, _INDEXED_BLOCK = 1, 2, 3, 4, 7, 10
_HVECTOR, _HINDEXED, _STRUCT = (5, 6), (8, 9), (11, 12)
_SUBARRAY, _DARRAY, _RESIZED, _HINDEXED_BLOCK = 13, 14, 18, 19
# By family, MPICH's and Open MPI's: the order of C, and a block and a cyclic distribution.
_CONSTANTS = {1: (56, 121, 122), 2: (0, 0, 1)}


class TooManyPiecesError(Exception):
    pass


class Pieces(NamedTuple):
    offsets: Integers
    lengths: Integers
    extent: int

    @property
    def is_dense(self) -> bool:
        return len(self.offsets) == 1 and self.lengths[0] == self.extent


def _merged(offsets: Integers, lengths: Integers, extent: int) -> Pieces:
    offsets, lengths = offsets[lengths > 0], lengths[lengths > 0]
    firsts = np.flatnonzero(offsets != np.append(offsets[:1] - 1, (offsets + lengths)[:-1]))
    return Pieces(offsets[firsts], np.add.reduceat(lengths, firsts), extent)


def _steps(count: int, step: int = 1) -> Integers:
    if count > MOST_PIECES:
        raise TooManyPiecesError
    return np.arange(count) * step


def _placed(part: Pieces, places: Integers, counts: Integers | int, extent: int) -> Pieces:
    """So many of the part in a row at each place, which is in bytes."""
    counts = np.broadcast_to(counts, places.shape)
    if part.is_dense:
        return _merged(places + part.offsets[0], counts * part.extent, extent)
    _steps(int(counts.sum()) * len(part.offsets))
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    starts = np.repeat(places, counts) + within * part.extent
    offsets = (starts[:, None] + part.offsets).ravel()
    return _merged(offsets, np.tile(part.lengths, len(starts)), extent)


def _array(part: Pieces, axes: list[tuple[int, Integers, Integers]], is_c: bool) -> Pieces:
    """Each axis is its size, and the starts and lengths of what is taken along it."""
    for size, starts, counts in axes[::-1] if is_c else axes:
        part = _placed(part, starts * part.extent, counts, size * part.extent)
    return part


def _distributed(part: Pieces, given: Integers, family: int) -> Pieces:
    c_order, block, cyclic = _CONSTANTS[family]
    sizes, ways, lengths, grid = given[3:-1].reshape(4, -1).tolist()
    axes = []
    for size, way, length, ranks, at in zip(
        sizes, ways, lengths, grid, np.unravel_index(given[1], grid), strict=True
    ):
        if way not in (block, cyclic) or length < 0:
            length = {block: -(-size // ranks), cyclic: 1}.get(way, size)
        starts = at * length + _steps(-(-(size - at * length) // (ranks * length)), ranks * length)
        axes.append((size, starts, np.minimum(length, size - starts)))
    return _array(part, axes, given[-1] == c_order)


class Types:
    """Those of one image. Number 0 is plain bytes."""

    def __init__(self, definitions: Sequence[Definition]) -> None:
        self._numbers = {numbers[0]: numbers for numbers, _ in definitions}
        self._pieces = {0: Pieces(np.zeros(1, np.int64), np.ones(1, np.int64), 1)}
        self._ends: dict[int, Integers] = {}
        self.too_large: set[int] = set()

    def is_plain(self, number: int) -> bool:
        """Also if it has too many pieces to work out, or none."""
        try:
            pieces = self._of(number)
        except TooManyPiecesError:
            self.too_large.add(number)
            return True
        return not len(pieces.offsets) or (pieces.is_dense and pieces.offsets[0] == 0)

    def _of(self, number: int) -> Pieces:
        if number not in self._pieces:
            self._pieces[number] = self._build(np.array(self._numbers[number], "u8").view("i8"))
        return self._pieces[number]

    def _build(self, numbers: Integers) -> Pieces:
        own, family, kind, size, extent, integers, addresses, counts = numbers[:8].tolist()
        given, types = np.split(numbers[8:], [integers + addresses + counts])
        if kind == _NAMED or size == 0:
            return _merged(np.zeros(1, np.int64), np.array([size]), extent)
        if types.max() >= own:
            raise DamageError("a datatype is made of a later one")
        if counts and kind in (_SUBARRAY, _DARRAY):
            # Large counts come last, and not at their place among the integers.
            given = np.insert(given[:integers], 1 if kind == _SUBARRAY else 3, given[integers:])
        part, zero = self._of(int(types[0])), np.zeros(1, np.int64)
        if kind in (_DUP, _RESIZED):
            return part._replace(extent=extent)
        if kind == _CONTIGUOUS:
            return _placed(part, zero, given[0], extent)
        unit = part.extent if kind in (_VECTOR, _INDEXED, _INDEXED_BLOCK) else 1
        if kind in (_VECTOR, *_HVECTOR):
            return _placed(part, _steps(given[0], given[2] * unit), given[1], extent)
        if kind in (_INDEXED_BLOCK, _HINDEXED_BLOCK):
            return _placed(part, given[2:] * unit, given[1], extent)
        if kind == _SUBARRAY:
            sizes, lengths, starts = given[1:-1].reshape(3, -1, 1)
            axes = list(zip(sizes[:, 0].tolist(), starts, lengths, strict=True))
            return _array(part, axes, given[-1] == _CONSTANTS[family][0])
        if kind == _DARRAY:
            return _distributed(part, given, family)
        if kind not in (_INDEXED, *_HINDEXED, *_STRUCT):
            raise DamageError(f"there is no datatype of kind {kind}")
        lengths, places = given[1:].reshape(2, -1)
        if (types == types[0]).all():
            return _placed(part, places * unit, lengths, extent)
        members = [
            _placed(self._of(int(one)), zero + place, length, 0)
            for one, place, length in zip(types, places, lengths, strict=True)
        ]
        parts = list(zip(*members, strict=True))
        return _merged(np.concatenate(parts[0]), np.concatenate(parts[1]), extent)

    def reach(self, number: int, position: int, size: int) -> tuple[int, Integers]:
        """The first byte and the pattern of `size` bytes from `position` in a view of this type."""
        offsets, lengths, extent = self._of(number)
        if number not in self._ends:
            self._ends[number] = np.cumsum(lengths)
        ends, count = self._ends[number], len(offsets)
        tiles, within = np.divmod([position, position + size - 1], ends[-1])
        first, last = tiles * count + np.searchsorted(ends, within, side="right")
        tile, piece = np.divmod(first + _steps(last + 1 - first), count)
        starts, taken = tile * extent + offsets[piece], lengths[piece]
        before = within[0] - (ends[piece[0]] - taken[0])
        starts[0] += before
        taken[0] -= before
        taken[-1] -= taken.sum() - size
        starts, taken, _ = _merged(starts, taken, 0)
        return int(starts[0]), _pattern(starts - starts[0], taken)

    def tile(self, number: int) -> tuple[int, int]:
        """The bytes that the type covers, and its extent."""
        return self._numbers[number][3], self._of(number).extent


def _pattern(offsets: Integers, lengths: Integers) -> Integers:
    """Equal pieces at an even stride make one row: offset, length, count and stride."""
    steps = np.diff(offsets, prepend=0)
    joins = np.diff(lengths, prepend=-1) == 0
    repeats = joins & np.roll(joins, 1) & (steps == np.roll(steps, 1))
    joins &= repeats | np.roll(repeats, -1) | (len(offsets) == 2)
    firsts = np.flatnonzero(~(joins & (repeats | ~np.roll(joins, 1))))
    counts = np.diff(firsts, append=len(offsets))
    strides = np.where(counts > 1, np.roll(steps, -1)[firsts], lengths[firsts])
    return np.stack([offsets[firsts], lengths[firsts], counts, strides], axis=1)
