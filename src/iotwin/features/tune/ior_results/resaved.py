"""IOR's JSON and CSV, also as other programs save them again."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from iotwin.support.errors import InputError
from iotwin.support.spreadsheet import DELIMITERS, Sheet, split_cells

Row = dict[str, str]

_DOCUMENT = re.compile(r'^(?:\[\s*)?\{\s*"', re.MULTILINE)
# IOR prints what names a launch, a test or a result before what belongs to it.
_KEY_ORDER = {"Version": -2, "operation": -2, "access": -2, "TestID": -1}
_KEY_ORDER |= {"Results": 1, "tests": 1, "summary": 2}
_SUMMARY = ("access", "bw(MiB/s)", "total(s)")
_BY_RANK = ("access", "rank", "runtime-with-openclose", "throughput-withopenclose")
# IOR's own row without a bandwidth, and those that people add below a table.
_NO_RESULTS = ("remove", "total", "sum", "mean", "average")
_FURTHER = ("block(KiB)", "xfer(KiB)", "numTasks")


def with_keys_in_order(text: str) -> str:
    """Each valid JSON document is put on its first line, with its keys in IOR's order."""
    decoder = json.JSONDecoder(object_hook=_ordered, parse_float=_plain_number)
    parts, done = [], 0
    for start in (found.start() for found in _DOCUMENT.finditer(text)):
        if start < done:
            continue
        try:
            document, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            continue  # IOR's warnings leave its own JSON invalid, but in order.
        line = json.dumps(document, ensure_ascii=False)
        parts += [text[done:start], line, "\n" * text.count("\n", start, end)]
        done = end
    return "".join([*parts, text[done:]])


def _ordered(pairs: dict[str, Any]) -> dict[str, Any]:
    return dict(sorted(pairs.items(), key=lambda pair: _KEY_ORDER.get(pair[0], 0)))


def _plain_number(text: str) -> float:
    return int(value) if (value := float(text)).is_integer() else value


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


_NAMES = {_letters(name): name for name in (*_SUMMARY, *_BY_RANK, *_FURTHER)}


@dataclass
class CsvTable:
    """The rows below one header."""

    delimiter: str
    columns: Sequence[str]
    # By line.
    rows: dict[int, Row] = field(default_factory=dict)

    @classmethod
    def begun_by(cls, line: str, place: str) -> "CsvTable | None":
        for delimiter in DELIMITERS:
            columns = [_NAMES.get(_letters(cell), "") for cell in split_cells(line, delimiter)]
            if len({*columns} - {""}) < 3 or "=" in line:  # A script may list the names.
                continue
            needed = _BY_RANK if {*columns} & {*_BY_RANK[1:]} else _SUMMARY
            if missing := [name for name in needed if name not in columns]:
                remedy = "Keep the columns under the names that IOR gave them."
                raise InputError(f"has no column '{missing[0]}'", place=place, remedy=remedy)
            return cls(delimiter, columns)
        return None

    def add(self, line: str, number: int) -> Row | None:
        """None for a line that is no row, and an empty row for a damaged one."""
        cells = [cell.strip() for cell in split_cells(line, self.delimiter)]
        row = {name: cell for name, cell in zip(self.columns, cells, strict=False) if name}
        row["access"] = row.get("access", "").lower()
        is_known = row["access"] in ("write", "read")
        if not is_known and (
            row["access"] in _NO_RESULTS or sum(c[:1].isdigit() for c in cells) < 3
        ):
            return None
        if not is_known or len(cells) < len(self.columns) or any(cells[len(self.columns) :]):
            return {}
        return self.rows.setdefault(number, row)

    def settle_numbers(self, path: Path) -> None:
        """Spells the rows' numbers as IOR does. Only a whole column shows its decimal mark."""
        if not self.rows:
            return
        cells = pl.DataFrame([*self.rows.values()]).drop("access")
        # IOR prints these for a time too short to measure.
        cells = cells.select(pl.all().str.replace(r"(?i)^-?(inf|nan)$", ""))
        sheet = Sheet(path, cells.with_columns(line=pl.Series([*self.rows])), self.delimiter)
        for name in cells.columns:
            values = sheet.numbers(name, whole=name in ("rank", "numTasks"))
            for row, value in zip(self.rows.values(), values, strict=True):
                row[name] = "" if value is None else f"{value:.17g}"
