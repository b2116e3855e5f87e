"""Steps with the values that they take on each rank and in each pass, for changes by value."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from iotwin.plan.declarations import Binding, declare, rank_lanes
from iotwin.plan.scope import Scope
from iotwin.plan.terms import RANK_SLOT, Ints, Lanes, Term, evaluate
from iotwin.support.errors import InputError
from iotwin.support.yaml_text import KeyPath
from iotwin.transform.draft import Draft
from iotwin.workload.expressions import (
    LATEST,
    MEMBER,
    MEMBERS,
    RANK,
    TEAM,
    Expression,
    Value,
    variable,
    variables_in,
)
from iotwin.workload.formulas import Axis, formula
from iotwin.workload.steps import Step
from iotwin.workload.visitor import Site, values_in

_MOST_VALUES = 5_000_000


@dataclass
class Frame:
    """A lane for each combination of the `axes` that is reached: the rank and loops' indices."""

    scope: Scope
    lanes: Lanes
    axes: tuple[Expression, ...]

    def of(self, value: Value) -> Ints:
        return self.lanes.spread(evaluate(self.scope.term(value), self.lanes))

    def hold(self, values: Ints, name: str = "", *, is_time: bool = False) -> Expression:
        """A variable with these values."""
        slot = 1 + max(self.lanes.values)
        name, term = name or f"held {slot}", Term("slot", value=slot, is_time=is_time)
        self.scope = self.scope.with_built_ins(**{name: term})
        self.lanes = self.lanes.bind({slot: values})
        return variable(name)

    def spelt(self, draft: Draft, values: Ints, *, is_size: bool = False) -> Value:
        """An expression that is made of these values alone, over the axes that they vary with."""
        kept = list(self.axes) if np.ptp(values) else []
        for axis in kept[::-1]:
            cells, shape = self._cells([other for other in kept if other != axis])
            grid = np.zeros(prod(shape), np.int64)
            grid[cells] = values
            if (grid[cells] == values).all():
                kept.remove(axis)
        cells, shape = self._cells(kept)
        # A cell that is never reached repeats the one before it.
        cells, lane = np.unique(cells, return_index=True)
        nearest = np.maximum(np.searchsorted(cells, np.arange(prod(shape)), "right") - 1, 0)
        axes = [Axis(axis, int(self.of(axis).min())) for axis in kept]
        return formula(draft, "values", values[lane[nearest]].reshape(shape), axes, is_size=is_size)

    def _cells(self, axes: list[Expression]) -> tuple[Ints, list[int]]:
        cells, shape = np.zeros(self.lanes.size, np.int64), []
        for column in map(self.of, axes):
            shape.append(int(np.ptp(column)) + 1)
            cells = cells * shape[-1] + column - column.min()
        _limit(prod(shape))
        return cells, shape


@dataclass
class Visit:
    """`action` is what the step does, without modifiers and body; a pass may change it. `frames`
    are those of its `if`, of each of its loops' counts, and last of the action."""

    site: Site
    frames: list[Frame]
    action: Step

    @property
    def frame(self) -> Frame:
        return self.frames[-1]


def visits_of(draft: Draft) -> tuple[dict[KeyPath, Visit], Scope]:
    """Of the steps that some rank reaches, and the scope of the declarations."""
    declared = declare(draft.build(), Binding())
    sites = {site.path: site for site in draft.sites()}
    found: dict[KeyPath, Visit] = {}

    def seated(frame: Frame, name: str) -> Frame:
        team = declared.teams[name]
        lanes = frame.lanes.where(team.groups[frame.lanes.values[RANK_SLOT]] >= 0)
        frame = replace(frame, lanes=lanes)
        for seat, of in zip((MEMBER, MEMBERS, TEAM), (*team.seating[:2], team.groups), strict=True):
            frame.hold(of[lanes.values[RANK_SLOT]], seat.name)
        return frame

    def walk(steps: list[Step], path: KeyPath, outer: Frame) -> None:
        for number, step in enumerate(steps):
            if step.reached or (site := sites[(*path, number)]).index == LATEST:
                raise InputError("it has values that only a run can tell")
            frame = seated(outer, step.by) if step.by else replace(outer)
            for name, value in (step.let or {}).items() if frame.lanes.size else ():
                frame.hold(frame.of(value), name, is_time=frame.scope.term(value).is_time)
            if step.kind == "let":
                outer = frame
            elif frames := _frames(step, frame):
                if step.found:
                    frames[-1].hold(frames[-1].of(site.index), step.found)
                action = step.action()
                found[site.path] = Visit(site, frames, action.but(do=[]) if step.do else action)
                walk(step.do or [], (*site.path, "do"), frames[-1])

    everyone = seated(Frame(declared.scope, rank_lanes(declared.ranks), (RANK,)), "all")
    walk(draft.prepare, ("prepare",), everyone)
    walk(draft.steps, ("steps",), everyone)
    return found, declared.scope


def _frames(step: Step, frame: Frame) -> list[Frame]:
    """None if no rank gets to the action."""
    if not frame.lanes.size:
        return []
    taken = frame.of(1 if step.if_ is None else step.if_) != 0
    frames = [frame, replace(frame, lanes=frame.lanes.where(taken))]
    used = variables_in(*values_in(step)) if step.for_ else set()
    for name, given in (step.for_ or {}).items():
        if not (frame := frames[-1]).lanes.size:
            return []
        count = frame.of(given) if name in used else np.minimum(frame.of(given), 1)
        _limit(count.sum(dtype=float))
        lane = np.repeat(np.arange(len(count)), count)
        frames.append(Frame(frame.scope, frame.lanes.select(lane), (*frame.axes, variable(name))))
        frames[-1].hold(np.arange(len(lane)) - (np.cumsum(count) - count)[lane], name)
    return frames if frames[-1].lanes.size else []


def _limit(values: float) -> None:
    if values > _MOST_VALUES:
        raise InputError(f"a step takes more than {_MOST_VALUES:,} values over ranks and loops")
