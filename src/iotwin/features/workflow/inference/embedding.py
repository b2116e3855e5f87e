"""One job's twin as a task of a larger Workload: renamed, moved to its ranks, and in phases."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from iotwin.plan.graph.expansion import COMPUTE, DATA, OTHER_IO, READ, WRITE
from iotwin.support.errors import InputError
from iotwin.workload.builder import EVERYONE, Builder
from iotwin.workload.expressions import (
    INDEX,
    RANK,
    RANKS,
    Expression,
    Lookup,
    Value,
    rewritten,
    tree,
)
from iotwin.workload.model import FileFamily, Team, Workload
from iotwin.workload.shadowing import end_shadowing
from iotwin.workload.steps import META_CALLS, Kind, Step
from iotwin.workload.tables import table_text
from iotwin.workload.templates import Reference, template
from iotwin.workload.visitor import Site, by_kind, nested, rewrite, with_files, with_values

# The files that the graph lists are one set, whichever job and interface reaches them.
LISTED_FILES = FileFamily(
    path=template("d", INDEX // 1000, "/file", INDEX), root=template("file", INDEX)
)

# The phase that each kind of step counts towards. That of an access is its direction.
_WORK: dict[Kind, str | None] = {
    **dict.fromkeys(("let", "block", "await", "publish", "barrier", "bytes", "array")),
    **dict.fromkeys(("spawn", "join")),
    **dict.fromkeys(("open", "close", "complete", *META_CALLS), OTHER_IO),
    **dict.fromkeys(("sync", "define", "extend"), WRITE),
    "compute": COMPUTE,
}
_Part = TypeVar("_Part")


class Embedding:
    """`listed` gives, for each family that the graph lists, the data item of each of its files.

    All that the twin declares begins with the job's name, and so clashes with no other job's.
    """

    def __init__(
        self,
        twin: Workload,
        name: str,
        number: int,
        ranks: range,
        listed: Mapping[str, Mapping[int, int]],
    ) -> None:
        if twin.prepare and listed:
            raise InputError("a twin with 'prepare' steps cannot pass files on", place=twin.source)
        self.twin = Builder(twin)
        end_shadowing(self.twin)
        self.name = name
        self.number = number
        self.ranks = ranks
        self.listed = listed
        self.params = {own: self.twin.variable(f"{name}_{own}") for own in twin.params}
        self.meanings = {**self.params, RANKS.name: len(ranks), RANK.name: RANK - ranks.start}

    def add_to(self, whole: Builder) -> list[Step]:
        """Adds the twin's declarations and preparation, and returns its steps."""
        twin = self.twin
        for own, value in twin.params.items():
            whole.param(self.params[own].name, self.moved(value))
        for own, team in {EVERYONE: Team(), **twin.teams}.items():
            whole.teams[self.team_name(own)] = self.team(self.moved(team))
        for own, family in twin.files.items():
            whole.files[self.family_name(own)] = self.family(own, family)
        whole.tables |= {f"{self.name}_{own}": self.moved(t) for own, t in twin.tables.items()}
        for own, rows in self.listed.items():
            items = (rows.get(index, 0) for index in range(max(rows) + 1))
            whole.tables[self.items(own).name] = table_text(items)
        whole.names |= {f"{self.name}_{own}": names for own, names in twin.names.items()}
        prepare, steps = rewrite(twin, by_kind("a workflow", dict.fromkeys(_WORK, self.step)))
        whole.prepare += [Step(by=self.name, do=prepare)] if prepare else []
        return list(map(self.in_phases, steps))

    def team_name(self, name: str) -> str:
        return self.name if name == EVERYONE else f"{self.name}_{name}"

    def family_name(self, name: str) -> str:
        return f"{DATA}_{self.name}_{name}" if name in self.listed else f"{self.name}_{name}"

    def items(self, family: str) -> Lookup:
        return Lookup(f"items_{self.name}_{family}")

    def team(self, team: Team) -> Team:
        count = len(self.ranks) - team.from_ if team.count is None else team.count
        return team.but(from_=self.ranks.start + team.from_, count=count)

    def family(self, name: str, family: FileFamily) -> FileFamily:
        family = self.moved(family, hidden=INDEX.name)
        if name in self.listed:
            return family.without("origin", "size", "count", "place", "root").but(
                **LISTED_FILES.given()
            )
        is_top = str(family.path) == "."
        return family.but(path=template(self.name, *() if is_top else ("/", family.path)))

    def moved(self, part: _Part, hidden: str = "") -> _Part:
        """In the names of the whole. A step's body is left out."""

        def change(node: Expression) -> Value | None:
            if node.kind in ("index", "table"):
                rows = tuple(tree(rewritten(row, change)) for row in node.operands)
                return replace(node, name=f"{self.name}_{node.name}", operands=rows, text="")
            is_variable = node.kind == "name" and node.name != hidden
            return self.meanings.get(node.name) if is_variable else None

        return with_values(part, lambda value: rewritten(value, change), deep=False)

    def file(self, file: Reference) -> Reference:
        is_listed = file.family in self.listed and file.index is not None
        index = self.items(file.family)[file.index or 0] if is_listed else file.index
        return Reference(self.family_name(file.family), index)

    def step(self, site: Site) -> Step:
        """Without its own phase."""
        step = with_files(self.moved(site.step), self.file)
        if not (step.by or step.barrier or step.phase is not None):
            return step
        by, barrier = (team and self.team_name(team) for team in (step.by, step.barrier))
        return step.but(by=by, barrier=barrier, phase=None, instance=None)

    def in_phases(self, step: Step) -> Step:
        """Each row is to hold one kind of work, and one file where the steps allow."""
        steps = list(nested([step]))
        work = {inner.direction or _WORK[inner.kind] for inner in steps} - {None}
        if step.do is not None and (not step.open or COMPUTE in work):
            return step.but(do=list(map(self.in_phases, step.do)))
        if not work:
            return step
        if READ in work:
            phase = OTHER_IO if any(inner.write for inner in steps) else READ
        else:
            phase = next(phase for phase in (COMPUTE, WRITE, OTHER_IO) if phase in work)
        if step.open and step.for_:
            return step.around(step.action().but(phase=phase, instance=self.number))
        return step.but(phase=phase, instance=self.number)
