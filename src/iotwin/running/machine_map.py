"""The optional map of a machine: each target's server, each node's coordinates and router."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from iotwin.support.errors import InputError
from iotwin.support.spreadsheet import read_sheet
from iotwin.support.units import parse_rate

COORDINATES = ("x", "y", "z")
_FACTS = {"target": ("server", "peak"), "node": (*COORDINATES, "router")}


@dataclass(frozen=True)
class MachineMap:
    """`targets` has target, server and peak (bytes per second); `nodes` has node, x, y, z and
    router. What the file leaves out is null."""

    targets: pl.DataFrame
    nodes: pl.DataFrame


def read_machine_map(path: Path) -> MachineMap:
    columns = [name for kind, facts in _FACTS.items() for name in (kind, *facts)]
    given = read_sheet(path, (), columns)
    absent = (pl.lit(None, pl.String).alias(name) for name in columns if name not in given.cells)
    sheet = given.with_cells(given.cells.with_columns(absent))
    peak = sheet.numbers("peak", whole=True, with_unit=parse_rate)
    sheet.refuse("peak", peak <= 0, "is not above zero")
    table = sheet.cells.with_columns(
        peak, *map(sheet.names, _FACTS), *map(sheet.numbers, COORDINATES)
    )
    parts = []
    for kind, facts in _FACTS.items():
        for fact in facts:
            sheet.refuse(fact, table[fact].is_not_null() & table[kind].is_null(), f"has no {kind}")
        differs = pl.col(kind).is_not_null() & ~pl.col(kind).is_first_distinct()
        differs &= pl.struct(kind, *facts).is_first_distinct()
        sheet.refuse(kind, table.select(differs).to_series(), "is described twice, differently")
        parts.append(table.select(kind, *facts).drop_nulls(kind).unique(maintain_order=True))
    if all(part.is_empty() for part in parts):
        raise InputError("describes no target and no node", place=path)
    return MachineMap(*parts)
