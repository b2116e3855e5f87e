"""Writes an array over loop indices and ranks as an expression, with tables for what is left."""

from dataclasses import dataclass

import numpy as np

from iotwin.fit.operations import MICROSECONDS, Ints
from iotwin.support.units import duration_literal, size_literal
from iotwin.workload.tables import table_text

Formula = int | str


@dataclass(frozen=True)
class Axis:
    position: str  # An expression that counts from zero along the axis.
    length: int
    origin: int = 0  # If not zero, the position is the rank less this.


def progression(ranks: Ints) -> tuple[int, int] | None:
    """The first rank and the step, if the ranks are evenly spaced."""
    steps = np.diff(ranks)
    if len(steps) and (steps != steps[0]).any():
        return None
    return int(ranks[0]), int(steps[0]) if len(steps) else 1


class Formulas:
    def __init__(self, job_ranks: int) -> None:
        self.job_ranks = job_ranks
        self.names: dict[str, str] = {}  # Of tables, by their text.

    @property
    def tables(self) -> dict[str, str]:
        return {name: text for text, name in self.names.items()}

    def table(self, hint: str, values: Ints) -> str:
        return self.names.setdefault(table_text(values.tolist()), f"{hint}{len(self.names) + 1}")

    def among(self, ranks: Ints) -> str:
        """A condition that holds on just these ranks."""
        spacing = progression(ranks)
        if spacing is None:
            marks = np.zeros(self.job_ranks, np.int64)
            marks[ranks] = 1
            return f"{self.table('takes_part', marks)}[rank]"
        (first, step), last = spacing, int(ranks[-1])
        if first == last:
            return f"rank == {first}"
        tests = [f"rank >= {first}"] * (first >= step)
        tests += [f"rank <= {last}"] * (last + step < self.job_ranks)
        tests += [f"rank % {step} == {first % step}"] * (step > 1)
        return " and ".join(tests)

    def duration(self, hint: str, grid: Ints, loops: list[Axis], ranks: Ints) -> str:
        """Of microseconds. Near-equal times become their mean, and all are rounded."""
        times = grid.astype(np.float64)
        for axis in reversed(range(times.ndim)):
            mean = times.mean(axis=axis, keepdims=True)
            tolerance = 0.25 if axis == times.ndim - 1 else 0.02
            if (np.abs(times - mean) <= tolerance * mean).all():
                times = np.broadcast_to(mean, times.shape)
        unit = 1000 if times.max() >= 100_000 else 1
        digits = 10 ** np.maximum(np.floor(np.log10(np.maximum(times, 1))) - 2, 0)
        rounded = np.rint(np.rint(times / digits) * digits / unit).astype(np.int64)
        if (rounded == rounded.flat[0]).all():
            return duration_literal(int(rounded.flat[0]) * unit / MICROSECONDS)
        rounded, axes = self.spanned(rounded, loops, ranks)
        return f"{self.lookup(hint, rounded, axes)} * {duration_literal(unit / MICROSECONDS)}"

    def number(
        self, hint: str, grid: Ints, loops: list[Axis], ranks: Ints, *, is_size: bool = False
    ) -> Formula:
        """`grid` has an axis for each loop, and a last one for `ranks`."""

        def text(value: int) -> Formula:
            return size_literal(value) if is_size else value

        if (grid == grid.flat[0]).all():
            return text(int(grid.flat[0]))
        grid, axes = self.spanned(grid, loops, ranks)
        terms: list[str] = []
        per_job = 0  # What all ranks take up together, where each takes the same.

        def scaled(value: int) -> str:
            if per_job and value % per_job == 0:
                each = value // self.job_ranks
                return "ranks" if each == 1 else f"ranks * {text(each)}"
            return str(text(value))

        for at in reversed(range(grid.ndim)):
            steps = np.diff(grid, axis=at)
            if not steps.size or (step := int(steps.flat[0])) <= 0 or (steps != step).any():
                continue
            position = "rank" if axes[at].origin else axes[at].position
            terms.insert(0, position if step == 1 else f"{position} * {scaled(step)}")
            if position == "rank" and axes[at].length == self.job_ranks:
                per_job = step * self.job_ranks
            grid = grid.take([0], axis=at) - step * axes[at].origin
        if (grid != grid.flat[0]).any():
            terms.insert(0, self.lookup(hint, grid, axes))
        elif grid.flat[0] < 0:
            terms[-1] += f" - {scaled(-int(grid.flat[0]))}"
        elif grid.flat[0]:
            terms.insert(0, scaled(int(grid.flat[0])))
        return " + ".join(terms)

    def spanned(self, grid: Ints, loops: list[Axis], ranks: Ints) -> tuple[Ints, list[Axis]]:
        """The grid with a rank axis that an expression can index, and all of its axes."""
        spacing = progression(ranks)
        if spacing is None:
            every = np.arange(ranks[0], ranks[-1] + 1)
            steps, distances = np.diff(grid, axis=-1), np.diff(ranks)
            step = int(steps.flat[0] // distances[0])
            if (steps == step * distances).all():
                grid = grid[..., :1] + step * (every - ranks[0])
            else:
                grid = grid[..., np.searchsorted(ranks, every, "right") - 1]
            spacing = int(ranks[0]), 1
        first, step = spacing
        position = f"(rank - {first})" if first >= step else "rank"
        position = position if step == 1 else f"({position} // {step})"
        return grid, [*loops, Axis(position, grid.shape[-1], first if step == 1 else 0)]

    def lookup(self, hint: str, grid: Ints, axes: list[Axis]) -> str:
        varying = []
        for at in range(grid.ndim):
            if np.diff(grid, axis=at).any():
                varying.append(axes[at])
            else:
                grid = grid.take([0], axis=at)
        terms: list[str] = []
        step = 1
        for axis in reversed(varying):
            terms.insert(0, axis.position if step == 1 else f"{axis.position} * {step}")
            step *= axis.length
        values, index = grid.ravel(), " + ".join(terms)
        lengths = np.diff(values)
        if lengths.min() >= 0 and 4 * np.count_nonzero(np.diff(lengths)) + 16 < np.count_nonzero(
            lengths
        ):
            # Offsets of packed blocks: the blocks' lengths repeat, and the offsets never do.
            sums = f"before({self.table(hint, np.append(lengths, lengths[-1]))}, {index})"
            return f"({values[0]} + {sums})" if values[0] else sums
        return f"{self.table(hint, values)}[{index}]"
