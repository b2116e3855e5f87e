"""Steps as the data of a Workload, folded into loops."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from iotwin.fit.repeats import Loop, fold, length_of
from iotwin.fit.trace.contents import Numbers
from iotwin.fit.trace.formulas import Formulas, Integers
from iotwin.fit.trace.merging import BARRIER, Family, Step
from iotwin.support.errors import InputError
from iotwin.support.units import duration_literal
from iotwin.workload.tables import table_text

MAX_STEPS = 100_000
# A sleep overshoots by about 0.1 ms, so gaps under this many nanoseconds are saved up.
LEAST_GAP = 1_000_000

_INDICES = ("j", "k", "l", "m", "n", "p", "q", "r")

Data = dict[str, Any]


class Writer:
    """Gathers the teams, files and tables that its steps refer to."""

    def __init__(self, ranks: int) -> None:
        self._ranks = ranks
        self._formulas = Formulas()
        self._families: dict[Family, str] = {}
        self._written = 0
        self._teams: dict[str, Data] = {}

    def declarations(self) -> Data:
        files = {
            name: {"path": "f{i}.h5", "api": "hdf5"}
            | ({"collective_metadata": True} if family.has_collective_metadata else {})
            for family, name in self._families.items()
        }
        tables = {name: table_text(v.tolist()) for name, v in self._formulas.tables.items()}
        return {"teams": self._teams, "files": files, "tables": tables}

    def write(self, steps: Sequence[Step]) -> list[Data]:
        nodes = fold(
            [(step.outline, step.ranks) for step in steps], lambda key: key[0].verb == "open"
        )
        return self._body(steps, nodes, np.zeros((), np.int64))[0]

    def _body(
        self, steps: Sequence[Step], nodes: Sequence[Loop | None], places: Integers
    ) -> tuple[list[Data], float]:
        """The steps, and the short gaps of one pass that are still to be slept. `places` holds
        where in `steps` each pass begins, with an axis for each loop around."""
        written: list[Data] = []
        saved = 0.0
        for node in nodes:
            if node is None:
                made, gap = self._step(
                    [steps[place] for place in places.ravel().tolist()], places.shape
                )
            else:
                passes = places[..., None] + node.stride * np.arange(node.count)
                inner, gap = self._body(steps, node.body, passes)
                made = [{"for": {_INDICES[places.ndim]: node.count}, "do": inner}]
                gap *= node.count
            if (saved := saved + gap) >= LEAST_GAP:
                written.append({"compute": _duration(saved)})
                saved = 0
            written += made
            places = np.asarray(places + length_of(node))
        return written, saved

    def _step(self, passes: list[Step], counts: tuple[int, ...]) -> tuple[list[Data], float]:
        outline, ranks, _ = passes[0]
        self._written += 1
        if self._written > MAX_STEPS:
            raise InputError(
                f"its calls repeat too little to fold into {MAX_STEPS:,} steps",
                remedy="Trace fewer steps or ranks.",
            )
        if outline is BARRIER:
            return [{"barrier": "all"}], 0
        numbers = np.array([step.numbers for step in passes], np.int64)
        gaps, *columns = np.moveaxis(numbers.reshape(*counts, len(ranks), -1), -1, 0)
        indices = _INDICES[: len(counts)]
        values = (self._formulas.express(column, indices, ranks) for column in columns)

        file = f"{self._family(outline.family)}[{next(values)}]"
        names = [_numbered(letter, next(values)) for letter in outline.letters]
        fields = {key: [next(values) for _ in range(size)] for key, size in outline.fields}
        options = dict(outline.options)
        step: Data
        if outline.verb == "open":
            step = {"open": file, **options}
        elif outline.verb == "close":
            step = {"close": file}
        elif outline.verb == "sync":
            step = {"sync": {"to": "library", "file": file}}
        else:
            verb = "define" if outline.verb == "attribute" else outline.verb
            attribute = {"attribute": names.pop()} if outline.verb == "attribute" else {}
            name = "/".join(names) or "/"
            step = {verb: {"file": file, "name": name, **attribute, **options, **fields}}

        guard = self._guard(outline.family.team, ranks)
        mean = float(gaps.mean())
        share = len(ranks) / self._ranks
        if gaps.max() > 2 * mean + 20 * LEAST_GAP:
            milliseconds, rests = np.divmod(gaps, 10**6)
            length = f"({self._formulas.express(milliseconds, indices, ranks)})*1ms"
            return [guard | {"compute": length}, guard | step], float(rests.mean()) * share
        if mean >= LEAST_GAP:
            return [guard | {"compute": _duration(mean)}, guard | step], 0
        return [guard | step], mean * share

    def _family(self, family: Family) -> str:
        name = f"shared{len(self._families)}" if family.team else "own"
        return self._families.setdefault(family, name)

    def _guard(self, team: Numbers, ranks: Numbers) -> Data:
        """The modifiers that leave a step to these ranks of the team that opens its file."""
        guard = {}
        if max(len(team), 1) < self._ranks:
            guard["by"] = self._team(team)
        if len(ranks) < (len(team) or self._ranks):
            guard["if"] = self._condition(ranks)
        return guard

    def _team(self, ranks: Numbers) -> str:
        team = {"where": self._condition(ranks)} if ranks else {"size": 1}
        name = next((name for name, known in self._teams.items() if known == team), None)
        name = name or (f"team{len(self._teams)}" if ranks else "each")
        self._teams[name] = team
        return name

    def _condition(self, ranks: Numbers) -> str:
        if len(ranks) == 1:
            return f"rank=={ranks[0]}"
        if ranks[-1] - ranks[0] + 1 == len(ranks):
            return f"rank>={ranks[0]} and rank<={ranks[-1]}"
        members = np.isin(np.arange(self._ranks), ranks).astype(np.int64)
        return f"{self._formulas.table(members)}[rank]"


def _numbered(letter: str, number: int | str) -> str:
    return f"{letter}{number}" if isinstance(number, int) else f"{letter}{{{number}}}"


def _duration(nanoseconds: float) -> str:
    digits = 3 if nanoseconds >= 100 * LEAST_GAP else 2
    return duration_literal(float(f"{nanoseconds / 1e9:.{digits}g}"))
