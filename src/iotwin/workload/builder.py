"""The one way in which code makes a Workload: declarations under names that cannot clash."""

from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import count
from typing import Any, TypeVar

from iotwin.workload.expressions import RESERVED, Expression, Lookup, Value, variable
from iotwin.workload.model import FORMAT_VERSION, FileFamily, Requirement, Team, Workload
from iotwin.workload.steps import Step
from iotwin.workload.tables import columns_text, table_text
from iotwin.workload.templates import Reference
from iotwin.workload.validation import validate
from iotwin.workload.visitor import variables_of

EVERYONE = "all"
_Declared = TypeVar("_Declared")


class Builder:
    """Starts empty, or with all that another Workload holds. A name that is given is a wish:
    use what is returned."""

    def __init__(self, base: Workload | None = None) -> None:
        self.base = base = base or Workload(iotwin=FORMAT_VERSION, ranks=1, steps=[])
        self.ranks, self.seed, self.verify = base.ranks, base.seed, base.verify
        self.description, self.graph = base.description, base.graph
        self.hold_memory, self.startup = base.hold_memory, base.startup
        self.notes, self.lacks, self.fit = list(base.notes), list(base.lacks), list(base.fit)
        self.params, self.requirements = dict(base.params), list(base.require)
        self.teams, self.files, self.queues = dict(base.teams), dict(base.files), dict(base.queues)
        self.tables, self.names = dict(base.tables), dict(base.names)
        self.prepare, self.steps = list(base.prepare), list(base.steps)
        self.training = base.training
        self._variables: set[str] | None = None
        self._table_names = {text: n for n, text in self.tables.items() if isinstance(text, str)}

    def param(self, name: str, value: Value) -> Expression:
        """Users set it by this name, so it is kept."""
        self.params[name] = value
        return variable(name)

    def variable(self, stem: str) -> Expression:
        """For a loop or a `let` around values from the base, none of which it can hide."""
        if self._variables is None:
            self._variables = {"i", *RESERVED, *variables_of(self.base)}
        name = _free(stem, self._variables, self.params)
        self._variables.add(name)
        return variable(name)

    def require(self, that: Value, otherwise: str) -> None:
        if (requirement := Requirement(that=that, otherwise=otherwise)) not in self.requirements:
            self.requirements.append(requirement)

    def team(self, stem: str, team: Team) -> str:
        """Asking again with the same stem and team gives the same one."""
        return _declare(self.teams, stem, team, {EVERYONE})

    def alone(self) -> str:
        """The team in which each rank is on its own."""
        return self.team("alone", Team(size=1))

    def family(self, stem: str, family: FileFamily) -> Reference:
        return Reference(_declare(self.files, stem, family, self.names))

    def table(self, stem: str, values: Iterable[Value]) -> Lookup:
        """Of numbers, sizes or durations. Equal tables are stored once."""
        return self._table(stem, table_text(values))

    def columns(self, stem: str, columns: Mapping[str, Iterable[Value]]) -> Lookup:
        return self._table(stem, columns_text(columns))

    def _table(self, stem: str, text: str) -> Lookup:
        if self.tables.get(self._table_names.get(text, "")) != text:
            self._table_names[text] = _free(stem, self.tables, self.names, self.files)
            self.tables[self._table_names[text]] = text
        return Lookup(self._table_names[text])

    def name_list(self, stem: str, names: list[str] | str) -> Lookup:
        """Text for templates: a list, or block text with a name on each line."""
        return Lookup(_declare(self.names, stem, names, self.tables))

    def add(self, *steps: Step) -> None:
        self.steps += steps

    def build(self, source: str | None = None) -> Workload:
        """`source` is what its errors name; by default that of the base."""
        source = source or self.base.source
        fields: dict[str, Any] = {name: getattr(self, name, None) for name in Workload.model_fields}
        fields |= {"iotwin": FORMAT_VERSION, "require": self.requirements}
        return validate(Workload, fields, source).located(source)


def _numbered(stem: str) -> Iterator[str]:
    return (f"{stem}{number if number > 1 else ''}" for number in count(1))


def _free(stem: str, *taken: Container[str]) -> str:
    return next(name for name in _numbered(stem) if not any(name in group for group in taken))


def _declare(
    declared: dict[str, _Declared], stem: str, value: _Declared, taken: Container[str]
) -> str:
    name = next(n for n in _numbered(stem) if n not in taken and declared.get(n, value) == value)
    declared[name] = value
    return name
