"""Points and irregular selections, as selections of a Workload that reach storage alike."""

from bisect import bisect_left
from math import prod
from typing import NamedTuple

from iotwin.recording.calls import NONE, Numbers
from iotwin.recording.readers.hdf5.model import Array, Form

# As in the connector.
_SIEVE_BYTES = 2**16
# Spreads this close to that of chance are left to chance.
_TOLERANCE = 0.1


class Scatter(NamedTuple):
    """The fields of a Selection that concern points."""

    points: int = NONE
    is_shuffled: bool = False
    step: int = 0


class _Axis(NamedTuple):
    start: int
    number: int
    stride: int = 1
    block: int = 1


def regular(
    form: Form, origin: int, elements: int, array: Array, shape: Numbers
) -> tuple[Form, int, Scatter]:
    """A hyperslab in the dataset's present `shape`, with its origin, and the points in it."""
    axes = list(map(_Axis, form.start(origin), form.counts))
    if form.kind == "points":
        axes, scatter = _points(axes, form, elements, array, shape)
    else:
        axes, scatter = _rows(axes, elements)
    starts, counts, strides, blocks = zip(*axes, strict=True)
    origin = 0
    for start, extent in zip(starts, form.extent, strict=True):
        origin = origin * extent + start
    return Form("hyperslab", form.extent, counts, strides, blocks), origin, scatter


def _rows(box: list[_Axis], elements: int) -> tuple[list[_Axis], Scatter]:
    """Most irregular selections pick some rows or columns, which become evenly spaced ones."""
    for at, (start, span, *_) in enumerate(box):
        rows, rest = divmod(elements * span, prod(axis.number for axis in box))
        if 1 < rows <= span and not rest:
            return [
                *box[:at],
                _Axis(start, rows, (span - 1) // (rows - 1)),
                *box[at + 1 :],
            ], Scatter()
    return box, Scatter(elements)


def _points(
    box: list[_Axis], form: Form, points: int, array: Array, shape: Numbers
) -> tuple[list[_Axis], Scatter]:
    # Points drawn from all of an axis miss its ends by a little, differently in each call.
    box = [
        _Axis(0, extent) if 0 <= extent - axis.number <= extent * min(8 / points, 0.2) else axis
        for axis, extent in zip(box, shape, strict=True)
    ]
    if not form.cells:
        return box, Scatter(points, is_shuffled=True)
    cell = array.chunks or _sieve_cell(shape, array.element_size)
    spanned = [
        (a.start + a.number - 1) // n - a.start // n + 1 for a, n in zip(box, cell, strict=True)
    ]

    def expected(cells: int) -> float:
        return cells * (1 - (1 - 1 / cells) ** points)

    by_chance = expected(prod(spanned))
    if form.cells < (1 - _TOLERANCE) * by_chance:
        wanted = 1 + bisect_left(
            range(1, min(prod(spanned), 2**62)), form.cells - 0.5, key=expected
        )
        box = _narrowed(box, cell, spanned, wanted)
    passes = form.moves / form.cells
    is_ascending = passes < 1 + _TOLERANCE
    is_random = form.moves > (1 - _TOLERANCE) * points * (1 - 1 / form.cells) and not is_ascending
    is_even = form.cells > (1 + _TOLERANCE) * by_chance
    # HDF5 sorts points by their chunks, so there their order makes no difference.
    sweeps = (
        len(box) == 1 and is_even if array.chunks else is_even or not (is_ascending or is_random)
    )
    if not sweeps:
        return box, Scatter(points, not is_ascending)
    distance = prod(axis.number * axis.block for axis in box) * (1 if array.chunks else passes)
    return box, Scatter(points, step=max(int(distance / points), 1))


def _sieve_cell(shape: Numbers, element_size: int) -> Numbers:
    cell: Numbers = ()
    for extent in reversed(shape):
        cell = (max(min(extent, _SIEVE_BYTES // element_size // prod(cell)), 1), *cell)
    return cell


def _narrowed(box: list[_Axis], cell: Numbers, spanned: list[int], wanted: int) -> list[_Axis]:
    """Evenly spaced whole cells of the box, about as many as wanted."""
    box, share = list(box), wanted / prod(spanned)
    for at in sorted(range(len(box)), key=lambda at: -spanned[at]):
        if (kept := max(round(spanned[at] * share), 1)) < spanned[at]:
            # The last cell may reach beyond the dataset, so it is not among them.
            start, apart = box[at].start // cell[at] * cell[at], (spanned[at] - 1) // kept
            box[at] = _Axis(start, kept, apart * cell[at], cell[at])
            share *= spanned[at] / kept
    return box
