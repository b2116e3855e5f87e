"""The one way in which code reads and changes a Workload's steps and expressions."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from iotwin.support.errors import InputError
from iotwin.support.yaml_text import KeyPath
from iotwin.workload.expressions import Expression, Value, variables_in
from iotwin.workload.fields import Strict
from iotwin.workload.model import Workload
from iotwin.workload.steps import ON_OPEN_FILES, Kind, Step
from iotwin.workload.templates import Field, Reference, Template, template

SECTIONS = ("prepare", "steps")
_Part = TypeVar("_Part")


@dataclass(frozen=True)
class Site:
    """A step in its surroundings. `path` tells it from all others, and gives its place."""

    step: Step
    path: KeyPath
    team: str = "all"
    # What `let` has named here, the step's own included.
    lets: Mapping[str, Value] = field(default_factory=dict)
    # The file that the step acts on, if any, with its index spelt out.
    family: str | None = None
    index: Value = 0
    # The enclosing step that opened that file, unless the file stays open on its own.
    opening: KeyPath | None = None


Change = Callable[[Site], Step]


def nested(steps: Iterable[Step]) -> Iterator[Step]:
    """These steps and all below them, in program order."""
    for step in steps:
        yield step
        yield from nested(step.do or ())


def sites(workload: Workload) -> list[Site]:
    """Every step of both sections, in program order."""
    lasting: list[Site] = []
    found: list[Site] = []

    def visit(steps: list[Step], path: KeyPath, outer: Site | None, opens: list[Site]) -> None:
        lets, team = (outer.lets, outer.team) if outer else ({}, "all")
        for number, step in enumerate(steps):
            own = {**lets, **step.let} if step.let else lets
            if step.kind == "let":
                lets = own
            if hidden := own.keys() & {*(step.for_ or ()), step.found}:
                own = {name: value for name, value in own.items() if name not in hidden}
            site = _with_file(Site(step, (*path, number), step.by or team, own), opens, lasting)
            found.append(site)
            if step.do is not None:
                visit(step.do, (*site.path, "do"), site, [*opens, site] if step.open else opens)
            elif step.open:
                lasting.append(site)
            if step.reached in lets:
                lets = {name: value for name, value in lets.items() if name != step.reached}

    for section in SECTIONS:
        lasting.clear()
        visit(getattr(workload, section), (section,), None, [])
    return found


def _with_file(site: Site, opens: list[Site], lasting: list[Site]) -> Site:
    """The one named, else the innermost open one."""
    named = site.step.file
    if site.step.kind not in ON_OPEN_FILES:
        return site if named is None else replace(site, family=named.family, index=named.index or 0)
    for outer in (*reversed(opens), *lasting):
        if named is None or named.family == outer.family:
            index = outer.index if named is None or named.index is None else named.index
            opening = None if outer.step.do is None else outer.path
            return replace(site, family=outer.family, index=index, opening=opening)
    return site if named is None else replace(site, family=named.family, index=named.index or 0)


def rewrite(workload: Workload, change: Change) -> tuple[list[Step], list[Step]]:
    """`prepare` and `steps` with each step changed, inner ones first: `site.step` holds its changed
    body, and the rest of the site is as it was. What stays the same is shared, not copied."""
    by_path = {site.path: site for site in sites(workload)}

    def visit(steps: list[Step], path: KeyPath) -> list[Step]:
        changed = []
        for number, step in enumerate(steps):
            site = by_path[(*path, number)]
            body = visit(step.do or [], (*site.path, "do"))
            if any(new is not old for new, old in zip(body, step.do or (), strict=True)):
                site = replace(site, step=step.but(do=body))
            changed.append(change(site))
        return changed

    return visit(workload.prepare, ("prepare",)), visit(workload.steps, ("steps",))


def keep(site: Site) -> Step:
    return site.step


def by_kind(what: str, changes: Mapping[Kind, Change]) -> Change:
    """Refuses a step of a kind that is not listed, so that a new kind is never passed over."""

    def change(site: Site) -> Step:
        if site.step.kind not in changes:
            raise InputError(f"{what} cannot handle a step of the kind '{site.step.kind}'")
        return changes[site.step.kind](site)

    return change


def with_values(part: _Part, change: Callable[[Expression], Value], *, deep: bool = True) -> _Part:
    """Any part of a Workload with each expression changed, in templates and indices too. A step's
    body is included if `deep`."""

    def visit(given: Any) -> Any:
        if isinstance(given, Expression):
            return change(given)
        if isinstance(given, Reference | Field | Template):
            new = _with_inner_values(given, visit)
            return given if new == given else new
        inner: dict[Any, Any]
        if isinstance(given, Strict):
            inner = {key: v for key, v in given.given().items() if deep or key != "do"}
        elif isinstance(given, dict | list | tuple):
            inner = given if isinstance(given, dict) else dict(enumerate(given))
        else:
            return given
        changed = {key: new for key, old in inner.items() if (new := visit(old)) is not old}
        if not changed:
            return given
        if isinstance(given, Strict):
            return given.but(**changed)
        whole = inner | changed
        return whole if isinstance(given, dict) else type(given)(whole.values())

    result: _Part = visit(part)
    return result


def _with_inner_values(given: Reference | Field | Template, visit: Callable[[Any], Any]) -> object:
    if isinstance(given, Template):
        return template(*map(visit, given.parts))
    if isinstance(given, Field):
        return Field(visit(given.value), given.width)
    return Reference(given.family, visit(given.index))


def values_in(part: object, *, deep: bool = True) -> list[Expression]:
    found: list[Expression] = []

    def note(value: Expression) -> Expression:
        found.append(value)
        return value

    with_values(part, note, deep=deep)
    return found


def variables_of(workload: Workload) -> set[str]:
    """Every variable that it defines or uses."""
    names = {*workload.params, *variables_in(*values_in(workload))}
    for step in nested([*workload.prepare, *workload.steps]):
        names.update(step.defined)
    return names
