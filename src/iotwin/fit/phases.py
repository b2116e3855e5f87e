"""Gives the steps of a replayed program phases: what lies between its long gaps and barriers."""

from collections.abc import Iterator
from itertools import groupby

from iotwin.workload.expressions import Value
from iotwin.workload.steps import Step


def phased(steps: list[Step], long_gaps: set[Value]) -> list[Step]:
    done: list[Step] = []
    for parts, group in groupby(steps, lambda step: _parts(step, long_gaps)):
        own = list(group)
        if parts:
            done += [step.but(do=phased(step.do, long_gaps)) if step.do else step for step in own]
        elif name := _name(own):
            done.append(Step(phase=name, do=own))
        else:
            done += own
    return done


def _parts(step: Step, long_gaps: set[Value]) -> bool:
    """A thread's steps stay in the phase in which it was spawned."""
    inner = step.do if step.do and step.kind in ("block", "open") else ()
    return (
        bool(step.barrier) or step.compute in long_gaps or any(_parts(s, long_gaps) for s in inner)
    )


def _within(steps: list[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        yield from _within(step.do or [])


def _name(steps: list[Step]) -> str:
    own = list(_within(steps))
    ways = sorted({step.direction for step in own if step.direction})
    return "_".join(ways) or "metadata" * any(step.file or step.sync for step in own)
