"""Reading a trace: its definitions at once, and its events a batch at a time."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import log
from pathlib import Path
from typing import BinaryIO, TypeVar

import numpy as np
import polars as pl

from iotwin.recording.readers import blocks
from iotwin.recording.readers.blocks import Block, DamageError, Integers, Kind
from iotwin.recording.readers.hdf5 import model
from iotwin.recording.readers.hdf5.directory import declined_reasons, is_trace, process_files
from iotwin.recording.readers.hdf5.model import Array, Flag, Form, Object, Process, Storage
from iotwin.recording.readers.process_list import count_lost
from iotwin.support.errors import InputError

MAX_DIMENSIONS = 32
_COLUMNS = (
    *("operation", "flags", "object", "thread", "start", "duration", "nested", "overhead"),
    *("bytes", "form", "origin", "cause", "calls"),
)
FORMAT = blocks.Format("trace", b"IOTWINH5", 2, _COLUMNS)

_OBJECT, _ARRAY, _FORM, _NAMING, _STORAGE, _CHUNK_SAMPLE = range(1, 7)
_NEVER_NEGATIVE = ("duration", "nested", "overhead", "bytes", "calls", "flags", "cause")

Item = TypeVar("Item")


def has(flag: Flag) -> pl.Expr:
    return (pl.col("flags") & int(flag)) != 0


@dataclass
class _Numbering:
    """One process's numbers, as positions in the lists of the whole trace. 0 means none."""

    operations: list[int]
    objects: list[int] = field(default_factory=lambda: [0])
    arrays: list[int] = field(default_factory=lambda: [0])
    forms: list[int] = field(default_factory=lambda: [0])
    # Arrays whose storage may follow.
    described: dict[int, Array] = field(default_factory=dict)
    event_blocks: list[Block] = field(default_factory=list)


class Trace:
    """All processes' files as one. An object that several processes name appears once."""

    def __init__(self, path: Path) -> None:
        if not is_trace(path):
            raise InputError(
                "holds no trace" if path.exists() else "does not exist",
                place=path,
                remedy="Record one with 'iotwin trace -o DIR -- COMMAND'.",
            )
        self.path = path
        self.declined = declined_reasons(path) if path.is_dir() else []
        self.processes: list[Process] = []
        # Or lost ones.
        self.empty_files = count_lost(path)
        self.size = 0
        self.file_systems: dict[str, str] = {}
        # By object, the stored sizes of some chunks that were read.
        self.chunk_sizes: dict[int, list[int]] = {}
        self._numberings: list[_Numbering] = []
        self._operations: dict[str, int] = {}
        self._objects = {Object("", "", "", "unknown"): 0}
        self._arrays = {Array(): 0}
        self._forms = {Form(): 0}
        for found in process_files(path):
            with blocks.opened(found) as file:
                self._scan(found, file)
            self.size += found.stat().st_size
        if not self.processes:
            raise InputError(
                "its files are empty", place=path, remedy="Was the disk full during the trace?"
            )
        self.operations = list(self._operations)
        self.objects = list(self._objects)
        self.arrays = list(self._arrays)
        self.forms = list(self._forms)
        self._objects.clear()
        self.epoch = min(process.epoch for process in self.processes)

    @property
    def is_complete(self) -> bool:
        return not self.empty_files and all(process.is_complete for process in self.processes)

    @property
    def has_every_event(self) -> bool:
        return all(process.level == "events" for process in self.processes)

    def require_every_event(self, purpose: str) -> None:
        if not self.has_every_event:
            raise InputError(
                f"holds only summaries, but {purpose} needs every event",
                place=self.path,
                remedy="Trace again with --level events.",
            )

    def batches(self) -> Iterator[pl.DataFrame]:
        """Events by process, in the order in which they ended. `process`, `object`, `array` and
        `form` are positions in the lists. Times are nanoseconds, and `start` counts from `epoch`.
        In a summary, a row sums `calls` events."""
        waiting: list[dict[str, Integers]] = []
        rows = 0
        for number in range(len(self.processes)):
            for columns in self._columns_of(number):
                waiting.append(columns)
                if (rows := rows + len(columns["start"])) >= blocks.BATCH_ROWS:
                    yield self._frame(waiting)
                    waiting, rows = [], 0
        if waiting:
            yield self._frame(waiting)

    def _frame(self, parts: list[dict[str, Integers]]) -> pl.DataFrame:
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        names = pl.Series(self.operations, dtype=pl.Enum(self.operations))
        return pl.DataFrame(columns).with_columns(operation=names.gather(columns["operation"]))

    def _columns_of(self, number: int) -> Iterator[dict[str, Integers]]:
        process, numbering = self.processes[number], self._numberings[number]
        lookups = [
            ("array", "object", np.array(numbering.arrays)),
            ("object", "object", np.array(numbering.objects)),
            ("operation", "operation", np.array(numbering.operations, np.int64)),
            ("form", "form", np.array(numbering.forms)),
        ]
        with blocks.opened(process.path) as file:
            for columns in blocks.event_batches(file, numbering.event_blocks, FORMAT):
                if columns["calls"].min() < 1 or any(columns[n].min() < 0 for n in _NEVER_NEGATIVE):
                    raise DamageError("an event has a negative size or time")
                for name, source, lookup in lookups:
                    if columns[source].min() < 0 or columns[source].max() >= len(lookup):
                        raise DamageError(f"an event names an undefined {source}")
                    columns[name] = lookup[columns[source]]
                columns["start"] += process.epoch - self.epoch
                yield columns | {"process": np.full(len(columns["start"]), number)}

    def _scan(self, path: Path, file: BinaryIO) -> None:
        found = blocks.whole_blocks(file, FORMAT)
        if (last := next(found, None)) is None:
            self.empty_files += 1
            return
        header = blocks.decode_header(last.read(file))
        names = header["operations"].split()
        numbering = _Numbering([_position(self._operations, name) for name in names])
        file_paths: dict[int, str] = {}
        has_ended = open_files = 0
        for last in found:
            if last.kind == Kind.EVENTS:
                numbering.event_blocks.append(last)
            elif last.kind == Kind.DEFINITIONS:
                self._define(*blocks.decode_definitions(last.read(file)), numbering, file_paths)
            else:
                has_ended, open_files = struct.unpack("<II", last.read(file))
        is_whole = last.kind == Kind.STATUS and last.offset + last.size == path.stat().st_size
        self.processes.append(_process(path, header, is_whole and bool(has_ended), open_files))
        numbering.described.clear()
        self._numberings.append(numbering)

    def _define(
        self, numbers: list[int], texts: list[str], numbering: _Numbering, paths: dict[int, str]
    ) -> None:
        position = text = 0
        while position < len(numbers):
            kind, count = numbers[position : position + 2]
            values = numbers[position + 2 : (position := position + 2 + count)]
            if kind == _OBJECT:
                name, detail = texts[text : (text := text + 2)]
                object_kind = model.OBJECT_KINDS[values[0]]
                if object_kind == "file":
                    paths[len(numbering.objects)] = name
                    self.file_systems[name] = detail
                    defined = Object(name, "/", "", "file")
                else:
                    defined = Object(paths[values[1]], name, detail, object_kind)
                numbering.objects.append(_position(self._objects, defined))
                numbering.arrays.append(0)
            elif kind == _ARRAY:
                array = numbering.described[values[0]] = _array(values[1:])
                numbering.arrays[values[0]] = _position(self._arrays, array)
            elif kind == _STORAGE:
                array = numbering.described.pop(values[0])
                array = array._replace(storage=_storage(values[1:], len(array.chunks)))
                numbering.arrays[values[0]] = _position(self._arrays, array)
            elif kind == _CHUNK_SAMPLE:
                self.chunk_sizes.setdefault(numbering.objects[values[0]], []).append(values[1])
            elif kind == _FORM:
                numbering.forms.append(_position(self._forms, _form(values)))
            elif kind == _NAMING:
                numbering.objects[values[0]] = numbering.objects[values[1]]
            else:
                raise DamageError(f"there is no definition of kind {kind}")


def _position(known: dict[Item, int], item: Item) -> int:
    return known.setdefault(item, len(known))


def _named(names: tuple[str, ...], number: int) -> str:
    return names[number] if number < len(names) else "unknown"


def _array(values: list[int]) -> Array:
    type_class, size, is_signed, layout, filters, elements, rank, *dimensions = values
    if rank > MAX_DIMENSIONS or len(dimensions) not in (rank, 2 * rank) or 0 in dimensions[rank:]:
        raise DamageError("an array's dimensions do not add up")
    return Array(
        _named(model.TYPE_CLASSES, type_class),
        size,
        bool(is_signed),
        _named(model.LAYOUTS, layout),
        filters,
        elements,
        tuple(dimensions[:rank]),
        tuple(dimensions[rank:]),
    )


def _storage(values: list[int], chunk_axes: int) -> Storage:
    fill_time, allocation, has_fill, cache_bytes, cache_slots, level, axes, *rest = values
    if axes not in (0, chunk_axes) or len(rest) < axes or (rest and not axes):
        raise DamageError("a dataset's limit does not add up")
    return Storage(
        model.FILL_TIMES[fill_time],
        model.ALLOCATIONS[allocation],
        bool(has_fill),
        (cache_bytes, cache_slots),
        min(level, 9),
        tuple(most - 1 for most in rest[:axes]),
        tuple(rest[axes:]),
    )


def _form(values: list[int]) -> Form:
    kind, rank, *numbers = values
    spread = numbers[4 * rank :]
    if rank > MAX_DIMENSIONS or len(numbers) < 4 * rank or len(spread) not in (0, 3):
        raise DamageError("a selection's dimensions do not add up")
    extent, counts, strides, blocks = (tuple(numbers[n * rank :][:rank]) for n in range(4))
    form = Form(model.SELECTION_KINDS[kind], extent, counts, strides, blocks)
    if not spread:
        return form
    # Each cell set one of so many bits at random.
    moves, marks, bits = spread
    cells = round(-bits * log(1 - marks / bits)) if marks < bits else moves
    return form._replace(moves=moves, cells=min(cells, moves))


def _process(path: Path, header: dict[str, str], is_complete: bool, open_files: int) -> Process:
    return Process(
        path,
        header["level"],
        header["user"] or f"uid {header['uid']}",
        header["host"],
        int(header["pid"]),
        int(header["parent"]),
        blocks.from_launcher(header, "rank"),
        blocks.from_launcher(header, "ranks"),
        int(header["epoch"]),
        header["command"],
        is_complete,
        open_files,
    )
