"""A Plan's program as the file that the engine reads; docs/formats.md has the layout."""

import struct
from dataclasses import fields, is_dataclass

import numpy as np

from iotwin.plan.program import Family, Node, Program, Team
from iotwin.plan.scope import NameList
from iotwin.plan.terms import Table, Term

PLAN_VERSION = 1
MAGIC = b"IOTWINPL"


def encode_program(program: Program) -> bytes:
    """Teams, families, tables and name lists are written once and referred to by number."""
    numbers: dict[object, int] = {team: n for n, team in enumerate(program.teams)}
    numbers |= {family: n for n, family in enumerate(program.families)}
    tables: dict[Table, int] = {}
    names: dict[NameList, int] = {}

    def record(value: object) -> dict[str, object]:
        assert is_dataclass(value)
        public = (field.name for field in fields(value) if not field.name.startswith("_"))
        return {name: plain(getattr(value, name)) for name in public}

    def plain(value: object) -> object:
        if isinstance(value, Team | Family):
            return numbers[value]
        if isinstance(value, Table):
            return tables.setdefault(value, len(tables))
        if isinstance(value, NameList):
            return names.setdefault(value, len(names))
        if isinstance(value, Term):
            operand = value.value if value.table is None else plain(value.table)
            return [value.op, operand, *map(plain, value.args)]
        if isinstance(value, Node):
            return {"kind": type(value).__name__.lower(), **record(value)}
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        return record(value) if is_dataclass(value) else value

    document = record(program)
    document["teams"] = list(map(record, program.teams))
    document["families"] = list(map(record, program.families))
    document["tables"] = [[table.name, table.values, table.repeats] for table in tables]
    document["names"] = ["".join(f"{name}\0" for name in group.entries) for group in names]
    chunks = [MAGIC, struct.pack("<q", PLAN_VERSION)]
    _pack(document, chunks)
    return b"".join(chunks)


def _pack(value: object, chunks: list[bytes]) -> None:
    def head(tag: bytes, number: int) -> None:
        chunks.append(struct.pack("<cq", tag, number))

    if value is None:
        head(b"0", 0)
    elif isinstance(value, int):
        head(b"i", value)
    elif isinstance(value, str):
        data = value.encode(errors="surrogateescape")
        head(b"s", len(data))
        chunks.append(data)
    elif isinstance(value, np.ndarray):
        head(b"a", len(value))
        chunks.append(value.astype("<i8").tobytes())
    elif isinstance(value, dict):
        head(b"m", len(value))
        for key, item in value.items():
            _pack(key, chunks)
            _pack(item, chunks)
    else:
        assert isinstance(value, list)
        head(b"l", len(value))
        for item in value:
            _pack(item, chunks)
