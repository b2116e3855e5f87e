"""Writes schedules as the steps of a Workload."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from copy import copy
from itertools import groupby

import numpy as np

from iotwin.fit.aligning import aligned, fold_roughly
from iotwin.fit.cells import Cells, Fields
from iotwin.fit.declarations import Declarations
from iotwin.fit.folding import Column, Item, Loop, Phase, fold, fold_columns, line_up, steps_in
from iotwin.fit.grids import Grid, Loops, Ragged
from iotwin.fit.grouping import group_tables
from iotwin.fit.intervals import kinds_of_intervals
from iotwin.fit.noise import JITTER, LEAST_GAP, even_gaps
from iotwin.fit.operations import NO_FILE, Operation, Schedule, Stage
from iotwin.fit.phases import phased
from iotwin.fit.shuffles import SHUFFLED, in_shuffled_order
from iotwin.recording.calls import NONE, most
from iotwin.support.errors import InputError
from iotwin.workload.builder import EVERYONE, Builder
from iotwin.workload.expressions import Value, all_of, duration, variable
from iotwin.workload.file import format_workload
from iotwin.workload.formulas import Axis
from iotwin.workload.model import Queue
from iotwin.workload.steps import Step
from iotwin.workload.templates import Reference

MAX_STEPS = 100_000
_WAITING = ("barrier", "put", "take")
_INDICES = "tkjmnpqu"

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
        self.is_replay = schedule.existing is not None
        self._depth = 0
        self._long_gaps: set[Value] = set()
        self._kinds = np.full(len(schedule.gaps), NONE)
        # Compute that may move within a loop.
        self._trifle = 0.01 * max(
            (one.end - one.begin for one in schedule.calls.threads), default=0
        )

    @property
    def team(self) -> str:
        return self.declarations.program_team(self.schedule.first_rank, self.schedule.ranks)

    def program(self) -> list[Step]:
        team, items = self.team, self.items(self.schedule.stages)
        self.builder.queues |= {name: Queue(capacity=n) for name, n in self.schedule.queues.items()}
        if self.is_replay:
            steps = phased(_slept(*self._steps([items], {})), self._long_gaps)
        else:
            steps = self._steps([fold(items)], {})[0] + gap(self.schedule.final_gap)
        return steps if team == EVERYONE or not steps else [Step(by=team, do=steps)]

    def alike(self, rows: list[list[Item]], axis: Axis) -> list[Step]:
        """The steps of any of these rows of like items, among which the axis chooses."""
        return self._steps(rows, {axis: len(rows)})[0]

    def items(self, stages: list[Stage]) -> list[Item]:
        parts = [list(map(self._lined_up, (s.before, s.operations, s.after))) for s in stages]
        for name in self.schedule.existing or ():
            self.declarations.tree.use(name)
        self.declarations.tree.number()
        if self.is_replay and self.schedule.ranks > 1:
            self._kinds = kinds_of_intervals(self.schedule, self._shape, self._trifle)
        items: list[Item] = []
        for stage, own in zip(stages, parts, strict=True):
            before, body, after = map(self._folded, own)
            items += before
            is_bare = not stage.name and stage.gap < LEAST_GAP
            items += body if is_bare else [Phase.of(stage.name, stage.gap, body)]
            if after:
                items.append(Phase.of("", 0, after))
        if steps_in(items) > MAX_STEPS:
            raise InputError(
                f"its calls repeat too little to be written as {MAX_STEPS:,} steps",
                remedy="Record or trace fewer steps or ranks, or keep a part with --only DIR.",
            )
        return items

    def _lined_up(self, operations: list[Operation]) -> list[Column]:
        columns = line_up(operations, self.schedule.first_rank + self.schedule.ranks, self._shape)
        for column in columns:
            for operation in sorted(column.operations, key=lambda op: most(op.ranks)):
                self.declarations.number(operation.file)
                self.declarations.number(operation.to or NO_FILE)
            if inner := [one for op in column.operations for one in op.body or ()]:
                column.body.extend(self._lined_up(inner))
        return columns

    def _folded(self, columns: list[Column]) -> list[Item]:
        for body in (column.body for column in columns if column.body):
            body[:] = self._folded([item for item in body if isinstance(item, Column)])
        return fold_roughly(columns, self._length) if self.is_replay else fold_columns(columns)

    def _length(self, items: list[Item]) -> int:
        """Of their text. Tables shrink so unevenly that only writing them tells."""
        trial = copy(self)
        trial.builder, trial._long_gaps, trial.schedule = Builder(), set(), copy(self.schedule)
        trial.schedule.assumed = []
        trial.builder.add(*trial._steps([items], {})[0])
        group_tables(trial.builder)
        return len(format_workload(trial.builder.build()))

    def _shape(self, operation: Operation) -> Hashable:
        form = operation.form
        if form.verb == "barrier" or operation.file is NO_FILE:
            return form, self.is_replay and self.declarations.team(operation)
        return form, self.declarations.family(operation), self.declarations.target(operation)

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
                if saved[by, test] >= LEAST_GAP:
                    steps += _slept([], {(by, test): saved.pop((by, test))})
            steps += made
        waits = any(step.kind in _WAITING for step in steps)
        steps = _grouped(_nested(steps)) if self.is_replay else _nested(steps)
        # What a loop saves up is slept before it, which is too early where others wait for it.
        if loops and self.is_replay and waits:
            return _slept(steps, saved), {}
        return steps, saved

    def _loop(self, instances: list[Loop], loops: Loops) -> Written:
        name = _INDICES[self._depth] if self._depth < len(_INDICES) else f"k{self._depth}"
        lengths = np.array([len(loop.iterations) for loop in instances])
        length = self._grid(loops).number("passes", lengths.reshape(*loops.values(), 1))
        rows = [row for loop in instances for row in loop.iterations]
        if isinstance(length, int):
            inner = loops | {Axis(variable(name)): length}
        else:
            inner = {Ragged(variable(name), loops, lengths): len(rows)}
        named = []
        if found := in_shuffled_order(self.builder, rows, inner, variable(f"drawn_{name}")):
            rows, inner, drawn = found
            named.append(Step(let={f"drawn_{name}": drawn}))
            self.schedule.assumed.append(SHUFFLED)
        self._depth += 1
        body, short = self._steps(rows, inner)
        self._depth -= 1
        steps = [Step(for_={name: length}, do=named + body)] if body else []
        return steps, {who: gap * lengths.mean() for who, gap in short.items()}

    def _phase(self, instances: list[Phase], loops: Loops) -> Written:
        steps: list[Step] = []
        gaps = np.reshape([phase.gap for phase in instances], (*loops.values(), 1))
        if gaps.max() >= LEAST_GAP:
            steps.append(Step(compute=self._grid(loops).duration("gap", gaps)))
        body, short = self._steps([phase.body for phase in instances], loops)
        steps += [Step(phase=instances[0].name, do=body)] if instances[0].name and body else body
        return [*steps, Step(barrier=self.team)] if self.schedule.ranks > 1 else steps, short

    def _column(self, columns: list[Column], loops: Loops) -> Written:
        schedule, declarations = self.schedule, self.declarations
        model = next(operation for column in columns for operation in column.operations)
        if isinstance(model.rows, int) and model.rows == NONE:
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
            of_ranks = LEAST_GAP / 2 if self.is_replay else JITTER
            kept = even_gaps(gaps, cells.taken, self._kinds[cells.rows], of_ranks, self._trifle)
            short[by, _condition(among)] = ((gaps - kept) * cells.taken).mean()
            gaps = kept
        steps = []
        if gaps.any():
            length = grid.duration("gap", gaps, 0.02 if self.is_replay else 0.25)
            steps.append(Step(by=by, if_=test, compute=length))
            self._long_gaps |= {length} if gaps[cells.taken].mean() >= JITTER else set()
        if model.file is NO_FILE:
            action = self._control(columns, loops, team)
        else:
            action = cells.action(declarations.family(model), declarations.target(model))
        return [*steps, Step(by=by, if_=test, **action)] if action else steps, short

    def _control(self, columns: list[Column], loops: Loops, team: str) -> Fields:
        """The action of an operation on no file."""
        form = next(operation.form for column in columns for operation in column.operations)
        if form.verb in ("spawn", "repeat"):
            body = _slept(*self._steps(aligned([column.body for column in columns]), loops))
            if form.verb == "repeat":
                return {"for_": {"copy": self.schedule.calls.times}, "do": body}
            return {"spawn": form.manner, "workers": form.outline, "do": body}
        return {} if form.verb == "compute" else {form.verb: form.manner or team}


def _slept(steps: list[Step], short: dict[Takers, float]) -> list[Step]:
    return steps + [
        Step(by=by, if_=test, compute=duration(round(float(f"{seconds:.3g}"), 6)))
        for (by, test), seconds in short.items()
        if seconds >= LEAST_GAP / 20
    ]


def _condition(test: Value) -> Value | None:
    return None if test == 1 else test


def _nested(steps: Sequence[Step]) -> list[Step]:
    """Makes one `open` with `do` of an open, the steps on that file alone, and its close."""

    def fits(step: Step, close: Step) -> bool:
        if step.open or step.close or step.barrier or step.phase:
            return False
        if step.do is not None:
            return step.kind == "block" and all(fits(inner, close) for inner in step.do)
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


def _grouped(steps: list[Step]) -> list[Step]:
    """Says once who takes several steps in a row."""
    done = []
    for (by, test), group in groupby(steps, lambda step: (step.by, step.if_)):
        own = list(group)
        if len(own) > 2 and test is not None:
            own = [Step(by=by, if_=test, do=[step.but(by=None, if_=None) for step in own])]
        done += own
    return done


def _place(step: Step) -> tuple[str | None, object, Reference | None]:
    return step.by, step.if_, step.file


def _within(step: Step, close: Step) -> Step:
    """Without what the `open` around it says."""
    if step.do is not None:
        return step.but(do=[_within(inner, close) for inner in step.do])
    actions = {name: getattr(step, name) for name in ("read", "write", "sync", "define", "extend")}
    bare = {name: action.but(file=None) for name, action in actions.items() if action}
    return step.but(by=None, if_=step.if_ if close.if_ is None else None, **bare)
