"""What each file says beside its calls. A file covers one image: a program, until any exec."""

import re
import struct
from collections import defaultdict
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from iotwin.recording.readers import blocks
from iotwin.recording.readers.blocks import Block, DamageError, Kind
from iotwin.recording.readers.own import written_files
from iotwin.recording.readers.process_list import count_lost
from iotwin.support.errors import InputError

_COLUMNS = (
    *("operation", "flags", "thread", "file", "handle", "start", "duration"),
    *("offset", "size", "result", "detail", "other"),
)
FORMAT = blocks.Format("recording", b"IOTWINRC", 1, _COLUMNS)

_LAUNCHER = re.compile(
    r"(mpiexec|mpirun)(\..*)?|hydra_.*|pmi_proxy|(prte|orte)(d|run)?|srun|ssh|aprun|jsrun|flux(-.*)?"
)
_REPLACED, _RESCUED = 1, 2


class Defined(IntEnum):
    PATH = 1
    ALIAS = 2
    MOUNT = 3
    SOFTWARE = 4
    UNSEEN = 5
    HINT = 6
    LAYOUT = 7
    TEAM = 8
    TYPE = 9
    MAPPING = 10
    CHILD = 11
    SEARCH = 12
    CONTINUATION = 13


Definition = tuple[list[int], str]


@dataclass(eq=False)
class Image:
    path: Path
    header: dict[str, str]
    # Names by their numbers, which start at 1.
    names: list[str] = field(default_factory=lambda: [""])
    defined: dict[Defined, list[Definition]] = field(default_factory=lambda: defaultdict(list))
    event_blocks: list[Block] = field(default_factory=list)
    # The calls themselves, if another tool saw them. Operations are positions in OPERATIONS.
    columns: dict[str, blocks.Integers] | None = None
    events: int = 0
    has_ended: bool = False
    fate: int = 0
    # A forked child's is its parent's, which is filled in later.
    program: str = ""

    def texts(self, kind: Defined) -> list[str]:
        return [text for _, text in self.defined[kind]]

    @cached_property
    def is_launcher(self) -> bool:
        return bool(_LAUNCHER.fullmatch(self.program.rpartition("/")[2]))


@dataclass(eq=False)
class Process:
    host: str
    pid: int
    epoch: int
    parent: "Process | None"
    images: list[Image]

    @property
    def last(self) -> Image:
        return self.images[-1]

    @property
    def lost_its_last_program(self) -> bool:
        return self.last.has_ended and self.last.fate == _REPLACED

    @property
    def is_complete(self) -> bool:
        """A worker that its pool ends with SIGTERM loses nothing, and is no sign of a kill."""
        if self.last.fate == _RESCUED and (pool := self.parent):
            return pool.last.program == self.last.program and pool.last.has_ended
        return self.last.has_ended


@dataclass(frozen=True)
class Contents:
    """Processes are in the order of their beginnings, and so after their parents."""

    processes: list[Process]
    # Or lost ones.
    empty_files: int

    @cached_property
    def images(self) -> list[Image]:
        return [image for process in self.processes for image in process.images]

    @property
    def cut_short(self) -> int:
        """How many processes. A launcher may kill its own helpers."""
        ours = (one for one in self.processes if not one.last.is_launcher)
        return self.empty_files + sum(not one.is_complete for one in ours)


def read_contents(directory: Path) -> Contents:
    found = []
    for path in sorted(written_files(directory)):
        with blocks.opened(path) as file:
            found.append(_scan(path, file))
    if not any(found):
        raise InputError("its files are empty", place=directory, remedy="Was the disk full?")
    processes: list[Process] = []
    latest: dict[tuple[str, int], Process] = {}
    for image in sorted(filter(None, found), key=lambda image: int(image.header["epoch"])):
        host, pid = image.header["host"], int(image.header["pid"])
        if (earlier := latest.get((host, pid))) and earlier.lost_its_last_program:
            earlier.images.append(image)
            continue
        parent = latest.get((host, int(image.header["parent"])))
        image.program = image.program or (parent.last.program if parent else "")
        latest[host, pid] = Process(host, pid, int(image.header["epoch"]), parent, [image])
        processes.append(latest[host, pid])
    return Contents(processes, found.count(None) + count_lost(directory))


def _scan(path: Path, file: BinaryIO) -> Image | None:
    found = blocks.whole_blocks(file, FORMAT)
    if (last := next(found, None)) is None:
        return None
    header = blocks.decode_header(last.read(file))
    if not all(header[name].isdecimal() for name in ("pid", "parent", "uid")) or not (
        header.keys() >= {"host", "rank", "ranks", "command", "operations"}
    ):
        raise DamageError("its header is not whole")
    image = Image(path, header)
    numbers: list[int] = []
    has_ended = 0
    for last in found:
        if last.kind == Kind.EVENTS:
            image.event_blocks.append(last)
            file.seek(last.offset)
            image.events += blocks.rows_in(file.read(4))
        elif last.kind == Kind.DEFINITIONS:
            numbers = _define(image, *blocks.decode_definitions(last.read(file)), numbers)
        else:
            has_ended, image.fate = struct.unpack("<II", last.read(file))
    is_whole = last.kind == Kind.STATUS and last.offset + last.size == path.stat().st_size
    image.has_ended = is_whole and bool(has_ended)
    image.program = next(iter(image.texts(Defined.SOFTWARE)), "")
    return image


def _define(image: Image, numbers: list[int], texts: list[str], last: list[int]) -> list[int]:
    """Takes and returns the numbers of the last definition, which another block may continue."""
    position = 0
    for text in texts[:-1]:
        kind, count = Defined(numbers[position]), numbers[position + 1]
        values = numbers[position + 2 : (position := position + 2 + count)]
        if kind == Defined.CONTINUATION:
            last += values
        elif kind == Defined.PATH:
            image.names.append(text)
        elif kind in (Defined.ALIAS, Defined.LAYOUT, Defined.MAPPING) and not (
            values[0] < len(image.names) and (text or len(values) > 1)
        ):
            raise DamageError("a definition names an undefined path")
        elif kind in (Defined.CHILD, Defined.HINT, Defined.TEAM, Defined.TYPE) and not values:
            raise DamageError("a definition is empty")
        else:
            image.defined[kind].append((last := values, text))
    return last
