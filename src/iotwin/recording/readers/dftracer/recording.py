"""A trace of DFTracer as the images that the recorder would have written, and so as a Recording."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from iotwin.recording.model import Recording
from iotwin.recording.readers.dftracer import trace_files
from iotwin.recording.readers.dftracer.lines import Trace, Traced
from iotwin.recording.readers.dftracer.replay import Replay, Row
from iotwin.recording.readers.own.events import OPERATIONS
from iotwin.recording.readers.own.images import FORMAT, Contents, Defined, Image, Process
from iotwin.recording.readers.own.recording import recording_of
from iotwin.support.errors import InputError
from iotwin.support.units import counted, format_bytes

_SOFTWARE = re.compile(r".*/lib(64)?/python\d\.\d+|.*\.so(\.\d+)*$")
_UNSEEN = (
    "DFTracer shows no waits: the twin waits for a thread's or child's end, and takes other waits "
    "for compute. Nor does it show which calls on names failed, or any fprintf."
)


def read(path: Path, only: Sequence[Path] = (), may_sample: bool = False) -> Recording:
    trace = Trace()
    for file in trace_files(path):
        trace.read(file)
    if not any(call.file for call in trace.calls):
        remedy = "Trace the job with DFTRACER_DATA_DIR naming its data's directory, or 'all'."
        raise InputError(
            "this trace has no POSIX or stdio calls on named files", place=path, remedy=remedy
        )
    replay, unseen = Replay(trace), [_UNSEEN]
    trace.calls.clear()
    if replay.copied:
        copies = counted(replay.copied, "descriptor")
        unseen.append(f"The job duplicated {copies}. DFTracer misses all bytes moved through such.")
    if replay.unnamed:
        unseen.append(
            f"The trace names no file for {counted(replay.unnamed, 'call')}, which moved "
            f"{format_bytes(replay.unnamed_bytes)}. The totals and the twin leave such calls out."
        )
    if replay.unknown:
        unseen.append(f"The twin leaves out {counted(replay.unknown, 'call')} of rarer kinds.")
    rows: dict[Traced, list[Row]] = defaultdict(list)
    for row in replay.rows:
        rows[row.process].append(row)
    processes: dict[Traced, Process] = {}
    children: dict[Traced | None, list[Traced]] = defaultdict(list)
    for one in sorted(trace.processes.values(), key=lambda one: one.begin):
        parent = trace.processes.get((one.host, one.parent))
        parent = parent if parent in processes else None
        processes[one] = Process(
            one.host, one.pid, one.begin, processes[parent] if parent else None, []
        )
        children[parent].append(one)
    for one, process in processes.items():
        mapped = [(name, size) for owner, name, size in replay.mapped if owner is one]
        process.images.append(
            _image(one, list(_with_threads(one, rows[one], children[one])), mapped)
        )
    cut_short = max(trace.cut_short - sum(one.is_running for one in processes), 0)
    return recording_of(
        path, Contents(list(processes.values()), cut_short), only, may_sample, unseen
    )


def _with_threads(process: Traced, rows: list[Row], children: list[Traced]) -> Iterator[Row]:
    """Numbers the threads. The main one starts each other at its first call, and each child,
    and is taken to wait for it from its own last step before that one's end."""
    first = [row.thread for row in rows[:1]]
    is_named = any(row.thread == process.pid for row in rows) or process.parent >= 0
    numbers = {process.pid if is_named or not first else first[0]: 1}
    spans: dict[int, tuple[int, int]] = {}
    for row in rows:
        row.thread = numbers.setdefault(row.thread, len(numbers) + 1)
        begin, end = spans.get(row.thread, (row.start, 0))
        spans[row.thread] = begin, max(end, row.start + row.duration)
    spans.pop(1, None)
    others = [("thread_", number, *span) for number, span in spans.items()]
    others += [("", child.pid, child.begin, child.end) for child in children]
    steps = [row.start + row.duration for row in rows if row.thread == 1]
    moments, joined = np.sort([process.begin, *steps, *(one[2] for one in others)]), 0
    yield from rows
    yield Row(process, "end", 1, process.end + 9)
    for kind, number, begin, end in sorted(others, key=lambda one: one[3]):
        yield Row(
            process, f"{kind}spawn", 1, max(begin - 2, process.begin), detail=number, other=number
        )
        if kind:
            yield Row(process, "thread_end", number, end + 2, other=number)
        if end <= process.end:
            idle = max(int(moments[moments.searchsorted(end, "right") - 1]), joined) + 1
            joined = max(end + 5, idle)
            yield Row(process, f"{kind}join", 1, idle, joined - idle, other=number)


def _image(process: Traced, rows: list[Row], mapped: list[tuple[str, int]]) -> Image:
    header = {"epoch": str(process.begin), "rank": process.rank, "uid": "0"}
    image = Image(process.path, header | {"command": process.command}, events=len(rows))
    image.has_ended, image.program = not process.is_running, process.command.partition(" ")[0]
    numbers, operations = {"": 0}, {name: at for at, name in enumerate(OPERATIONS)}
    table = np.zeros((len(rows), len(FORMAT.columns)), np.int64)
    for at, row in enumerate(sorted(rows, key=lambda row: row.start)):
        file = numbers.setdefault(row.name, len(numbers))
        other = numbers.setdefault(row.to, len(numbers)) or row.other
        table[at] = (
            *(operations[row.operation], row.flags, row.thread, file, row.handle),
            *(max(row.start - process.begin, 0), row.duration, row.offset, row.size, row.result),
            *(row.detail, other),
        )
    image.columns = dict(zip(FORMAT.columns, table.T, strict=True))
    image.defined[Defined.MAPPING] = [
        ([numbers.setdefault(name, len(numbers)), size], "") for name, size in mapped
    ]
    image.names = list(numbers)
    software = {found[0] for name in numbers if (found := _SOFTWARE.match(name))}
    image.defined[Defined.SOFTWARE] = [([], name) for name in software]
    return image
