"""Writes scheduled operations as the steps of a Workload."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from iotwin.fit.declarations import EVERYONE, Declarations
from iotwin.fit.folding import Column, Item, Loop, Phase, fold, fold_columns, line_up
from iotwin.fit.formulas import Axis, Formula, Formulas
from iotwin.fit.operations import MICROSECONDS, Ints, Operation, Value, most
from iotwin.fit.stages import Schedule
from iotwin.support.units import duration_literal, size_literal

Step = dict[str, Any]

_SHORTEST_GAP = 1000  # Microseconds; less is noise.
_SHAPING = ("stride", "block", "wrap")  # These have no neutral value, so they are part of a shape.
_INDICES = "tkjmnpqu"


class Writer:
    def __init__(self, job_ranks: int) -> None:
        self.job_ranks = job_ranks
        self.formulas = Formulas(job_ranks)
        self.declarations = Declarations(job_ranks, self.formulas)
        self.team, self.team_size = EVERYONE, job_ranks

    def program(self, schedule: Schedule, first_rank: int, ranks: int) -> list[Step]:
        """The steps of the ranks that play one log."""
        self.team, self.team_size = self.declarations.program_team(first_rank, ranks), ranks
        items: list[Item] = []
        for stage in schedule.stages:
            items += self.folded(stage.before)
            body = self.folded(stage.operations)
            items.append(Phase((stage.name, *(i.key for i in body)), stage.name, stage.gap, body))
            if stage.after:
                closes = self.folded(stage.after)
                items.append(Phase(("", *(item.key for item in closes)), "", 0, closes))
        steps = self.steps([fold(items)], []) + self.gap(schedule.final_gap)
        return steps if self.team == EVERYONE or not steps else [{"by": self.team, "do": steps}]

    def gap(self, seconds: float) -> list[Step]:
        milliseconds = round(seconds * 1000)
        return [{"compute": duration_literal(milliseconds / 1000)}] if milliseconds > 0 else []

    def folded(self, operations: list[Operation]) -> list[Item]:
        columns = line_up(operations, self.job_ranks, self.shape)
        for column in columns:
            for operation in sorted(column.operations, key=lambda op: most(op.ranks)):
                self.declarations.index(operation.file)
        return fold_columns(columns)

    def shape(self, operation: Operation) -> Hashable:
        shaping = tuple(filter(operation.values.__contains__, _SHAPING))
        family = self.declarations.family(operation)
        return operation.kind, family, operation.style, operation.collective, shaping

    def steps(self, rows: list[list[Item]], loops: list[Axis]) -> list[Step]:
        """`rows` holds the same items for each iteration of the enclosing loops."""
        steps: list[Step] = []
        for instances in zip(*rows, strict=True):
            if isinstance(instances[0], Loop):
                steps.append(self.loop([i for i in instances if isinstance(i, Loop)], loops))
            elif isinstance(instances[0], Phase):
                steps += self.phase([i for i in instances if isinstance(i, Phase)], loops)
            else:
                steps += _Cells(
                    [i for i in instances if isinstance(i, Column)], loops, self
                ).steps()
        return _nested(steps)

    def loop(self, instances: list[Loop], loops: list[Axis]) -> Step:
        name = _INDICES[len(loops)] if len(loops) < len(_INDICES) else f"k{len(loops)}"
        index = Axis(name, len(instances[0].iterations))
        rows = [row for loop in instances for row in loop.iterations]
        return {"for": {name: index.length}, "do": self.steps(rows, [*loops, index])}

    def phase(self, instances: list[Phase], loops: list[Axis]) -> list[Step]:
        steps: list[Step] = []
        gaps = np.array([round(phase.gap * MICROSECONDS) for phase in instances])
        if gaps.max() >= _SHORTEST_GAP:
            grid = gaps.reshape(*(axis.length for axis in loops), 1)
            steps.append({"compute": self.formulas.duration("gap", grid, loops, np.arange(1))})
        body = self.steps([phase.body for phase in instances], loops)
        steps += [{"phase": instances[0].name, "do": body}] if instances[0].name and body else body
        return steps + [{"barrier": self.team}] * (self.team_size > 1)


class _Cells:
    """One step's operations, in every iteration of the loops around it and on every rank."""

    def __init__(self, columns: list[Column], loops: list[Axis], writer: Writer) -> None:
        self.loops = loops
        self.writer = writer
        self.formulas = writer.formulas
        self.operations = [operation for column in columns for operation in column.operations]
        self.widths = [operation.width for operation in self.operations]
        self.names = set().union(*(operation.values for operation in self.operations))
        every = np.concatenate([column.ranks for column in columns])
        self.ranks = np.unique(every)
        rows = np.repeat(np.arange(len(columns)), [len(column.ranks) for column in columns])
        sources = np.full(len(columns) * len(self.ranks), -1)
        sources[rows * len(self.ranks) + np.searchsorted(self.ranks, every)] = np.arange(len(every))
        taken = sources >= 0
        # A cell that is not taken repeats the one before it, which costs nothing in a table.
        nearest = np.maximum.accumulate(np.where(taken, np.arange(len(taken)), taken.argmax()))
        shape = (*(axis.length for axis in loops), len(self.ranks))
        self.taken, self.sources = taken.reshape(shape), sources[nearest].reshape(shape)

    def grid(self, value_of: Callable[[Operation], Value]) -> Ints:
        values = [value_of(operation) for operation in self.operations]
        if set(map(type, values)) == {int}:
            flat = np.repeat(np.array(values, dtype=np.int64), self.widths)
        else:
            flat = np.concatenate(
                [np.broadcast_to(v, n) for v, n in zip(values, self.widths, strict=True)]
            )
        return np.asarray(flat[self.sources])

    def named(self, name: str) -> Ints:
        if name not in self.names:
            return np.zeros(self.sources.shape, np.int64)
        return self.grid(lambda operation: operation.values.get(name, 0))

    def number(self, hint: str, grid: Ints, *, is_size: bool = False) -> Formula:
        return self.formulas.number(hint, grid, self.loops, self.ranks, is_size=is_size)

    def steps(self) -> list[Step]:
        model, declarations = self.operations[0], self.writer.declarations
        team = declarations.team(model)
        head: Step = {"by": team} if team not in ("", EVERYONE) else {}
        tests = []
        if len(self.ranks) < min(self.writer.team_size, declarations.members(team)):
            tests.append(self.formulas.among(self.ranks))
        if not self.taken.all():
            tests.append(str(self.number("taken", self.taken.astype(np.int64))))
        head |= {"if": " and ".join(tests)} if tests else {}
        index = self.number("file", self.grid(lambda operation: operation.file.index))
        file = f"{declarations.family(model)}[{index}]"
        steps = []
        if (gaps := self.named("gap")).any():
            steps.append(head | {"compute": self.duration("gap", gaps)})
        if "times" in model.values and ((times := self.named("times")) != 1).any():
            head |= {"for": {"again": self.number("times", times)}}
        return [*steps, head | self.action(model, file)]

    def duration(self, hint: str, grid: Ints) -> str:
        return self.formulas.duration(hint, grid, self.loops, self.ranks)

    def action(self, model: Operation, file: str) -> Step:
        if model.is_transfer:
            return {model.kind: {"file": file} | self.access(model)}
        actions: dict[str, Step] = {
            "open": {"open": file, "mode": model.style},
            "reopen": {"open": file, "mode": model.style, "do": []},
            "close": {"close": file},
            "sync": {"sync": {"to": model.style, "file": file}},
            "stat": {"meta": {"stat": file}},
        }
        return actions[model.kind]

    def access(self, model: Operation) -> Step:
        def part(run: int, which: int) -> Ints:
            return self.grid(lambda op: op.runs[run][which] if run < len(op.runs) else 0)

        sizes = [
            [self.number("size", part(run, 0), is_size=True), self.number("count", part(run, 1))]
            for run in range(max(len(operation.runs) for operation in self.operations))
        ]
        starts = self.named("start")
        access: Step = {"sizes": sizes, "start": self.number("start", starts, is_size=True)}
        for name in (*_SHAPING, "skip", "seeks", "syncs"):
            if (grid := self.named(name)).any() or (name in _SHAPING and name in model.values):
                access[name] = self.number(name, grid, is_size=name not in ("seeks", "syncs"))
        self.interleave_any_ranks(access, starts)
        if (pauses := self.named("pause")).any():
            access["pause"] = self.duration("pause", pauses)
        access |= {"order": model.style} if model.style else {}
        return access | ({"collective": True} if model.collective else {})

    def interleave_any_ranks(self, access: Step, starts: Ints) -> None:
        """Says `ranks` where a stride is one block for each rank, so that it scales with them."""
        ranks = self.writer.job_ranks
        if len(self.ranks) < max(ranks, 2):
            return
        each = int(starts.flat[1] - starts.flat[0])
        for name, others in (("stride", ranks), ("skip", ranks - 1)):
            if each > 0 and access.get(name) == size_literal(others * each):
                count = "ranks" if others == ranks else "(ranks - 1)"
                access[name] = f"{count} * {size_literal(each)}"


def _nested(steps: Sequence[Step]) -> list[Step]:
    """Makes one `open` with `do` of an open, the steps on that file alone, and its close."""
    done: list[Step] = []
    for step in steps:
        head: Step = {key: step[key] for key in ("by", "if") if key in step}
        at = len(done) - 1
        while "close" in step and at >= 0 and _inner(done[at], head, step["close"]) is not None:
            at -= 1
        opening = done[at] if "close" in step and at >= 0 else {}
        if opening and opening == head | {"open": step["close"], "mode": opening.get("mode")}:
            body = [_inner(inner, head, step["close"]) for inner in done[at + 1 :]]
            done[at:] = [opening | {"do": body}]
        else:
            done.append(step)
    return done


def _inner(step: Step, head: Step, file: str) -> Step | None:
    """The step as it reads inside an `open` of this file under `head`; None if it cannot be."""
    if "open" in step or "close" in step or "barrier" in step or "phase" in step:
        return None
    if "do" in step:
        body = [_inner(inner, head, file) for inner in step["do"]]
        return None if None in body else step | {"do": body}
    if any(step.get(key) != value for key, value in head.items()) or (
        "by" in step and "by" not in head
    ):
        return None
    inner = {key: value for key, value in step.items() if key not in head}
    for action in ("read", "write", "sync"):
        if action in inner:
            if inner[action]["file"] != file:
                return None
            inner[action] = {key: value for key, value in inner[action].items() if key != "file"}
    if "sync" in inner:
        inner["sync"] = inner["sync"]["to"]
    return inner
