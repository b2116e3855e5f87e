"""The one way in which code reads and changes a Workload's steps and expressions."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeVar

from iotwin.support.errors import InputError
from iotwin.support.yaml_text import KeyPath
from iotwin.workload.expressions import SEATS, Expression, Value, substituted, variables_in
from iotwin.workload.fields import Strict
from iotwin.workload.model import Workload
from iotwin.workload.steps import ON_OPEN_FILES, Kind, Step
from iotwin.workload.templates import Field, Reference, Template

SECTIONS = ("prepare", "steps")
_Part = TypeVar("_Part")
_Leaf = TypeVar("_Leaf")
Lets = Mapping[str, Value | None]


class Sections(Protocol):
    """A Workload, or a Builder."""

    @property
    def prepare(self) -> list[Step]: ...

    @property
    def steps(self) -> list[Step]: ...


@dataclass(frozen=True, slots=True)
class Site:
    """A step in its surroundings. `path` tells it from all others, and gives its place."""

    step: Step
    path: KeyPath
    team: str = "all"
    # What `let` has named here, the step's own included; None if its value would differ here.
    lets: Lets = field(default_factory=dict)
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


def sites(workload: Sections) -> list[Site]:
    """Every step of both sections, in program order."""
    lasting: list[Site] = []
    found: list[Site] = []

    def visit(steps: list[Step], path: KeyPath, outer: Site | None, opens: list[Site]) -> None:
        lets, team = (outer.lets, outer.team) if outer else ({}, "all")
        for number, step in enumerate(steps):
            own = _hiding(lets, SEATS) if step.by not in (None, team) else lets
            for name, value in (step.let or {}).items():
                own = _hiding({**own, name: value}, {name}, stays=name)
            if step.kind == "let":
                lets = own
            if step.for_ or step.found:
                own = _hiding(own, {*(step.for_ or ()), step.found})
            site = _with_file(Site(step, (*path, number), step.by or team, own), opens, lasting)
            found.append(site)
            if step.do is not None:
                visit(step.do, (*site.path, "do"), site, [*opens, site] if step.open else opens)
            elif step.open:
                lasting.append(replace(site, index=_inlined(site.index, own)))
            if step.reached:
                lets = _hiding(lets, {step.reached})

    for section in SECTIONS:
        lasting.clear()
        visit(getattr(workload, section), (section,), None, [])
    return found


def _hiding(lets: Lets, names: Set[str | None], stays: str = "") -> Lets:
    """What is left of the lets where these names get other values."""
    return {
        name: None if value is None or names & variables_in(value) else value
        for name, value in lets.items()
        if name == stays or name not in names
    }


def _inlined(value: Value, lets: Lets) -> Value:
    """For use beyond the reach of the lets."""
    for name, meaning in reversed(list(lets.items())):
        value = value if meaning is None else substituted(value, {name: meaning})
    return value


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


def rewrite(workload: Sections, change: Change) -> tuple[list[Step], list[Step]]:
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
    return _with_each(Expression, part, change, deep)


def with_meanings(part: _Part, meanings: Mapping[str, Value]) -> _Part:
    """With values in place of variables. No step inside may define one of the variables again."""
    if not meanings:
        return part
    return with_values(part, lambda value: substituted(value, meanings))


def with_files(step: Step, change: Callable[[Reference], Reference]) -> Step:
    """With each file that the step itself names changed. `change` is given no index only where
    that means whichever file of the family is open."""
    default = None if step.kind in ON_OPEN_FILES else 0

    def changed(file: Reference) -> Reference:
        given = Reference(file.family, default) if file.index is None else file
        return file if (new := change(given)) == given else new

    return _with_each(Reference, step, changed, deep=False)


def _with_each(leaf: type[_Leaf], part: _Part, change: Callable[[_Leaf], Any], deep: bool) -> _Part:
    def visit(given: Any) -> Any:
        if isinstance(given, leaf):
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
        # A field stays one though it becomes a number: names are matched by their outlines.
        return Template(tuple(map(visit, given.parts)))
    if isinstance(given, Field):
        return Field(visit(given.value), given.width)
    return Reference(given.family, visit(given.index))


def values_in(part: object) -> list[Expression]:
    found: list[Expression] = []

    def note(value: Expression) -> Expression:
        found.append(value)
        return value

    with_values(part, note)
    return found


def variables_of(workload: Workload) -> set[str]:
    """Every variable that it defines or uses."""
    names = {*workload.params, *variables_in(*values_in(workload))}
    for step in nested([*workload.prepare, *workload.steps]):
        names.update(step.defined)
    return names
