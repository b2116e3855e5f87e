"""A Workload under change, with its latest Plan and what has been lost so far."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from copy import copy

from pydantic import ValidationError

from iotwin.plan.declarations import Binding, parameters
from iotwin.plan.plan import Plan, lower_for_any_layout
from iotwin.plan.terms import Ints
from iotwin.support.errors import InputError
from iotwin.workload import visitor
from iotwin.workload.backends import Ability, can
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import INDEX, Value, substituted, with_products_rounded
from iotwin.workload.formulas import Axis, formula
from iotwin.workload.model import Workload, describe_place
from iotwin.workload.shadowing import end_shadowing
from iotwin.workload.steps import THREAD_CALLS, Kind, Step
from iotwin.workload.visitor import Change, Site, by_kind, keep

Changes = Mapping[Kind, Change]
ByIndex = Callable[[Value], Value]

# Transforms refuse a kind of step that is in none of these. The first kinds have no place inside
# a file, so a pass keeps them unless it says otherwise. It must say what becomes of the others.
_PLACELESS: tuple[Kind, ...] = (
    *("let", "block", "compute", "barrier", "open", "await", "publish", "close", "sync"),
    *THREAD_CALLS,
    *("stat", "mkdir", "rmdir", "unlink", "evict", "rename", "lookup", "list", "link", "touch"),
    "syncfs",
    "complete",
)
KEEP_BYTES: Changes = {"bytes": keep, "seek": keep, "truncate": keep}
KEEP_ARRAYS: Changes = {"array": keep, "define": keep, "extend": keep}
KEEP_CONTENTS: Changes = {**KEEP_BYTES, **KEEP_ARRAYS}

_SOURCE = "the variant"
# After this many families have had to be left out one at a time, all are.
_MOST_RETREATS = 12


class Draft(Builder):
    """No variable of a draft hides another, so a pass may use an outer value at an inner step.
    Every value in it is already rounded, so a pass may multiply it."""

    def __init__(self, workload: Workload, plan: Plan | None = None) -> None:
        """`plan` saves lowering the Workload again."""
        super().__init__(workload)
        self.losses: list[str] = []
        self.rewrite(KEEP_CONTENTS)
        end_shadowing(self)
        if fractions := parameters(workload, Binding())[0].fractions.keys():
            with _refusing_invalid():
                self.files, self.prepare, self.steps = visitor.with_values(
                    (self.files, self.prepare, self.steps),
                    lambda value: with_products_rounded(value, fractions),
                )
        self.plan = plan or self.lower()
        if self.plan.own_outlines:
            raise InputError(
                "the files of a long 'alike' loop cannot be transformed",
                remedy="Change the job with -n and --set.",
            )

    @property
    def is_graph(self) -> bool:
        """Beside steps, a graph only describes them."""
        return self.graph is not None and not self.steps

    def can(self, family: str | None, ability: Ability) -> bool:
        return family is not None and can(self.files[family].api, ability)

    def able(self, families: Collection[str], ability: Ability) -> set[str]:
        return {name for name in families if self.can(name, ability)}

    def sites(self, families: Collection[str] | None = None) -> list[Site]:
        return [s for s in visitor.sites(self) if families is None or s.family in families]

    def rewrite(self, changes: Changes, families: Collection[str] | None = None) -> None:
        """Changes the steps on these families, or all steps, each by its kind."""
        change = by_kind("a transform", {**dict.fromkeys(_PLACELESS, keep), **changes})
        if families is None:
            self.rewrite_all(change)
        elif families:
            self.rewrite_all(lambda site: change(site) if site.family in families else site.step)

    def rewrite_all(self, change: Change) -> None:
        """For a change that is the same for steps of every kind."""
        with _refusing_invalid():
            self.prepare, self.steps = visitor.rewrite(self, change)

    def substitute(self, meanings: Mapping[str, Value]) -> None:
        """Puts values in place of variables, everywhere."""
        parts = ("params", "requirements", "teams", "files", "tables", "graph", "prepare", "steps")
        with _refusing_invalid():
            for part in (*parts, "queues"):
                setattr(self, part, visitor.with_meanings(getattr(self, part), meanings))

    def change_family(self, name: str, **changes: object) -> None:
        with _refusing_invalid():
            self.files[name] = self.files[name].but(**changes)

    def lookup(self, stem: str, values: Ints) -> ByIndex:
        """Gives an expression for `values[index]`. A table is added only if that is asked for."""
        entry: Value = 0
        declared_in = None

        def at(index: Value) -> Value:
            nonlocal entry, declared_in
            # A return to a checkpoint takes the table away.
            if declared_in is not self.tables:
                entry, declared_in = formula(self, stem, values, [Axis(INDEX)]), self.tables
            return substituted(entry, {INDEX.name: index})

        return at

    def lose(self, loss: str, families: Collection[str] | None = None) -> None:
        """With `families`, a loss that concerns them, and none if there are none."""
        if families is not None:
            if not families:
                return
            names = sorted(families)
            more = f" and {len(names) - 4} more" if len(names) > 4 else ""
            loss += f" ({', '.join(names[:4])}{more})"
        if (sentence := loss + ".") not in self.losses:
            self.losses.append(sentence)

    def lower(self) -> Plan:
        """Checks the draft as it stands, and makes it the current `plan`."""
        self.plan = lower_for_any_layout(self.build(_SOURCE), Binding())
        return self.plan

    def culprit(self, error: InputError) -> Site | None:
        """The step that lowering refused."""
        at_fault = (s for s in self.sites() if describe_place(_SOURCE, {}, s.path) == error.place)
        return next(at_fault, None)

    def checkpoint(self) -> Callable[[], None]:
        """A function that undoes all changes since now. Steps and families are immutable."""

        def copied(state: Mapping[str, object]) -> dict[str, object]:
            return {key: copy(v) if isinstance(v, dict | list) else v for key, v in state.items()}

        saved = copied(vars(self))
        return lambda: vars(self).update(copied(saved))

    def attempt(self, change: Callable[[], object]) -> bool:
        """Keeps a change unless it raises InputError."""
        restore = self.checkpoint()
        try:
            change()
        except InputError:
            restore()
            return False
        return True

    def where_possible(self, change: Callable[[set[str]], object], families: set[str]) -> set[str]:
        """Changes as many of the families as will lower, and returns those left out."""
        restore, chosen = self.checkpoint(), set(families)
        while True:
            try:
                change(chosen)
                return families - chosen
            except InputError as error:
                if not chosen:
                    raise
                site = self.culprit(error)
                if site and site.family in chosen and len(families - chosen) < _MOST_RETREATS:
                    chosen = chosen - {site.family}
                else:
                    chosen = set()
                restore()


def preceding_body(opening: Step, *steps: Step) -> Step:
    """An open that runs these steps as soon as the file is open."""
    if opening.do is None:
        return opening.around(opening.action(), *steps)
    return opening.but(do=[*steps, *opening.do])


@contextmanager
def _refusing_invalid() -> Iterator[None]:
    """A change may exceed a limit of the language, such as that on an expression's depth."""
    try:
        yield
    except ValidationError as failure:
        raise InputError(failure.errors()[0]["msg"].removeprefix("Value error, ")) from None
