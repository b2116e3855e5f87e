"""Tables of integers as block text, which is read far faster than YAML lists."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby
from textwrap import fill

from iotwin.support.errors import InputError
from iotwin.support.units import counted, grouped_digits, mixed_durations, parse_quantity

MAX_ROWS = 50_000_000
_MOST_GROUPED = 2_000_000
_RUN = re.compile(r"(-?[0-9]{1,19})(?:\*([0-9]{1,19}))?")
_END_OF_GROUP = re.compile(r"\)\*([1-9][0-9]{0,18})([+-][0-9]{1,19}|\+\()?")
_GROUPED = re.compile(r"\b[0-9]{1,3},0[0-9]{2}(?![0-9])")


@dataclass(frozen=True, slots=True)
class Runs:
    """One column, run-length coded."""

    values: list[int]
    repeats: list[int]
    is_time: bool = False


def parse_table_text(text: str) -> dict[str, Runs]:
    """Columns by name; a table without a header has one column, named "".

    Without a header, entries are `value`, `value*repeats`, or `(entries)*repeats`, after which a
    `+rise`, `-rise` or `+(rises)` is added in each repetition. With one, each line is a row and
    may end in `*repeats`.
    """
    bare = [line.partition("#")[0] for line in text.splitlines()]
    if "," in text and (grouped := _GROUPED.search("\n".join(bare))):
        raise grouped_digits(grouped[0])
    if any("(" in line for line in bare):
        return {"": _with_groups(bare)}
    lines = [line.replace(",", " ").split() for line in bare]
    rows = [(number, cells) for number, cells in enumerate(lines, start=1) if cells]
    if rows and rows[0][1][0].isidentifier():
        header, rows = rows[0][1], rows[1:]
        if len(set(header)) < len(header) or not all(map(str.isidentifier, header)):
            raise InputError("the table's first line must hold distinct column names")
    else:
        header = [""]
        rows = [(number, re.split(r"(?=\*)", cell)) for number, cells in rows for cell in cells]

    columns: list[list[int]] = [[] for _ in header]
    repeats: list[int] = []
    # For each column, how many of its values other than 0 are durations.
    timed: Counter[int] = Counter()
    for number, cells in rows:
        try:
            repeats.append(parse_quantity(cells.pop()[1:])[0] if cells[-1][:1] == "*" else 1)
            if len(cells) != len(header):
                raise InputError(
                    f"{counted(len(cells), 'value')} for {counted(len(header), 'column')}"
                )
            for position, cell in enumerate(cells):
                if len(cell) < 19 and cell.isascii() and cell.isdigit():
                    columns[position].append(int(cell))
                    continue
                value, dimension = parse_quantity(cell.removeprefix("-"))
                columns[position].append(-value if cell[0] == "-" else value)
                if dimension == "time":
                    timed[position] += value != 0
        except InputError as error:
            raise InputError(
                f"line {number} of the table: {error.cause}", remedy=error.remedy
            ) from None
    if any(count < sum(map(bool, columns[position])) for position, count in timed.items()):
        raise mixed_durations()
    return {
        name: Runs(columns[position], repeats, position in timed)
        for position, name in enumerate(header)
    }


def _with_groups(lines: list[str]) -> Runs:
    """Of plain integers."""
    runs = Runs([], [])
    # For each open parenthesis: what came before it, and in a list of rises their group and count.
    opened: list[tuple[Runs, Runs | None, int]] = []
    made = 0
    for number, line in enumerate(lines, start=1):
        for cell in re.findall(r"\(|\)[^\s,()]*(?:(?<=\+)\()?|[^\s,()]+", line):
            place, end = f"line {number} of the table", _END_OF_GROUP.fullmatch(cell)
            outer, group, times = opened[-1] if opened and runs.values else (None, None, 0)
            if run := _RUN.fullmatch(cell):
                runs.values.append(int(run[1]))
                runs.repeats.append(int(run[2] or 1))
                continue
            if cell == "(":
                opened.append((runs, None, 0))
                runs = Runs([], [])
                continue
            if outer and not group and end and end[2] == "+(":
                opened[-1], runs = (outer, runs, int(end[1])), Runs([], [])
                continue
            if outer and not group and end:
                group, times, rises = runs, int(end[1]), [int(end[2] or 0)] * len(runs.values)
            elif outer and group and cell == ")" and runs.repeats == group.repeats:
                rises = runs.values
            else:
                raise InputError(
                    f"{place}: '{cell}' does not fit a table with groups",
                    remedy="Write integers without units, as in '(0*9 1)*50', '(1 3)*50+18' or "
                    "'(7*2 0)*50+(4*2 0)', where the rises repeat as their entries do.",
                )
            if (made := made + times * len(rises)) > _MOST_GROUPED:
                raise InputError(f"{place}: groups make over {_MOST_GROUPED:,} entries")
            pairs = list(zip(group.values, rises, strict=True))
            runs = opened.pop()[0]
            runs.values.extend(value + n * rise for n in range(times) for value, rise in pairs)
            runs.repeats.extend(group.repeats * times)
    if opened:
        raise InputError("the table has a '(' that is never closed")
    if not -(2**63) <= min(runs.values) <= max(runs.values) < 2**63:
        raise InputError("the table has a value beyond 64 bits")
    return runs


def table_text(values: Iterable[object]) -> str:
    """One column as block text."""
    runs = ((value, sum(1 for _ in run)) for value, run in groupby(values))
    cells = (f"{value}*{count}" if count > 1 else str(value) for value, count in runs)
    return wrapped(cells)


def wrapped(cells: Iterable[str]) -> str:
    return fill(" ".join(cells), width=92, break_long_words=False, break_on_hyphens=False) + "\n"


def columns_text(columns: Mapping[str, Iterable[object]]) -> str:
    """Columns of equal length as block text; `name.column[row]` reads a cell."""
    lines = [" ".join(columns)]
    for row, run in groupby(zip(*columns.values(), strict=True)):
        count = sum(1 for _ in run)
        lines.append(" ".join(map(str, row)) + (f" *{count}" if count > 1 else ""))
    return "\n".join(lines) + "\n"
