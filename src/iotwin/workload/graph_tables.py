"""The `data` and `tasks` tables of a graph, as block text with a header line."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import TypeVar
from urllib.parse import quote, unquote

from iotwin.support.errors import InputError, did_you_mean
from iotwin.support.units import (
    INT64_MAX,
    NANOSECONDS,
    NUMBER,
    counted,
    duration_literal,
    parse_quantity,
    parse_size,
    size_literal,
)
from iotwin.workload.graph import Datum, Edge, Task

# Names the place of a line in an error.
Place = Callable[[int], str]
Row = TypeVar("Row")

_EMPTY = "-"
_NON_STRICT = "?"
_RESERVED = re.compile(r"[^\w!$&-+./:->@-~-]|^-$")
_WIDEST_ALIGNED = 40
_MOST_ROWS_ALIGNED = 5000


def parse_data(text: str, place: Place) -> list[Datum]:
    def datum(cells: Mapping[str, str], line: int) -> Datum:
        name, tier = (unquote(cells.get(column, "")) for column in ("name", "tier"))
        return Datum(unquote(cells["id"]), parse_amount(cells["size"]), name, tier, line)

    return _parse(text, place, ("id", "size"), ("name", "tier"), datum)


def parse_tasks(text: str, place: Place) -> list[Task]:
    def task(cells: Mapping[str, str], line: int) -> Task:
        return Task(
            id=unquote(cells["id"]),
            stage=unquote(cells.get("stage", "")),
            nanoseconds=_duration(cells.get("compute", "0")),
            reads=_edges(cells.get("reads", "")),
            writes=_edges(cells.get("writes", "")),
            after=[unquote(name) for name in cells.get("after", "").split(",") if name],
            ranks=parse_count(cells.get("ranks", "1"), "ranks", least=1),
            rank=parse_count(cells["rank"], "rank", least=0) if "rank" in cells else None,
            line=line,
        )

    optional = ("stage", "ranks", "rank", "compute", "reads", "writes", "after")
    return _parse(text, place, ("id",), optional, task)


def format_data(data: Sequence[Datum]) -> str:
    def size(datum: Datum) -> str:
        whole = datum.size == int(datum.size)
        return str(size_literal(int(datum.size))) if whole else f"{float(datum.size):.15f}"

    return _format(
        {
            "id": [_cell(datum.id) for datum in data],
            "size": [size(d).rstrip("0") if d.size % 1 else size(d) for d in data],
            "tier": [_cell(datum.tier) for datum in data],
            "name": [_cell(datum.name) for datum in data],
        }
    )


def format_tasks(tasks: Sequence[Task]) -> str:
    def edges(listed: Sequence[Edge]) -> str:
        return ",".join(("" if e.strict else _NON_STRICT) + _cell(e.data) for e in listed)

    def compute(task: Task) -> str:
        return duration_literal(task.nanoseconds / NANOSECONDS) if task.nanoseconds else ""

    return _format(
        {
            "id": [_cell(task.id) for task in tasks],
            "stage": [_cell(task.stage) for task in tasks],
            "ranks": [str(task.ranks) if task.ranks > 1 else "" for task in tasks],
            "rank": ["" if task.rank is None else str(task.rank) for task in tasks],
            "compute": list(map(compute, tasks)),
            "reads": [edges(task.reads) for task in tasks],
            "writes": [edges(task.writes) for task in tasks],
            "after": [",".join(map(_cell, task.after)) for task in tasks],
        }
    )


def parse_amount(text: str) -> int | Fraction:
    """A size, or a number without a unit, which need not be whole."""
    if len(text) < 19 and text.isascii() and text.isdigit():
        return int(text)
    if not re.fullmatch(NUMBER, text):
        return parse_size(text)
    if (amount := Fraction(text.replace("_", ""))) > INT64_MAX:
        raise InputError(f"'{text}' does not fit in 64 bits")
    return amount


def parse_count(text: str, what: str, *, least: int) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text) or int(text) < least:
        raise InputError(f"{what} must be a whole number from {least} up, but is '{text[:60]}'")
    return int(text)


@lru_cache(maxsize=4096)
def _duration(text: str) -> int:
    if text == "0":
        return 0
    value, dimension = parse_quantity(text)
    if dimension != "time":
        raise InputError(f"'{text}' has no unit of time", remedy="Write, for example, 2s or 5min.")
    return value


def _edges(text: str) -> list[Edge]:
    return [
        Edge(unquote(name.removeprefix(_NON_STRICT)), name[0] != _NON_STRICT)
        for name in text.split(",")
        if name
    ]


def _cell(text: str) -> str:
    """Escapes, as in a URL, whatever would end the cell or mean something else in it."""

    def escaped(found: re.Match[str]) -> str:
        return "%2D" if found[0] == _EMPTY else quote(found[0], safe="", errors="replace")

    return _RESERVED.sub(escaped, text)


def _format(columns: Mapping[str, list[str]]) -> str:
    used = [
        [name, *(cell or _EMPTY for cell in cells)] for name, cells in columns.items() if any(cells)
    ]
    for cells in used[:-1]:
        if len(cells) <= _MOST_ROWS_ALIGNED:
            width = max(len(cell) for cell in cells if len(cell) <= _WIDEST_ALIGNED) + 1
            cells[:] = (cell.ljust(width) for cell in cells)
    return "".join(" ".join(row) + "\n" for row in zip(*used, strict=True))


def _lines(text: str) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(text.split("\n"), start=1):
        line = line.partition("#")[0]
        if cells := (re.sub(r",\s+", ",", line) if ", " in line else line).split():
            yield number, cells


def _parse(
    text: str,
    place: Place,
    required: Sequence[str],
    optional: Sequence[str],
    make: Callable[[Mapping[str, str], int], Row],
) -> list[Row]:
    rows: list[Row] = []
    header: list[str] = []
    for number, cells in _lines(text):
        try:
            if not header:
                header = _header(cells, (*required, *optional))
                continue
            if len(cells) > len(header):
                raise InputError(
                    f"{counted(len(cells), 'value')} for {counted(len(header), 'column')}"
                )
            given = {name: v for name, v in zip(header, cells, strict=False) if v != _EMPTY}
            for column in required:
                if column not in given:
                    raise InputError(f"the {column} is missing")
            rows.append(make(given, number))
        except InputError as error:
            error.place = place(number)
            raise
    return rows


def _header(cells: list[str], known: Sequence[str]) -> list[str]:
    header = [cell.lower() for cell in cells]
    for column in header:
        if column not in known:
            raise InputError(f"unknown column '{column[:60]}'", remedy=did_you_mean(column, known))
        if header.count(column) > 1:
            raise InputError(f"the column '{column}' appears twice")
    return header
