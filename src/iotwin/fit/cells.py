"""One step of the program: its operations in every pass of the loops around it, on every rank."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from iotwin.fit.folding import Column
from iotwin.fit.grids import Grid, Loops
from iotwin.fit.noise import EVENED, mean_sizes, usual_runs
from iotwin.fit.operations import Form, Schedule
from iotwin.fit.views import gathering
from iotwin.recording.calls import NONE, ArrayObject, Flag, Ints, Numbers, each_rank
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import (
    POINT,
    RANKS,
    UNLIMITED,
    Value,
    constant,
    fraction,
    size,
    tree,
    variable,
)
from iotwin.workload.steps import Access, Define, Extend, Meta, Sync
from iotwin.workload.steps import Flag as OpenFlag
from iotwin.workload.templates import Reference, Template, template

Fields = dict[str, Any]
_WAYS = {"collective": Flag.COLLECTIVE, "short": Flag.SHORT, "nonblocking": Flag.NONBLOCKING}
_OPEN_FLAGS: dict[OpenFlag, Flag] = {
    "append": Flag.APPEND,
    "truncate": Flag.TRUNCATE,
    "exclusive": Flag.EXCLUSIVE,
    "sync": Flag.SYNC,
    "data_sync": Flag.DATA_SYNC,
    "sequential": Flag.SEQUENTIAL,
    "random": Flag.RANDOM,
}


class Cells:
    def __init__(
        self,
        columns: list[Column],
        loops: Loops,
        schedule: Schedule,
        builder: Builder,
        job_ranks: int,
    ) -> None:
        self.calls, self.table = schedule.calls, schedule.calls.rows
        self.assumed = schedule.assumed
        operations = [operation for column in columns for operation in column.operations]
        self.model = operations[0]
        own = [op.rows for op in operations]
        widths = [1 if isinstance(rows, int) else len(rows) for rows in own]
        rows = np.array(own) if set(map(type, own)) == {int} else np.hstack(own)
        places, positions, ranks = each_rank(self.table, rows)
        sources = np.repeat(np.arange(len(operations)), widths)[places]
        passes = np.repeat(np.arange(len(columns)), [len(c.operations) for c in columns])[sources]
        members, seats = np.unique(ranks, return_inverse=True)
        self.grid = Grid(builder, job_ranks, list(loops), members + schedule.first_rank)
        cells = np.full(len(columns) * len(members), -1)
        cells[passes * len(members) + seats] = np.arange(len(ranks))
        taken = cells >= 0
        # A cell that is not taken repeats the one before it, which costs nothing in a table.
        nearest = np.maximum.accumulate(np.where(taken, np.arange(len(taken)), taken.argmax()))
        self.taken = taken.reshape(*loops.values(), -1)
        chosen = cells[nearest].reshape(self.taken.shape)
        self.rows, self.positions = rows[places[chosen]], positions[chosen]
        self.files = np.array([op.file.number for op in operations])[sources[chosen]]
        self._calls = np.array([op.calls for op in operations])[sources[chosen]]
        if self.model.to:
            targets = [op.to.number for op in operations if op.to]
            self.targets = np.array(targets)[sources[chosen]]
        self.pauses = schedule.pauses[self.rows]
        if schedule.existing is not None and self.pauses.any():
            self.pauses = np.full(self.pauses.shape, self._mean_pause())

    def _mean_pause(self) -> float:
        calls = self._calls * self.taken
        return float((self.pauses * calls).sum() / max(calls.sum(), 1))

    def __getitem__(self, column: str) -> Ints:
        return np.asarray(self.table[column][self.rows], np.int64)

    def action(self, family: str, target: str) -> Fields:
        """The fields of the Step, but for who takes it."""
        verb, manner = self.model.form.verb, self.model.form.manner
        copies = self.model.file.name.copies if self.model.file.name else 1
        index = self.grid.number("file", self.files)
        file = Reference(family, index * copies + variable("copy") if copies > 1 else index)
        has_flags = self.model.file.name or self.model.form.flags & (Flag.TRUNCATE | Flag.APPEND)
        flags = _open_flags(self.model.form) or None if has_flags else None
        ways: Fields = {name: bool(self.model.form.flags & bit) for name, bit in _WAYS.items()}
        if self.model.form.flags & Flag.GATHERED:
            patterns = self.calls.patterns
            loop, fields = gathering(
                self.grid, patterns, self["pattern"], self["size"], self._start()
            )
            return {"for_": loop, verb: Access(file=file, **ways, **fields)}
        if verb in ("read", "write"):
            fields = self._selection() if self.model.form.outline else self._bytes()
            return {verb: Access(file=file, **ways, **fields)}
        if verb == "change":
            return {"meta": Meta(touch=file)}
        if verb in ("lookup", "list", "mkdir", "rmdir", "unlink", "rename", "link"):
            to = Reference(target, self.grid.number("file", self.targets)) if target else None
            return {
                "meta": Meta.model_validate({verb: file, "to": to, "parents": manner == "parents"})
            }
        actions: dict[str, Callable[[], Fields]] = {
            "open": lambda: {"open": file, "mode": manner, "flags": flags},
            "truncate": lambda: {"meta": Meta(truncate=self._sized("size"), file=file)},
            "reopen": lambda: {"open": file, "mode": manner, "do": []},
            "close": lambda: {"close": file},
            "complete": lambda: {"complete": file},
            "define": lambda: {"define": Define(file=file, **self._definition())},
            "extend": lambda: {"extend": Extend(file=file, **self._extension())},
            "sync": lambda: {"sync": Sync(file=file).but(to=manner)},
            "stat": lambda: {"meta": Meta(stat=file)},
        }
        times = self.grid.number("times", self["count"])
        return actions[verb]() | ({} if times == 1 else {"for_": {"again": times}})

    def _sized(self, column: str) -> Value:
        return self.grid.number(column, self[column], is_size=True)

    def _start(self) -> Value:
        return self.grid.number("start", self._starts(), is_size=True)

    def _starts(self) -> Ints:
        return np.asarray(self["start"] + self.positions * self["start_step"])

    def _bytes(self) -> Fields:
        number, table, starts = self.grid.number, self.table, self._starts()
        parts: list[Ints] = []
        rows, present = self.rows, np.ones(self.rows.shape, bool)
        is_onward = self.model.form.flags & Flag.ONWARD
        while present.any():
            parts += [table["size"][rows] * present, table["count"][rows] * present]
            rows = np.minimum(rows + 1, len(table) - 1)
            present &= table["part"][rows] == len(parts) // 2
        if is_onward and not self.model.file.variant.is_direct:
            parts = self._evened(parts)
        sizes = [
            (number("size", lengths, is_size=True), number("count", counts))
            for lengths, counts in zip(parts[::2], parts[1::2], strict=True)
        ]
        access: Fields = {"sizes": sizes, "start": None if is_onward else self._start()}
        for name in self.model.form.shaping:
            access[name] = self._sized(name)
        for name in ("skip", "seeks", "syncs"):
            if (values := self[name]).any():
                access[name] = number(name, values, is_size=name == "skip")
        if len(self.grid.ranks) == (ranks := self.grid.job_ranks) > 1:
            # A stride of one block for each rank says `ranks`, so that it scales with them.
            each = int(starts.flat[1] - starts.flat[0])
            for name, fewer in (("stride", 0), ("skip", 1)):
                if each > 0 and constant(access.get(name, 0)) == (ranks - fewer) * each:
                    access[name] = (RANKS - fewer) * size(each)
        if self.pauses.any():
            access["pause"] = self.grid.duration("pause", self.pauses)
        return access | {"order": self.model.form.manner or "sequential"}

    def _evened(self, parts: list[Ints]) -> list[Ints]:
        """Sizes and counts in turn, without their noise."""
        runs = usual_runs(np.reshape(parts, (len(parts), -1)).T, self.taken.ravel())
        even = list(runs.T.reshape(-1, *self.taken.shape))
        for at in range(0, len(even), 2):
            even[at] = mean_sizes(even[at], even[at + 1] * self.taken)
        self.assumed += [EVENED] * (not np.array_equal(even, parts))
        while len(even) > 2 and not even[-1].any():
            del even[-2:]
        return even

    @property
    def _array(self) -> ArrayObject:
        """Any one, since all have the same outline."""
        return self.calls.objects[self["object"].item(0)]

    def _axes(self, column: str, numbers_of: Callable[[int], Numbers]) -> list[Ints]:
        """A grid for each of some numbers of the cells' objects, or of their selections."""
        distinct, which = np.unique(self[column], return_inverse=True)
        numbers = np.array(list(map(numbers_of, distinct.tolist())), np.int64)
        return [axis[which].reshape(self.rows.shape) for axis in numbers.T]

    def _listed(self, stem: str, column: str, field: str) -> list[Value]:
        entries = self.calls.objects if column == "object" else self.calls.selections
        axes = self._axes(column, lambda at: getattr(entries[at], field))
        return [self.grid.number(stem, axis) for axis in axes]

    def _names(self) -> list[Template]:
        letters = self._array.letters
        return list(map(template, letters, self._listed("name", "object", "numbers")))

    def _selection(self) -> Fields:
        objects, rest = self.calls.objects, self._starts()
        start: list[Value] = []
        for extent in reversed(self._axes("object", lambda at: objects[at].shape)):
            rest, coordinate = np.divmod(rest, np.maximum(extent, 1))
            start.insert(0, self.grid.number("start", coordinate))
        share = self._array.storing.compressibility
        fields: Fields = {
            "name": _path(self._names()),
            "type": self._array.type,
            "start": start,
            "count": self._listed("count", "selection", "counts"),
            "stride": self._listed("stride", "selection", "strides") or None,
            "block": self._listed("block", "selection", "blocks") or None,
            "release": self._of_selection("release", "releases") or None,
            "compressibility": None if share is None else fraction(share),
        }
        model = self.calls.selections[self["selection"].item(0)]
        if model.points != NONE:
            fields["points"] = self._of_selection("points", "points")
        if model.is_shuffled:
            fields["order"] = "shuffled"
        if model.step:
            elements = prod([*fields["count"], *(fields["block"] or ())])
            fields["at"] = POINT * self._of_selection("step", "step") % tree(elements)
        return fields

    def _of_selection(self, stem: str, field: str) -> Value:
        (values,) = self._axes("selection", lambda at: (getattr(self.calls.selections[at], field),))
        return self.grid.number(stem, values)

    def _extension(self) -> Fields:
        return {"name": _path(self._names()), "shape": self._listed("shape", "selection", "counts")}

    def _definition(self) -> Fields:
        array, names = self._array, self._names()
        if array.letters.endswith("g"):
            return {"name": _path(names)}
        limits = zip(array.limit, self._listed("limit", "object", "limit"), strict=True)
        return {
            "attribute": names.pop() if array.letters.endswith("a") else None,
            "name": _path(names),
            "type": array.type,
            "shape": self._listed("shape", "object", "first_shape" if array.limit else "shape"),
            "limit": [UNLIMITED if most == NONE else value for most, value in limits] or None,
            # Each access says it, since names alone do not tell a twin's datasets apart.
            **array.storing._replace(compressibility=None)._asdict(),
            "chunks": self._listed("chunks", "object", "chunks") or None,
        }


def _open_flags(form: Form) -> list[OpenFlag]:
    flags: list[OpenFlag] = [name for name, bit in _OPEN_FLAGS.items() if form.flags & bit]
    return flags if form.flags & Flag.CREATE or form.manner == "read" else [*flags, "existing"]


def _path(names: list[Template]) -> Template:
    return template(*[piece for name in names for piece in ("/", name)][1:] or "/")
