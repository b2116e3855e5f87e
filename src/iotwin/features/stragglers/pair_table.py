"""Pair tables: one row for each burst from a node to a target."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from iotwin.support.errors import InputError
from iotwin.support.spreadsheet import find_header, read_sheet
from iotwin.support.spreadsheet_dates import read_times
from iotwin.support.text import glance
from iotwin.support.units import parse_seconds, parse_size

NAMES = ("run", "instance", "setting", "node", "target")
REQUIRED = (*NAMES, "bytes", "seconds")
OPTIONAL = ("start", "server")


@dataclass(frozen=True)
class PairTable:
    pairs: pl.DataFrame
    cautions: list[str]


def is_pair_table(path: Path) -> bool:
    """True with a few columns missing too, so that the reader can name them."""
    if not path.is_file():
        return False
    lines = glance(path, 2**17).splitlines()
    return len({*find_header(lines, REQUIRED)[2]} & {*REQUIRED}) >= 3


def read_pair_table(path: Path) -> PairTable:
    sheet = read_sheet(path, REQUIRED, OPTIONAL)
    cells = sheet.cells
    # A spreadsheet's last row often sums the columns above it.
    is_total = pl.any_horizontal(pl.col(NAMES).str.contains(r"(?i)^(grand )?(totals?|sum)\b"))
    if len(cells) and cells.tail(1).select(is_total & pl.col("target").is_null()).item():
        sheet = sheet.with_cells(cells := cells.head(-1))
    if cells.is_empty():
        raise InputError("holds no measures", place=path)
    for name in NAMES:
        sheet.refuse(name, cells[name].is_null(), "is empty", "Every row must name its own.")
    pairs = cells.drop("line").with_columns(
        *map(sheet.names, NAMES),
        bytes=sheet.numbers("bytes", whole=True, with_unit=parse_size),
        seconds=sheet.numbers("seconds", with_unit=parse_seconds),
    )
    for name, least, most in (("bytes", 1, 1e19), ("seconds", 1e-9, 1e9)):
        sheet.refuse(
            name,
            ~pairs[name].is_between(least, most),
            f"is not between {least:g} and {most:g}",
            "Leave the cell empty if the burst failed.",
        )
    cautions: list[str] = []
    if "start" in pairs.columns:
        start, cautions = read_times(sheet, "start")
        pairs = pairs.with_columns(start=start)
    if "server" in pairs.columns and pairs["server"].has_nulls():
        pairs = pairs.with_columns(
            pl.col("server").fill_null(pl.col("server").min().over("target"))
        )

    unmeasured = pairs["bytes"].is_null() | pairs["seconds"].is_null()
    if unmeasured.all():
        raise InputError("holds no row with both bytes and seconds", place=path)
    if unmeasured.any():
        cautions.append(
            f"{path}: rows without bytes or seconds are left out ({unmeasured.sum():,}, the first "
            f"on line {cells['line'].filter(unmeasured)[0]})."
        )
    empty = [name for name in OPTIONAL if name in pairs.columns and pairs[name].is_null().all()]
    return PairTable(pairs.filter(~unmeasured).drop(empty), cautions)
