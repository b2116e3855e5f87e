"""Writes the logs of a great many processes, with steps for each kind of process and not for each
process. Tables say which rank plays which process, and hold what differs among those of a kind."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from iotwin.fit.declarations import Declarations
from iotwin.fit.folding import Item, Phase, fold
from iotwin.fit.grids import Grid
from iotwin.fit.operations import Schedule, all_within
from iotwin.fit.writing import Writer
from iotwin.recording.calls import Ints
from iotwin.workload.expressions import Value, compared, variable
from iotwin.workload.formulas import Axis, formula
from iotwin.workload.shorthand import let, loop, named
from iotwin.workload.steps import Step

# Fewer processes are easier to read with steps of their own.
FEWEST_IN_A_CROWD = 24
_MOST_CASES_IN_A_ROW = 16
_ROUND, _TURN, _PROCESS, _KIND, _NTH = map(variable, ("round", "turn", "process", "kind", "nth"))


class Entry(NamedTuple):
    """A Schedule, the ranks that wait for each other before it, and how long all then sleep."""

    schedule: Schedule
    meeting: range
    lapse: float = 0.0

    @property
    def is_lone(self) -> bool:
        """Whether it is one process of a log, which any rank could play."""
        calls = self.schedule.calls
        return calls.ranks == 1 and not (calls.teams or calls.threads or calls.objects)


def crowd_steps(entries: Sequence[Entry], declarations: Declarations) -> list[Step]:
    """A round lasts from one meeting to the next. In it, each rank plays its processes in turn."""
    builder, ranks = declarations.builder, np.arange(declarations.job_ranks)
    begins = [len(entry.meeting) > 1 or entry.lapse > 0 for entry in entries]
    begins[0] = True
    leads = [entry for entry, is_first in zip(entries, begins, strict=True) if is_first]
    seats = np.array([one.schedule.first_rank for one in entries], np.int64)
    seats += (np.cumsum(begins, dtype=np.int64) - 1) * len(ranks)
    schedules = [entries[at].schedule for at in np.argsort(seats, kind="stable")]
    counts = np.bincount(seats, minlength=len(leads) * len(ranks)).reshape(len(leads), -1)
    by_rank = Grid(builder, len(ranks), [Axis(_ROUND)], ranks)
    first = by_rank.number("first_process", np.cumsum(counts).reshape(counts.shape) - counts)
    turns, steps = by_rank.number("turns", counts), _processes(schedules, declarations)
    if turns == 1:
        steps = [Step(let=named({_PROCESS: first}), do=steps)]
    else:
        steps = [loop(_TURN, turns, let({_PROCESS: first + _TURN}), *steps)]
    steps = _meetings(leads, declarations) + steps
    return [loop(_ROUND, len(leads), *steps)] if len(leads) > 1 else steps


def _meetings(leads: list[Entry], declarations: Declarations) -> list[Step]:
    by_round = Grid(declarations.builder, 0, [Axis(_ROUND)], np.arange(1))
    meetings: dict[range, int] = {}
    numbers = [[meetings.setdefault(lead.meeting, len(meetings))] for lead in leads]
    cases = [
        [Step(barrier=declarations.program_team(one.start, len(one)))] if len(one) > 1 else []
        for one in meetings
    ]
    steps = _cases(by_round.number("meeting", np.array(numbers)), cases)
    lapses = np.array([[lead.lapse] for lead in leads])
    return steps + ([Step(compute=by_round.duration("gap", lapses))] if lapses.any() else [])


def _processes(schedules: list[Schedule], declarations: Declarations) -> list[Step]:
    writer = Writer(_joined(schedules), declarations)
    kinds: dict[Hashable, int] = {}
    alike: dict[int, list[list[Item]]] = defaultdict(list)
    places = []
    for schedule in schedules:
        items = [*fold(writer.items(schedule.stages)), Phase.of("", schedule.final_gap, [])]
        kind = kinds.setdefault(tuple(item.key for item in items), len(kinds))
        places.append((kind, len(alike[kind])))
        alike[kind].append(items)

    def by_process(stem: str, values: Ints) -> Value:
        return formula(declarations.builder, stem, values, [Axis(_PROCESS)])

    kind_of, nth_of = np.array(places).T
    if len(alike) == 1:
        return writer.alike(alike[0], Axis(_PROCESS))
    cases = [writer.alike(rows, Axis(_NTH)) for rows in alike.values()]
    places_of = let({_KIND: by_process("kinds", kind_of), _NTH: by_process("places", nth_of)})
    return [places_of, *_cases(_KIND, cases)]


def _joined(schedules: list[Schedule]) -> Schedule:
    """One table for all, to whose rows their operations then refer as those of one rank."""
    rows = np.concatenate([one.calls.rows for one in schedules])
    joined = Schedule(replace(schedules[0].calls, rows=rows), 0)
    joined.gaps = np.concatenate([one.gaps for one in schedules])
    joined.pauses = np.concatenate([one.pauses for one in schedules])
    joined.assumed = schedules[0].assumed
    first = 0
    for schedule in schedules:
        for operation in (op for s in schedule.stages for op in all_within(s.all_operations())):
            operation.ranks, operation.rows = 0, operation.rows + first
        first += len(schedule.calls.rows)
    return joined


def _cases(number: Value, cases: list[list[Step]], first: int = 0) -> list[Step]:
    """The steps of the case with this number. Many are halved, so that no pass tries them all."""
    if len(cases) == 1:
        return cases[0]
    if len(cases) <= _MOST_CASES_IN_A_ROW:
        tests = [(compared(number, "==", at), case) for at, case in enumerate(cases, first)]
    else:
        middle = first + (half := len(cases) // 2)
        tests = [
            (compared(number, "<", middle), _cases(number, cases[:half], first)),
            (compared(number, ">=", middle), _cases(number, cases[half:], middle)),
        ]
    return [Step(if_=test, do=steps) for test, steps in tests if steps]
