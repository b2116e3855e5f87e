"""Writes an array as an expression over its indices, with a table for what is irregular."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from iotwin.workload.builder import Builder
from iotwin.workload.expressions import Value, least, size

Ints = NDArray[np.int64]
# A shorter table is plainer than the formula that would replace it.
_WORTH_A_TERM = 6
_WORTH_A_CYCLE = 32


@dataclass(frozen=True)
class Axis:
    """`position` counts along the axis, from `origin` on. If its `length` has a name, multiples of
    what the whole axis takes up are written with it, and so scale with it."""

    position: Value
    origin: int = 0
    length: Value | None = None


def formula(
    builder: Builder, stem: str, grid: Ints, axes: Sequence[Axis], *, is_size: bool = False
) -> Value:
    """A term for each axis along which the grid grows evenly, and a table, named after `stem`,
    over the others."""
    spelt: Callable[[int], Value] = size if is_size else int
    terms: list[tuple[Value, int]] = []
    whole: tuple[Value, int, int] | None = None

    def amount(number: int) -> Value:
        if whole and number % (whole[1] * whole[2]) == 0:
            return whole[0] * spelt(number // whole[1])
        return spelt(number)

    for at in reversed(range(grid.ndim)):
        steps = np.diff(grid, axis=at)
        if steps.size and (steps == (step := int(steps.flat[0]))).all():
            terms.insert(0, (axes[at].position, step))
            if step > 0 and (length := axes[at].length) is not None:
                whole = length, grid.shape[at], step
            grid = grid.take([0], axis=at) - step * axes[at].origin
    for at, axis in enumerate(axes):
        if grid.shape[at] >= _WORTH_A_TERM and not np.diff(grid, 2, axis=at).any():
            # It grows evenly along this axis, at a rate that depends on the others.
            rates = np.diff(grid.take([0, 1], axis=at), axis=at)
            rate = formula(builder, stem, rates, axes, is_size=is_size)
            terms.append((axis.position * rate, 1))
            grid = grid.take([0], axis=at) - rates * axis.origin
    if (grid != (first := int(grid.flat[0]))).any():
        terms.insert(0, (_irregular(builder, stem, grid, axes, spelt), 1))
    else:
        terms.insert(0, (1, first))
    added: Value = sum(term * amount(factor) for term, factor in terms if factor > 0)
    for term, factor in terms:
        added -= term * amount(max(-factor, 0))
    return added


def _irregular(
    builder: Builder, stem: str, grid: Ints, axes: Sequence[Axis], spelt: Callable[[int], Value]
) -> Value:
    index: Value = 0
    for length, axis in zip(grid.shape, axes, strict=True):
        if length > 1:
            index = index * length + (axis.position - axis.origin)
    values = grid.ravel()
    first, positions = int(values[0]), np.arange(len(values))
    run = int(np.argmax(values != first))
    returns = np.flatnonzero(values[run:] == first)
    period = int(returns[0]) + run if len(returns) else len(values)
    if period < len(values) and np.array_equal(values, values[positions % period]):
        values, positions, index = values[:period], positions[:period], index % period
    step = int(values[run]) - first
    if len(values) > 2 * run and np.array_equal(values, first + positions // run * step):
        stairs = index // run * spelt(abs(step))
        return spelt(first) + stairs if step > 0 else spelt(first) - stairs
    lengths = np.diff(values)
    changes = np.count_nonzero(np.diff(lengths))
    if np.count_nonzero(lengths) >= _WORTH_A_CYCLE:
        if period := _period(lengths):
            rise = int(values[period]) - first
            cycle = (
                _irregular(builder, stem, values[:period], [Axis(index % period)], spelt)
                if np.ptp(values[:period])
                else spelt(first)
            )
            stairs = index // period * spelt(abs(rise))
            return cycle + stairs if rise >= 0 else cycle - stairs
        if period := _period(values[len(values) // 3 :]):
            # A cycle that the first values do not follow yet.
            lead = int(np.flatnonzero(values[period:] != values[:-period]).max(initial=-1)) + 1
            index = least(index, lead + (index + -lead % period) % period)
            return builder.table(stem, values[: lead + period].tolist())[index]
    if lengths.min() >= 0 and 1.5 * changes + 16 < np.count_nonzero(lengths):
        # Offsets of packed blocks: the blocks' lengths repeat, and the offsets never do.
        return first + builder.table(stem, [*lengths.tolist(), int(lengths[-1])]).before(index)
    return builder.table(stem, values.tolist())[index]


def _period(values: Ints) -> int:
    """The length of a cycle that the values go through at least twice, or 0."""
    lengths = np.arange(1, len(values) // 2 + 1)
    for at in range(min(len(lengths), 4 * _WORTH_A_CYCLE)):
        lengths = lengths[values[lengths + at] == values[at]]
    likely = lengths[:_WORTH_A_CYCLE].tolist()
    return next((n for n in likely if np.array_equal(values[n:], values[:-n])), 0)
