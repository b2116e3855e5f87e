"""Renames the variables that hide others, so that an expression means the same further inside."""

from collections.abc import Mapping

from iotwin.workload.builder import Builder
from iotwin.workload.expressions import SEATS, Expression, Value, substituted, variables_in
from iotwin.workload.steps import Step
from iotwin.workload.visitor import nested, with_meanings


def end_shadowing(builder: Builder) -> None:
    """Also names the index of an open file, if a `by` inside would give it another value."""
    builder.prepare, builder.steps = (
        _Scope(builder, set(builder.params), {}).steps(steps)
        for steps in (builder.prepare, builder.steps)
    )


class _Scope:
    def __init__(self, builder: Builder, visible: set[str], renamed: dict[str, Expression]) -> None:
        self.builder = builder
        self.visible = visible
        self.renamed = renamed

    def define(self, name: str) -> str:
        if name in self.visible:
            self.renamed[name] = self.builder.variable(name)
        self.visible.add(name)
        return self.renamed[name].name if name in self.renamed else name

    def define_all(self, given: Mapping[str, Value] | None) -> dict[str, Value] | None:
        values = {}
        for name, value in (given or {}).items():
            meaning = substituted(value, self.renamed)
            values[self.define(name)] = meaning
        return None if given is None else values

    def steps(self, steps: list[Step]) -> list[Step]:
        return list(map(self.step, steps))

    def step(self, step: Step) -> Step:
        """Names come into reach in the order in which lowering resolves them."""
        is_let = step.kind == "let"
        own = self if is_let else _Scope(self.builder, set(self.visible), dict(self.renamed))
        given = step.given()
        fields: dict[str, object] = {"let": own.define_all(step.let)}
        before_loop = {key: given[key] for key in given.keys() & {"if_", "instance", "deadline"}}
        fields |= with_meanings(before_loop, own.renamed)
        fields["for_"] = own.define_all(step.for_)
        action = {key: given[key] for key in given.keys() - fields.keys() - {"do"}}
        fields |= with_meanings(action, own.renamed)
        fields["found"] = step.found and own.define(step.found)
        fields["do"] = step.do and own.steps(step.do)
        fields["reached"] = step.reached and self.define(step.reached)
        if changes := {key: new for key, new in fields.items() if new != getattr(step, key)}:
            step = step.but(**changes)
        if not (file := step.open) or SEATS.isdisjoint(variables_in(file.index or 0)):
            return step
        if not any(inner.by for inner in nested(step.do or ())):
            return step
        index = self.builder.variable("file")
        return step.around(step.action().but(let={index.name: file.index}, open=file[index]))
