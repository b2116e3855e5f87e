"""A Workload under change, as plain data, with what has been lost so far."""

from collections.abc import Callable, Collection, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from iotwin.plan.declarations import Binding
from iotwin.plan.plan import Plan, lower_for_any_layout
from iotwin.plan.terms import Ints
from iotwin.support.errors import InputError
from iotwin.transform.algebra import Value, operand, plus, split_reference, times
from iotwin.transform.fields import Data
from iotwin.workload.tables import table_text
from iotwin.workload.validation import make_workload

_SOURCE = "the variant"
MODIFIERS = (
    *("by", "let", "if", "phase", "instance", "turns"),
    *("for", "deadline", "catch_up", "reached"),
)
ON_OPEN_FILES = ("read", "write", "define", "sync", "meta")
META_CALLS = ("stat", "mkdir", "rmdir", "unlink", "evict", "rename")
# After this many families have had to be left out one at a time, all are.
_MOST_RETREATS = 12


@dataclass(frozen=True)
class Site:
    """A step in its surroundings. `family` and `index` name the file that it acts on, if any."""

    step: Data
    siblings: list[Data]
    place: str
    team: str = "all"
    lets: Mapping[str, Value] = field(default_factory=dict)
    family: str | None = None
    index: Value = 0
    # The enclosing step that opened the file, unless the file stays open on its own.
    opening: Data | None = None

    @property
    def direction(self) -> str | None:
        return next((key for key in ("read", "write") if key in self.step), None)

    @property
    def access(self) -> Data:
        """Empty unless the step reads or writes."""
        access: Data = self.step.get(self.direction or "", {})
        return access

    @property
    def moves_bytes(self) -> bool:
        return bool(self.access) and "name" not in self.access

    def become(self, *steps: Data) -> None:
        """Puts these in place of the step's action, under the same modifiers."""
        for key in ON_OPEN_FILES:
            self.step.pop(key, None)
        self.step["do"] = list(steps)

    def precede_body(self, *steps: Data) -> None:
        """Of an open: runs these as soon as the file is open."""
        if "do" in self.step:
            self.step["do"][:0] = steps
        else:
            keys = [key for key in ("open", "mode", "wait", "found") if key in self.step]
            self.step["do"] = [{key: self.step.pop(key) for key in keys}, *steps]

    def only_if(self, condition: Value) -> None:
        given = self.step.get("if")
        self.step["if"] = condition if given is None else f"{operand(given)} and {condition}"


class Draft:
    def __init__(self, data: Data) -> None:
        self.data = data
        self.losses: list[str] = []
        self.lower()

    @property
    def files(self) -> dict[str, Data]:
        files: dict[str, Data] = self.data.get("files", {})
        return files

    @property
    def is_graph(self) -> bool:
        """Beside steps, a graph only describes them."""
        return "graph" in self.data and not self.data.get("steps")

    def api(self, family: str | None) -> str:
        return "" if family is None else str(self.files[family].get("api", "posix"))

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
        """Checks the data as it stands, and makes it the current `plan`."""
        self.plan = lower_for_any_layout(make_workload(self.data, _SOURCE), Binding())
        return self.plan

    def checkpoint(self) -> Callable[[], None]:
        """A function that undoes all changes since now."""
        data, plan, losses = deepcopy(self.data), self.plan, list(self.losses)

        def restore() -> None:
            self.data, self.plan, self.losses = deepcopy(data), plan, list(losses)

        return restore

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
                culprits = {s.family for s in self.sites() if s.place == error.place} & chosen
                is_hopeless = not culprits or len(families - chosen) >= _MOST_RETREATS
                chosen = set() if is_hopeless else chosen - culprits
                restore()

    def declare(self, section: str, stem: str, value: Any) -> str:
        """The name of a team or table with this content, which is added if it is new."""
        declared = self.data.setdefault(section, {})
        name = stem
        for number in range(2, len(declared) + 3):
            if declared.setdefault(name, value) == value:
                break
            name = f"{stem}{number}"
        return name

    def lookup(self, stem: str, values: Ints) -> Callable[[Value], Value]:
        """Gives an expression for `values[index]`: a formula if one fits, else a table's entry."""
        first, positions = int(values[0]), np.arange(len(values))
        changes = np.flatnonzero(values != first)
        if not len(changes):
            return lambda index: first
        run, step = int(changes[0]), int(values[changes[0]]) - first
        returns = np.flatnonzero(values[run:] == first)
        period = int(returns[0]) + run if len(returns) else len(values)
        if np.array_equal(values, first + positions % period // run * step):
            suffix = f"%{period}" * (period < len(values)) + f"//{run}" * (run > 1)
            return lambda index: plus(times(operand(index) + suffix, step), first)
        if not np.array_equal(values, values[positions % period]):
            period = len(values)
        text, suffix = table_text(values[:period].tolist()), f"%{period}" * (period < len(values))
        return lambda index: f"{self.declare('tables', stem, text)}[{operand(index)}{suffix}]"

    def sites(self) -> list[Site]:
        """Every step of both sections, in program order."""
        lasting: list[tuple[str, Value]] = []
        return [
            site
            for section in ("prepare", "steps")
            for site in _sites(
                self.data.get(section, []), Site({}, [], ""), f"{_SOURCE}, {section}", (), lasting
            )
        ]


def _sites(
    steps: list[Data],
    outer: Site,
    place: str,
    opens: tuple[Site, ...],
    lasting: list[tuple[str, Value]],
) -> Iterator[Site]:
    lets = outer.lets
    for number, step in enumerate(steps):
        own = {**lets, **step["let"]} if "let" in step else lets
        if step.keys() == {"let"}:
            lets = own
        if own.keys() & step.get("for", {}).keys():
            own = {name: value for name, value in own.items() if name not in step["for"]}
        site = Site(step, steps, f"{place}[{number}]", step.get("by", outer.team), own)
        site = _with_file(site, opens, lasting)
        yield site
        if "open" in step and "do" not in step:
            lasting.append((str(site.family), site.index))
        inner = (*opens, site) if "open" in step else opens
        yield from _sites(step.get("do", []), site, f"{site.place}.do", inner, lasting)


def _with_file(site: Site, opens: tuple[Site, ...], lasting: list[tuple[str, Value]]) -> Site:
    """Finds the file as lowering does: the one named, else the innermost open one."""
    step = site.step
    named = [step.get(key) for key in ("open", "await")]
    named += [step.get("meta", {}).get(call) for call in META_CALLS]
    named += [] if "close" in step else [step.get("publish")]
    if reference := next((text for text in named if isinstance(text, str)), None):
        family, index = split_reference(reference)
        return replace(site, family=family, index=index or 0)
    actions = [step[key] for key in ON_OPEN_FILES if key in step]
    if not actions and "close" not in step:
        return site
    family, index = split_reference(step.get("close") or actions[0].get("file", ""))
    for outer in reversed(opens):
        if family in ("", outer.family):
            return replace(
                site, family=outer.family, index=index or outer.index, opening=outer.step
            )
    family, opened = next((file for file in lasting if family in ("", file[0])), (family, 0))
    return replace(site, family=family, index=index or opened)
