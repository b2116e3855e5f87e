"""Writes schedules as the steps of a Workload."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from iotwin.fit.cells import Cells
from iotwin.fit.declarations import Declarations
from iotwin.fit.folding import Column, Item, Loop, Phase, fold, fold_columns, line_up, steps_in
from iotwin.fit.grids import Grid
from iotwin.fit.operations import Operation, Schedule
from iotwin.recording.calls import most
from iotwin.support.errors import InputError
from iotwin.workload.builder import EVERYONE, Builder
from iotwin.workload.expressions import Value, all_of, duration, variable
from iotwin.workload.formulas import Axis
from iotwin.workload.steps import Step
from iotwin.workload.templates import Reference

MAX_STEPS = 100_000
# A sleep overshoots by about 0.1 ms, so shorter gaps than this are saved up, or are noise.
_LEAST_GAP = 0.001
_JITTER = 0.02
_INDICES = "tkjmnpqu"

Loops = dict[Axis, int]
"""Those around a step, outermost first, with their lengths."""
Takers = tuple[str | None, Value | None]
"""A step's `by` and `if`."""
Written = tuple[list[Step], dict[Takers, float]]
"""Steps, and the short gaps of one pass through them that are still to be slept."""


def gap(seconds: float) -> list[Step]:
    return [Step(compute=duration(rounded))] if (rounded := round(seconds, 3)) > 0 else []


class Writer:
    """Of the ranks that play one Recording."""

    def __init__(self, schedule: Schedule, declarations: Declarations) -> None:
        self.schedule, self.declarations = schedule, declarations
        self.builder: Builder = declarations.builder
        self.team = declarations.program_team(schedule.first_rank, schedule.ranks)

    def program(self) -> list[Step]:
        items: list[Item] = []
        for stage in self.schedule.stages:
            items += self._folded(stage.before)
            body = self._folded(stage.operations)
            is_bare = not stage.name and stage.gap < _LEAST_GAP
            items += body if is_bare else [Phase.of(stage.name, stage.gap, body)]
            if stage.after:
                items.append(Phase.of("", 0, self._folded(stage.after)))
        if steps_in(items) > MAX_STEPS:
            raise InputError(
                f"its calls repeat too little to fold into {MAX_STEPS:,} steps",
                remedy="Trace fewer steps or ranks.",
            )
        steps = self._steps([fold(items)], {})[0] + gap(self.schedule.final_gap)
        return steps if self.team == EVERYONE or not steps else [Step(by=self.team, do=steps)]

    def _folded(self, operations: list[Operation]) -> list[Item]:
        columns = line_up(operations, self.declarations.job_ranks, self._shape)
        for column in columns:
            for operation in sorted(column.operations, key=lambda op: most(op.ranks)):
                self.declarations.number(operation.file)
        return fold_columns(columns)

    def _shape(self, operation: Operation) -> Hashable:
        form = operation.form
        return form if form.verb == "barrier" else (form, self.declarations.family(operation))

    def _grid(self, loops: Loops) -> Grid:
        """For what is the same on all ranks."""
        return Grid(self.builder, 0, list(loops), np.arange(1))

    def _steps(self, rows: list[list[Item]], loops: Loops) -> Written:
        """`rows` holds the same items for each pass of the loops."""
        steps: list[Step] = []
        saved: dict[Takers, float] = defaultdict(float)
        for instances in zip(*rows, strict=True):
            if isinstance(instances[0], Loop):
                made, short = self._loop([i for i in instances if isinstance(i, Loop)], loops)
            elif isinstance(instances[0], Phase):
                made, short = self._phase([i for i in instances if isinstance(i, Phase)], loops)
            else:
                made, short = self._column([i for i in instances if isinstance(i, Column)], loops)
            for (by, test), seconds in short.items():
                saved[by, test] += seconds
                if saved[by, test] >= _LEAST_GAP:
                    length = duration(float(f"{saved.pop((by, test)):.3g}"))
                    steps.append(Step(by=by, if_=test, compute=length))
            steps += made
        return _nested(steps), saved

    def _loop(self, instances: list[Loop], loops: Loops) -> Written:
        name = _INDICES[len(loops)] if len(loops) < len(_INDICES) else f"k{len(loops)}"
        length = len(instances[0].iterations)
        rows = [row for loop in instances for row in loop.iterations]
        body, short = self._steps(rows, loops | {Axis(variable(name)): length})
        return [Step(for_={name: length}, do=body)], {
            who: gap * length for who, gap in short.items()
        }

    def _phase(self, instances: list[Phase], loops: Loops) -> Written:
        steps: list[Step] = []
        gaps = np.reshape([phase.gap for phase in instances], (*loops.values(), 1))
        if gaps.max() >= _LEAST_GAP:
            steps.append(Step(compute=self._grid(loops).duration("gap", gaps)))
        body, short = self._steps([phase.body for phase in instances], loops)
        steps += [Step(phase=instances[0].name, do=body)] if instances[0].name and body else body
        return steps + [Step(barrier=self.team)] * (self.schedule.ranks > 1), short

    def _column(self, columns: list[Column], loops: Loops) -> Written:
        schedule, declarations = self.schedule, self.declarations
        model = next(operation for column in columns for operation in column.operations)
        if model.form.verb == "barrier":
            taken = np.reshape([len(c.operations) > 0 for c in columns], (*loops.values(), 1))
            passes = self._grid(loops).number("taken", taken.astype(np.int64))
            return [Step(if_=_condition(passes), barrier=self.team)], {}
        cells = Cells(columns, loops, schedule, self.builder, declarations.job_ranks)
        grid, team = cells.grid, declarations.team(model)
        is_of_some = len(grid.ranks) < min(schedule.ranks, declarations.members(team))
        by, among = None if team in ("", EVERYONE) else team, grid.among() if is_of_some else 1
        test = _condition(all_of(among, grid.number("taken", cells.taken.astype(np.int64))))
        gaps, short = schedule.gaps[cells.rows], {}
        if schedule.has_jitter:
            kept = _evened(gaps, cells.taken)
            short[by, _condition(among)] = ((gaps - kept) * cells.taken).mean()
            gaps = kept
        steps = [Step(by=by, if_=test, compute=grid.duration("gap", gaps))] if gaps.any() else []
        return [*steps, Step(by=by, if_=test, **cells.action(declarations.family(model)))], short


def _evened(gaps: NDArray[np.float64], taken: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Measured gaps without their jitter, and without what is too short to sleep."""
    mean = gaps[taken].mean()
    if gaps.max() <= 2 * mean + _JITTER:
        by_rank = gaps.mean(axis=tuple(range(gaps.ndim - 1)), where=taken)
        if np.ptp(by_rank) <= _JITTER:
            return np.full(gaps.shape, mean if mean >= _LEAST_GAP else 0)
        gaps = np.broadcast_to(by_rank, gaps.shape)
    return np.floor(gaps / _LEAST_GAP + 1e-6) * _LEAST_GAP


def _condition(test: Value) -> Value | None:
    return None if test == 1 else test


def _nested(steps: Sequence[Step]) -> list[Step]:
    """Makes one `open` with `do` of an open, the steps on that file alone, and its close."""

    def fits(step: Step, close: Step) -> bool:
        if step.open or step.close or step.barrier or step.phase:
            return False
        if step.do is not None:
            return all(fits(inner, close) for inner in step.do)
        is_theirs = step.by == close.by and close.if_ in (None, step.if_)
        return is_theirs and (step.meta is not None or step.file in (None, close.close))

    done: list[Step] = []
    for step in steps:
        at = len(done) - 1
        while step.close and at >= 0 and fits(done[at], step):
            at -= 1
        opening = done[at] if step.close and at >= 0 else None
        if opening and opening.do is None and _place(opening) == _place(step) and opening.open:
            done[at:] = [opening.but(do=[_within(inner, step) for inner in done[at + 1 :]])]
        else:
            done.append(step)
    return done


def _place(step: Step) -> tuple[str | None, object, Reference | None]:
    return step.by, step.if_, step.file


def _within(step: Step, close: Step) -> Step:
    """Without what the `open` around it says."""
    if step.do is not None:
        return step.but(do=[_within(inner, close) for inner in step.do])
    actions = {name: getattr(step, name) for name in ("read", "write", "sync", "define")}
    bare = {name: action.but(file=None) for name, action in actions.items() if action}
    return step.but(by=None, if_=step.if_ if close.if_ is None else None, **bare)
