"""Decides which files must exist before the run, so that no read can race a write."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice, product
from math import prod

import numpy as np

from iotwin.fit.operations import File, Schedule, Stage
from iotwin.recording.calls import NONE, VERBS, ArrayObject, Calls, Collector, Numbers, Selection
from iotwin.workload.backends import can
from iotwin.workload.model import Fitted

Sizes = dict[File, int]
"""For each file that is known to exist, the size that it is known to have."""

_SEVERAL = -1
_FILL_BYTES = 2**26
_INPUTS = Fitted(
    quantity="inputs", basis="inferred", note="what is read before it is written is prepared"
)


def mark_prepared(eras: list[list[Schedule]]) -> list[Fitted]:
    """Eras follow one another; the programs within one run side by side, and never meet."""
    inherited: Sizes = {}
    used: set[File] = set()
    for programs in eras:
        for outcome in [
            _follow(program.stages, inherited, used)
            for program in programs
            if program.existing is None
        ]:
            for file, size in outcome.items():
                before = inherited.get(file, 0)
                inherited[file] = before + size if file.appended else max(before, size)
    return [_INPUTS] * any(can(file.layer, "bytes") for file in used)


def _grow(sizes: Sizes, others: Sizes) -> None:
    for file, size in others.items():
        sizes[file] = max(size, sizes.get(file, 0))


def _follow(stages: list[Stage], inherited: Sizes, used: set[File]) -> Sizes:
    settled: Sizes = {}  # What all ranks can rely on, since a barrier has passed.
    own: dict[tuple[File, int], int] = {}  # What one rank, or several at once, made of a file.
    appended: Sizes = defaultdict(int)  # What has reached each file that is appended to.
    for stage in stages:
        visible: Sizes = {}
        for operation in stage.all_operations():
            verb, file, ranks = operation.form.verb, operation.file, operation.ranks
            holder = file, ranks if isinstance(ranks, int) else _SEVERAL
            if verb == "barrier":
                _grow(settled, visible)
                visible = {}
                continue
            if file not in used:
                used.add(file)
                # Only a creation makes a file of arrays, and its datasets never end early.
                file.prepared = can(file.layer, "arrays") and operation.form.manner != "write"
            if file.prepared or not can(file.layer, "bytes"):
                continue
            if verb == "read":
                mine = own.get(holder, 0) if isinstance(ranks, int) else 0
                certain = max(settled.get(file, 0), inherited.get(file, 0), mine)
                if file.appended:
                    certain = settled.get(file, 0) + inherited.get(file, 0)
                file.prepared = operation.extent > certain
            elif operation.needs_file:
                file.prepared = not (holder in own or file in settled or file in inherited)
            elif verb in ("open", "reopen"):
                own.setdefault(holder, 0)
                visible.setdefault(file, 0)
            elif verb == "write" and file.appended:
                own[holder] = own.get(holder, 0) + int(operation.volume)
            elif verb == "write":
                own[holder] = max(own.get(holder, 0), operation.extent)
            if operation.to and not file.prepared:
                size = max(own.get(holder, 0), settled.get(file, 0), inherited.get(file, 0))
                own[operation.to, holder[1]] = visible[operation.to] = size
            # A stream may keep what it wrote in its buffer until it closes.
            if verb != "close" and (verb != "write" or file.layer == "stdio"):
                continue
            if file.appended:
                visible[file] = appended[file] = appended[file] + own.get(holder, 0)
                own[holder] = 0
            else:
                visible[file] = max(visible.get(file, 0), own.get(holder, 0))
        _grow(settled, visible)
    return settled


def preparation(schedule: Schedule) -> Calls:
    """Calls of one rank that make the prepared files of arrays, with data in all that is read.
    A Workload prepares files of bytes by itself."""
    calls, collector = schedule.calls, Collector()
    read = set(calls.rows["object"][calls.rows["verb"] == VERBS.index("read")].tolist())
    # A write to part of a chunk reads the rest, and a new chunk joins the index of the others.
    read |= {number for number, array in enumerate(calls.objects) if array.chunks}
    found = defaultdict(list)
    for number, array in enumerate(calls.objects):
        found[array.found_in].append(number)
    inputs = {
        op.file: calls.rows[["file", "life"]][op.rows].flat[0].tolist()
        for stage in schedule.stages
        for op in stage.operations
        if op.form.verb == "open" and op.file.prepared and can(op.file.layer, "arrays")
    }
    selections: list[Selection] = []
    team = collector.team(np.arange(1)) if schedule.ranks == 1 else NONE
    for file, (row, life) in inputs.items():
        add = partial(collector.add, file.layer, file=row, life=life, team=team)
        add("open", 0, [(0, 1)], "write")
        for number in found[row]:
            add("define", 0, object=number)
            for start, counts in _fills(calls.objects[number]) if number in read else ():
                add("write", 0, object=number, start=start, selection=len(selections))
                selections.append(Selection(counts))
        add("close", 0)
    return replace(calls, rows=collector.rows(), teams=collector.teams, selections=selections)


def _fills(array: ArrayObject) -> Iterator[tuple[int, Numbers]]:
    """Boxes of bounded size that together cover a dataset, or the first chunks of a sparse one,
    with their row-major starts."""
    shape, size = array.first_shape or array.shape, int(array.type[1:]) // 8
    piece: list[int] = []
    for extent in reversed(shape):
        piece.insert(0, max(1, min(extent, _FILL_BYTES // (size * prod(piece)))))
    boxes = None
    if array.filled != NONE:
        piece, boxes = list(array.chunks), array.filled
    for start in islice(product(*map(range, [0] * len(shape), shape, piece)), boxes):
        counts = tuple(min(n, end - at) for n, end, at in zip(piece, shape, start, strict=True))
        yield sum(at * prod(array.shape[axis + 1 :]) for axis, at in enumerate(start)), counts
