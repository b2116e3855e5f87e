"""Delimited tables as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from iotwin.support.errors import InputError
from iotwin.support.text import read_text

MAX_SHEET_BYTES = 4 * 2**30
MAX_TITLE_LINES = 50
_MAX_LINE = 65536
_CELLS_AT_ONCE = 100_000
DELIMITERS = ",;\t|"
_GROUPING = r"[ '\u00a0\u2019\u202f_]"
_DOTTED = r"^[1-9]\d{0,2}\.\d{3}$"
_MISSING = r"(?i)^(|[-\u2212]|na|#?n/a|nan|null|none)$"
# In a row below the header. Other units than ours stay, and are refused as no numbers.
_UNIT = r"(?i)^[\[(]?(-+|(b|bytes)(/s)?|s|sec|seconds)[\])]?$"


@dataclass(frozen=True)
class Sheet:
    """Trimmed text under the wanted column names, with each row's `line`. Empty cells are null."""

    path: Path
    cells: pl.DataFrame
    delimiter: str

    def with_cells(self, cells: pl.DataFrame) -> "Sheet":
        return replace(self, cells=cells)

    def refuse(self, column: str, faulty: pl.Series, cause: str, remedy: str = "") -> None:
        """Raises for the first of the `faulty` rows, if there is one."""
        if not faulty.any():
            return
        row = int(faulty.arg_max() or 0)
        value = self.cells[column][row]
        shown = "" if value is None else f" '{value[:40]}'"
        place = f"{self.path}:{self.cells['line'][row]}"
        raise InputError(f"{column}{shown} {cause}", place=place, remedy=remedy)

    def values(self, column: str) -> pl.Series:
        """With null for `n/a` and its like."""
        text = self.cells[column]
        return text.set(text.str.contains(_MISSING), None)

    def names(self, column: str) -> pl.Series:
        """Without the `.0` that a program adds when it takes a name for a number."""
        text = self.cells[column]
        has_dot = text.str.contains(".0", literal=True).any()
        return text.str.replace(r"^(\d+)\.0+$", "$1") if has_dot else text

    def numbers(
        self, column: str, *, whole: bool = False, with_unit: Callable[[str], float] | None = None
    ) -> pl.Series:
        """Finite numbers, with the decimal mark that the column as a whole shows."""
        text = self.cells[column]
        values = text.cast(pl.Float64, strict=False)
        dotted = (whole or self.delimiter == ";") and text.str.contains(_DOTTED).any()
        if values.null_count() > text.null_count() or dotted:
            text = self.values(column).str.replace_all(_GROUPING, "").str.replace("\u2212", "-")
            # 1.500 bytes can only be thousands, but 1.500 GB is a fraction like any other.
            whole = whole and not text.str.contains(r"(?i)\d[kmgtp]").any()
            comma = self._has_decimal_comma(column, text, whole)
            grouped = rf"^[+-]?[1-9]\d{{0,2}}([{'.' if comma else ','}]\d{{3}})+([^\d]|$)"
            text = text.str.replace_all("." if comma else ",", "", literal=True).zip_with(
                text.str.contains(grouped).fill_null(False), text
            )
            text = text.str.replace(",", ".", literal=True) if comma else text
            values = text.cast(pl.Float64, strict=False)
            if with_unit is not None:
                values = values.fill_null(
                    _converted(text.set(values.is_not_null(), None), with_unit)
                )
        self.refuse(column, text.is_not_null() & values.is_null(), "is not a number")
        self.refuse(column, values.is_infinite(), "is not finite")
        return values.fill_nan(None)

    def _has_decimal_comma(self, column: str, text: pl.Series, whole: bool) -> bool:
        def shows(mark: str, other: str) -> pl.Series:
            decimal = rf"[{mark}](\d{{1,2}}|\d{{4,}})([^\d]|$)|^[+-]?(0?|\d{{4,}})[{mark}]"
            return text.str.contains(rf"{decimal}|[{other}]\d{{3}}[.,]")

        comma, point = shows(",", "."), shows(".", ",")
        if comma.any() and point.any():
            rarer = comma if comma.sum() <= point.sum() else point
            self.refuse(column, rarer, "has another decimal mark than other rows")
        if comma.any() or point.any():
            return bool(comma.any())
        has_comma = text.str.contains(",", literal=True)
        if whole:
            return not has_comma.any()
        # Those who part cells with semicolons mostly write decimal commas.
        mark, doubtful = "comma", has_comma
        if self.delimiter == ";":
            mark, doubtful = "point", text.str.contains(_DOTTED) & (not has_comma.any())
        self.refuse(
            column,
            doubtful,
            f"is ambiguous: its {mark} may mark decimals or thousands",
            "Write 1234 for thousands, or 1.2340 for decimals.",
        )
        return bool(has_comma.any())


def _converted(text: pl.Series, convert: Callable[[str], float]) -> pl.Series:
    known: dict[str, float] = {}
    for spelling in text.drop_nulls().unique(maintain_order=True):
        try:
            known[spelling] = float(convert(spelling))
        except InputError:
            break
    return text.replace_strict(known, default=None, return_dtype=pl.Float64)


def _name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip().strip('"#\ufeff').strip().lower())


def split_cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line[:_MAX_LINE]], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []


def find_header(lines: Sequence[str], wanted: Sequence[str]) -> tuple[int, str, list[str]]:
    """The index, delimiter and names of the line that holds most of the `wanted` columns."""
    candidates = (
        (index, delimiter, [_name(cell) for cell in split_cells(line, delimiter)])
        for index, line in enumerate(lines[:MAX_TITLE_LINES])
        for delimiter in DELIMITERS
    )
    return max(candidates, key=lambda found: len({*found[2]} & {*wanted}), default=(0, ",", []))


def read_sheet(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Sheet:
    """Skips titles, empty rows, repeated headers, comments and notes below the table."""
    wanted = [*required, *optional]
    *head, body = (read_text(path, MAX_SHEET_BYTES) + "\n").split("\n", MAX_TITLE_LINES)
    index, delimiter, names = find_header(head, wanted)
    if missing := [name for name in required if name not in names]:
        raise InputError(
            f"has no column {', '.join(map(repr, missing))}",
            place=f"{path}:{index + 1}",
            remedy=f"The columns are {', '.join(required)}, and optionally {', '.join(optional)}.",
        )
    present = [name for name in wanted if name in names]
    if not present:
        raise InputError(f"has none of the columns {', '.join(wanted)}", place=path)
    if twice := [name for name in present if names.count(name) > 1]:
        raise InputError(f"has two columns '{twice[0]}'", place=f"{path}:{index + 1}")

    body = "\n".join([*head[index + 1 :], body])
    raw = _parse(path, body.replace("\u00a0", " "), delimiter, len(names) + 1, index + 2)
    del body
    first, spill = pl.nth(1), pl.nth(len(names) + 1)
    filled = pl.sum_horizontal(pl.exclude("line").is_not_null())
    is_header = pl.col(f"c{names.index(present[0])}").str.to_lowercase() == present[0]
    if len(present) > 1:
        is_header &= pl.col(f"c{names.index(present[1])}").str.to_lowercase() == present[1]
    is_note = (filled == 1) & (pl.col("line") > pl.col("line").filter(filled > 1).max())
    is_units = pl.all_horizontal(pl.exclude("line").str.contains(_UNIT).fill_null(True))
    is_note |= is_units & (filled > 1) & (pl.col("line") == index + 2)
    raw = raw.with_columns(pl.exclude("line").str.strip_chars().replace("", None))
    raw = raw.filter(
        filled > 0, ~(is_header | is_note | first.str.starts_with("# ")).fill_null(False)
    )
    if len(spilt := raw.filter(spill.is_not_null())):
        raise InputError(
            f"has more cells than the {len(names)} of the header",
            place=f"{path}:{spilt['line'][0]}",
            remedy=f"Put quotes around a cell that holds {delimiter!r}.",
        )
    cells = raw.select("line", **{name: f"c{names.index(name)}" for name in present})
    return Sheet(path, cells, delimiter)


def _parse(path: Path, body: str, delimiter: str, width: int, first_line: int) -> pl.DataFrame:
    """Python's reader forgives the quoting that people type, and counts lines."""
    # A StringIO would take four bytes for each character.
    text = io.TextIOWrapper(io.BytesIO(body.encode()), "utf-8")
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
    # Many rows' cells in one list, which is far faster than a list for each row.
    cells: list[str] = []
    parts, lines = [], [first_line]

    def set_aside() -> None:
        columns = {f"c{column}": cells[column::width] for column in range(width)}
        schema = {"line": pl.UInt32} | dict.fromkeys(columns, pl.String)
        parts.append(pl.DataFrame({"line": lines[:-1], **columns}, schema))
        del cells[:], lines[:-1]

    try:
        for row in reader:
            cells += row[: width - 1]
            cells += [""] * (width - len(row)) or ["".join(row[width - 1 :])]
            lines.append(first_line + reader.line_num)
            if len(cells) > _CELLS_AT_ONCE:
                set_aside()
    except csv.Error:
        raise InputError("has a quote that is never closed", place=f"{path}:{lines[-1]}") from None
    set_aside()
    return pl.concat(parts)
