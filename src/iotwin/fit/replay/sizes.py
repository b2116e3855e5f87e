"""Frees sizes of their noise, where no read depends on them or all reads can follow suit."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from iotwin.fit.noise import EVENED, FEWEST_EVENED
from iotwin.fit.operations import Operation, Schedule
from iotwin.fit.replay.namespace import Node
from iotwin.fit.replay.rows import appending_handles, have
from iotwin.recording.calls import Flag, Rows


def even_sizes(schedule: Schedule, nodes: Iterable[Node]) -> None:
    table = schedule.calls.rows
    columns = [table[name].tolist() for name in ("start", "size", "count")]
    appending = appending_handles(table)
    alike: dict[object, list[tuple[Node, list[int], list[int]]]] = defaultdict(list)
    unread = []
    for node in nodes:
        calls = node.transfers
        if not calls or node.is_resized or any(c.file.layer != "posix" for c in calls):
            continue
        places = [tuple(column[int(call.rows)] for column in columns) for call in calls]
        is_fixed = node.is_appended or (node.origin and node.growth)
        found = None if is_fixed else _last_calls(calls, places, node.size)
        if _is_only_written_onward(calls, places, appending):
            unread.append((node, found))
        elif found:
            alike[bool(node.origin), found[0]].append((node, *found[1:]))
    # Where many like files are read, one that happens not to be is still written by the same step.
    many = {key for key, files in alike.items() if len(files) >= FEWEST_EVENED}
    for node, found in unread:
        if found and (key := (bool(node.origin), found[0])) in many:
            alike[key].append((node, *found[1:]))
            continue
        for call in node.transfers:
            call.form = call.form._replace(flags=call.form.flags | Flag.ONWARD)
    for files in alike.values():
        if _level(table, files, schedule.calls.times):
            schedule.assumed.append(EVENED)


def _is_only_written_onward(
    calls: list[Operation], places: list[tuple[int, ...]], appending: set[int]
) -> bool:
    ends: dict[int, int] = {}
    for call, (start, size, count) in zip(calls, places, strict=True):
        goes_on = start == ends.get(call.handle, 0) or call.handle in appending
        if call.form.verb != "write" or call.form.shaping or not goes_on:
            return False
        ends[call.handle] = start + size * count
    return True


def _last_calls(
    calls: list[Operation], places: list[tuple[int, ...]], length: int
) -> tuple[int, list[int], list[int]] | None:
    """If a file's last piece is always moved whole: its start, its rows, and the reads past it."""
    starts, last, past, furthest = set(), [], [], 0
    for call, (start, size, count) in zip(calls, places, strict=True):
        if call.form.flags & Flag.SHORT and start == length:
            past.append(int(call.rows))
        elif call.extent == length and count == 1 and size:
            starts.add(start)
            last.append(int(call.rows))
        else:
            furthest = max(furthest, call.extent)
    return (min(starts), last, past) if len(starts) == 1 and furthest <= min(starts) else None


def _level(table: Rows, files: list[tuple[Node, list[int], list[int]]], times: int) -> bool:
    """Gives the files near the median their mean length, weighted by how often each is moved."""
    pieces = np.array([table["size"][last[0]] for _, last, _ in files])
    near = np.abs(np.log2(pieces / np.median(pieces))) <= 1
    if len(np.unique(pieces[near])) < 4 * FEWEST_EVENED:
        return False
    weights = np.where(have(table, Flag.MANY_FILES | Flag.MANY_VISITS), times, 1)
    uses = np.array([weights[last].sum() for _, last, _ in files])
    mean = round(np.average(pieces[near], weights=uses[near]))
    for (node, last, past), piece, is_near in zip(files, pieces.tolist(), near, strict=True):
        if is_near:
            table["size"][last], table["start"][past] = mean, node.size + mean - piece
            # What a read at the end asks for often follows the file's length too.
            table["size"][past] = table["size"][past].clip(max=4096)
            if node.origin and not node.is_cut:
                node.origin.size += mean - piece
    return True
