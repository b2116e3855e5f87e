"""The processes and calls in a trace's lines, in the forms of DFTracer 0.0 to 2.2."""

import gzip
import json
import os
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from iotwin.support.errors import InputError, os_errors_as
from iotwin.support.overlaps import note_inputs
from iotwin.support.text import legible

MOST_CALLS = 5_000_000
_LONGEST_LINE = 2**20
_NANOSECONDS = {"NS": 1, "US": 10**3, "MS": 10**6, "SEC": 10**9}
_SECOND_PATHS = ("newpath", "pathname", "path2")
_REMEDY = "Trace the job with DFTRACER_INC_METADATA=1, and without aggregation."


@dataclass(eq=False)
class Traced:
    """One process. Times are nanoseconds since 1970."""

    path: Path
    host: str
    pid: int
    begin: int
    end: int
    parent: int = -1
    rank: str = "0"
    folder: str = "/"
    command: str = ""
    is_running: bool = False


class Call(NamedTuple):
    """A number that the trace does not give is None, or 0 where that does no harm."""

    start: int
    duration: int
    process: Traced
    thread: int
    name: str
    is_stream: bool
    file: str  # Empty if the trace names none.
    second: str
    descriptor: int | None
    result: int | None
    offset: int | None
    size: int
    unit: int
    how: int | str  # An open's flags or mode, whence a seek counts, or a command.


@dataclass
class Trace:
    processes: dict[tuple[str, int], Traced] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    # By their hashes. A forked child uses those that its parent defined.
    texts: dict[str, str] = field(default_factory=dict)
    cut_short: int = 0

    def read(self, path: Path) -> None:
        texts: dict[str, str] = {}
        state: Counter[str] = Counter(unit=1000)
        ranks: dict[int, str] = {}
        for number, line in enumerate(self._lines(path), 1):
            try:
                if text := line.strip(b"[], \t\r\n\xef\xbb\xbf"):
                    event = json.loads(text.decode(errors="surrogateescape"))
                    is_plain = text.isascii() and b"\\u" not in text
                    self._add(path, event if is_plain else legible(event), texts, state, ranks)
            except InputError as error:
                raise InputError(
                    error.cause, place=f"{path}:{number}", remedy=error.remedy
                ) from None
            except (
                ValueError,
                LookupError,
                TypeError,
                AttributeError,
                OverflowError,
                RecursionError,
            ):
                if line.endswith(b"\n") or len(line) == _LONGEST_LINE or number == 1:
                    raise InputError(
                        "this line is no event of DFTracer", place=f"{path}:{number}"
                    ) from None
                self.cut_short += 1
        for process in self.processes.values() if ranks else ():
            if process.path == path:
                process.rank = ranks.get(process.pid, process.rank)
        self.texts |= texts

    def _lines(self, path: Path) -> Iterator[bytes]:
        note_inputs(path)
        with os_errors_as(InputError, "cannot be read", path), path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            try:
                yield from iter(lambda: file.readline(_LONGEST_LINE), b"")
            except EOFError:
                self.cut_short += 1
            except (zlib.error, gzip.BadGzipFile):
                raise InputError("is damaged: it fails its checksum", place=path) from None

    def _add(
        self,
        path: Path,
        event: Any,
        texts: dict[str, str],
        state: Counter[str],
        ranks: dict[int, str],
    ) -> None:
        def whole(*keys: str) -> int | None:
            value = next((int(given[key]) for key in keys if key in given), None)
            # Early releases print a failure's -1 without its sign.
            return None if value is None else value if abs(value) < 2**56 else -1

        def text(plain: str, hashed: str) -> str:
            if given.get(hashed) not in (None, ""):
                return texts.get(key := str(given[hashed])) or self.texts.get(key) or f"\0{key}"
            return str(given.get(plain) or "")

        name, given, pid = event["name"], event.get("args", {}), int(event["pid"])
        if event["ph"] in ("M", 4):
            if name in ("FH", "SH", "HH"):
                texts[str(given["value"])] = str(given["name"])
            elif given.get("name") == "time_metric":
                state["unit"] = _NANOSECONDS[given["value"]]
            elif given.get("name") == "rank":
                ranks[pid] = str(given["value"])
            return
        is_call = event["cat"] in ("POSIX", "STDIO")
        if is_call and not (given and event["ph"] in ("X", 1)):
            raise InputError("this call has no file and no size", remedy=_REMEDY)
        if event["ph"] not in ("X", 1):
            return
        start, duration = (int(event[key]) * state["unit"] for key in ("ts", "dur"))
        if min(start, duration) < 0 or start + duration >= 2**62:
            raise ValueError
        host = str(given.get("hhash", given.get("hostname")))
        if not (process := self.processes.get((host, pid))):
            process = self.processes[host, pid] = Traced(path, host, pid, start, start)
        process.begin, process.end = min(process.begin, start), max(process.end, start + duration)
        if event["cat"] == "dftracer" and name in ("start", "end"):
            process.is_running = name == "start"
            if process.is_running:
                process.parent = whole("ppid") or -1
                process.folder = os.path.join("/", text("cwd", "cwd"))
                process.command = text("cmd", "cmd_hash").replace(";", " ")
        elif is_call:
            if len(self.calls) >= MOST_CALLS:
                raise InputError(
                    f"the trace has more than {MOST_CALLS:,} calls, which is the limit"
                )
            second = next(filter(None, (text(key, f"{key}_hash") for key in _SECOND_PATHS)), "")
            how = (
                given["mode"]
                if name.startswith("fopen")
                else whole("cmd" if "fcntl" in name else "whence", "flags") or 0
            )
            self.calls.append(
                Call(
                    *(start, duration, process, int(event["tid"]), name, event["cat"] == "STDIO"),
                    *(
                        text("fname", "fhash"),
                        second,
                        whole("fd"),
                        whole("ret_len", "str_len", "ret"),
                        whole("offset"),
                    ),
                    size=whole("count", "length", "len") or 0,
                    unit=whole("size") or 1,
                    how=how,
                )
            )
