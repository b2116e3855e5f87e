"""Short spellings of the steps that code builds most. `modifiers` are further keys of a Step."""

from collections.abc import Mapping
from typing import Any, Literal

from iotwin.workload.expressions import Expression, Value
from iotwin.workload.steps import Access, Define, Meta, MetaCall, Step, Sync
from iotwin.workload.templates import Reference

Direction = Literal["read", "write"]

BARRIER = Step(barrier="all")
FSYNC = Step(sync=Sync())


def named(values: Mapping[Expression, Value]) -> dict[str, Value]:
    """For the keys `let` and `for`."""
    return {variable.name: value for variable, value in values.items()}


def let(values: Mapping[Expression, Value]) -> Step:
    return Step(let=named(values))


def loop(counter: Expression, count: Value, *body: Step, **modifiers: Any) -> Step:
    return Step(for_={counter.name: count}, do=list(body), **modifiers)


def repeated(counter: Expression, count: Value, step: Step) -> Step:
    """The step with a `for` of its own, which lies inside its `by`, `let`, `if` and `phase`."""
    return step.but(for_={counter.name: count})


def move(direction: Direction, access: Access, **modifiers: Any) -> Step:
    modifiers[direction] = access
    return Step(**modifiers)


def define(
    access: Access, shape: list[Value], chunks: list[Value] | None = None, **modifiers: Any
) -> Step:
    """Creates the dataset that the access names."""
    keys = {key: value for key, value in access.given().items() if key in Define.model_fields}
    return Step(define=Define(**keys, shape=shape, chunks=chunks), **modifiers)


def meta(call: MetaCall, file: Reference, **modifiers: Any) -> Step:
    keys: dict[str, Any] = {call: file}
    return Step(meta=Meta(**keys), **modifiers)
