"""Values that vary over the loops around a step and over its ranks, as expressions."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from iotwin.recording.calls import Ints
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import RANK, RANKS, Value, all_of, compared, duration, size
from iotwin.workload.formulas import Axis, formula

_MICROSECONDS = 1e6
# Of these, ranks take one share each, so what all take is written with `ranks`.
_PLACES = ("start", "file")


def progression(ranks: Ints) -> tuple[int, int] | None:
    """The first rank and the step, if the ranks are evenly spaced."""
    steps = np.diff(ranks)
    if len(steps) and (steps != steps[0]).any():
        return None
    return int(ranks[0]), int(steps[0]) if len(steps) else 1


@dataclass(frozen=True, eq=False)
class Ragged:
    """A loop whose length differs among the passes of those around it. It stands for them all."""

    index: Value
    outer: "Loops"
    lengths: Ints


Loops = dict[Axis | Ragged, int]
"""Those around a step, outermost first, with their lengths. Only the first may be ragged."""


def flat_position(builder: Builder, loops: Loops) -> Value:
    """Counts the passes of the innermost loop."""
    position: Value = 0
    for axis, length in loops.items():
        position = position * length + _plain(builder, axis).position
    return position


def _plain(builder: Builder, axis: Axis | Ragged) -> Axis:
    if isinstance(axis, Axis):
        return axis
    lengths = builder.table("passes", axis.lengths.tolist())
    return Axis(lengths.before(flat_position(builder, axis.outer)) + axis.index)


@dataclass(frozen=True)
class Grid:
    """Its arrays have an axis for each of `loops`, and a last one for `ranks`."""

    builder: Builder
    job_ranks: int
    loops: list[Axis | Ragged]
    ranks: Ints

    def among(self) -> Value:
        """A condition that holds on just these ranks."""
        spacing = progression(self.ranks)
        if spacing is None:
            marks = np.bincount(self.ranks, minlength=self.job_ranks)
            return self.builder.table("takes_part", marks.tolist())[RANK]
        (first, step), last = spacing, int(self.ranks[-1])
        if first == last:
            return compared(RANK, "==", first)
        return all_of(
            compared(RANK, ">=", first) if first >= step else 1,
            compared(RANK, "<=", last) if last + step < self.job_ranks else 1,
            compared(RANK % step, "==", first % step) if step > 1 else 1,
        )

    def duration(self, stem: str, seconds: NDArray[np.float64], alike: float = 0.25) -> Value:
        """Near-equal times become their mean, as do ranks that are `alike`, and all are rounded."""
        times = np.rint(seconds * _MICROSECONDS)
        for axis in reversed(range(times.ndim)):
            mean = times.mean(axis=axis, keepdims=True)
            tolerance = alike if axis == times.ndim - 1 else 0.02
            if (np.abs(times - mean) <= tolerance * mean).all():
                times = np.broadcast_to(mean, times.shape)
        unit = 1000 if times.max() >= 100_000 or not (times % 1000).any() else 1
        digits = 10 ** np.maximum(np.floor(np.log10(np.maximum(times, 1))) - 2, 0)
        rounded = np.rint(np.rint(times / digits) * digits / unit).astype(np.int64)
        if (rounded == rounded.flat[0]).all():
            return duration(int(rounded.flat[0]) * unit / _MICROSECONDS)
        return self.number(stem, rounded) * duration(unit / _MICROSECONDS)

    def number(self, stem: str, values: Ints, *, is_size: bool = False) -> Value:
        if (values == (first := int(values.flat[0]))).all():
            return size(first) if is_size else first
        for ragged in (loop for loop in self.loops if isinstance(loop, Ragged)):
            if (even := self._evenly_within(ragged, stem, values, is_size)) is not None:
                return even
        ranks, spacing = self.ranks, progression(self.ranks)
        if spacing is None:
            # An expression can index only evenly spaced ranks, so those between are filled in.
            every = np.arange(ranks[0], ranks[-1] + 1)
            steps, distances = np.diff(values, axis=-1), np.diff(ranks)
            slope = int(steps.flat[0] // distances[0])
            if (steps == slope * distances).all():
                values = values[..., :1] + slope * (every - ranks[0])
            else:
                values = values[..., np.searchsorted(ranks, every, "right") - 1]
        first, step = spacing or (int(ranks[0]), 1)
        if step == 1:
            tiles = stem in _PLACES and values.shape[-1] == self.job_ranks
            axis = Axis(RANK, first, RANKS if tiles else None)
        else:
            axis = Axis((RANK - first * (first >= step)) // step)
        axes = [_plain(self.builder, loop) for loop in self.loops]
        return formula(self.builder, stem, values, [*axes, axis], is_size=is_size)

    def _evenly_within(self, loop: Ragged, stem: str, values: Ints, is_size: bool) -> Value | None:
        """If the values grow by one amount in each pass of the loop: from where, and by what."""
        firsts = np.cumsum(loop.lengths) - loop.lengths
        is_later = np.ones(len(values), bool)
        is_later[firsts[loop.lengths > 0]] = False
        steps = np.diff(values, axis=0)[is_later[1:]]
        if (steps != (step := int(steps.flat[0]) if steps.size else 0)).any():
            return None
        starts = values[firsts.clip(max=len(values) - 1)]
        around = replace(self, loops=[*loop.outer, *self.loops[1:]])
        shape = *loop.outer.values(), *values.shape[1:]
        start = around.number(stem, starts.reshape(shape), is_size=is_size)
        amount = loop.index * (size(abs(step)) if is_size else abs(step))
        return start + amount if step >= 0 else start - amount
