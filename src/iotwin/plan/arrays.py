"""Turns the steps on datasets into Plan nodes."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

from iotwin.plan import program as nodes
from iotwin.plan.declarations import noise_of
from iotwin.plan.program import ALL_NOISE, INDEX_SLOT, NO_LIMIT, Family, Team
from iotwin.plan.scope import Scope
from iotwin.plan.terms import Term, constant, slot
from iotwin.support.errors import InputError
from iotwin.workload.expressions import POINT, UNLIMITED, Value, variables_in
from iotwin.workload.model import Workload
from iotwin.workload.steps import Access, Define, Filters
from iotwin.workload.templates import Template
from iotwin.workload.visitor import nested

Target = tuple[int, Family, Term, Team]
"""The leading fields of a node on an open file."""
_Setting = TypeVar("_Setting")


def definition(define: Define, target: Target, scope: Scope) -> nodes.Define:
    def limit(value: Value) -> Term:
        return constant(NO_LIMIT) if value == UNLIMITED else scope.number(value)

    noise_of(define.compressibility, scope)
    filters = define.filters or Filters()
    return nodes.Define(
        *target,
        name=scope.template(define.name),
        attribute=None if define.attribute is None else scope.template(define.attribute),
        type=define.type,
        shape=None if define.shape is None else list(map(scope.number, define.shape)),
        chunks=None if define.chunks is None else list(map(scope.number, define.chunks)),
        limit=None if define.limit is None else list(map(limit, define.limit)),
        deflate=filters.deflate,
        shuffle=filters.shuffle,
        fletcher32=filters.fletcher32,
        fill=define.fill,
        fill_time=define.fill_time or ("never" if define.fill is None else "if_set"),
        allocate=define.allocate or ("incremental" if filters.given() else "early"),
    )


class Slabs:
    """What an access leaves out, it takes from the Workload's definitions."""

    def __init__(self, workload: Workload) -> None:
        self.workload = workload

    def node(self, access: Access, writing: bool, target: Target, scope: Scope) -> nodes.Slab:
        def dimensions(given: object, default: int) -> list[Term]:
            values = given if isinstance(given, list) else [default] * len(access.count or ())
            return list(map(scope.number, values))

        assert access.name is not None
        return nodes.Slab(
            *target,
            writing=writing,
            name=scope.template(access.name),
            type=access.type or self._defined(access.name, "type", lambda one: one.type),
            start=dimensions(access.start, 0),
            count=dimensions(access.count, 1),
            stride=dimensions(access.stride if access.stride else access.block, 1),
            block=dimensions(access.block, 1),
            collective=access.collective,
            points=None if access.points is None else scope.number(access.points),
            at=None if access.at is None else _place_of_point(access.at, scope),
            is_shuffled=access.order == "shuffled",
            release=None if access.release is None else scope.number(access.release),
            noise=self._noise(access.name, access.compressibility, target[1], scope),
        )

    def _noise(
        self, name: Template, given: Value | None, family: Family, scope: Scope
    ) -> int | None:
        if given is None and "compressibility" in self._keys_in_use:
            given = self._defined(name, "compressibility", lambda one: one.compressibility)
        noise = family.noise if given is None else noise_of(given, scope)
        # The engine's usual data repeats itself enough to shrink once it is shuffled.
        return ALL_NOISE if noise is None and "filters" in self._keys_in_use else noise

    @cached_property
    def _datasets(self) -> list[Define]:
        defines = (step.define for step in nested([*self.workload.prepare, *self.workload.steps]))
        return [one for one in defines if one and one.shape is not None and one.attribute is None]

    @cached_property
    def _keys_in_use(self) -> set[str]:
        return {key for define in self._datasets for key in define.given()}

    def _defined(self, name: Template, key: str, of: Callable[[Define], _Setting]) -> _Setting:
        """Of the datasets that are defined under a name like this one."""

        def outline(given: Template) -> str:
            return "".join(p if isinstance(p, str) else "{}" for p in given.parts).strip("/")

        alike = [define for define in self._datasets if outline(define.name) == outline(name)]
        settings = set(map(of, alike or self._datasets))
        if len(settings) != 1:
            what = "element type" if key == "type" else key
            raise InputError(f"the {what} of '{name}' is not clear", remedy=f"Give '{key}'.")
        return settings.pop()


def _place_of_point(at: Value, scope: Scope) -> Term:
    if POINT.name in variables_in(at) & {*scope.variables, *scope.fractions}:
        raise InputError("in 'at', 'point' is the point's number", remedy="Rename the other one.")
    return scope.with_built_ins(point=slot(INDEX_SLOT)).number(at)
