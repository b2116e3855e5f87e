"""Where ranks waited for each other's I/O. All their other waits count as compute.

A barrier's row begins when its rank arrived, and ends when the last one did."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from iotwin.fit.replay.rows import Mask, are, have, next_in_thread
from iotwin.recording.calls import MANNERS, NONE, VERBS, Calls, Flag, Rows, blank_rows

# A thread, its team, and the barrier's begin, end and turn.
_Part = tuple[int, int, float, float, float]


def barriers(calls: Calls, rows: Rows, lowered: Mask, everyone: int) -> Rows:
    parts = [
        *_first_after_io(calls, rows),
        *_around_calls(calls, rows, lowered),
        *_launches(calls, rows, everyone),
    ]
    made = blank_rows(len(parts))
    for name, values in zip(("thread", "team", "begin", "end", "turn"), zip(*parts), strict=False):  # noqa: B905
        made[name] = values
    made["first_rank"], made["verb"] = made["thread"], VERBS.index("barrier")
    made["flags"] = Flag.COLLECTIVE
    return made


def _is_io(rows: Rows) -> Mask:
    return np.asarray((rows["file"] != NONE) | are(rows, "join"))


def _first_after_io(calls: Calls, rows: Rows) -> Iterator[_Part]:
    """Of each team's collectives, the first that a member came to after its I/O. From there on
    the ranks keep in step, on any storage."""
    is_run = are(rows, "collective") & (rows["thread"] < calls.ranks) & (rows["team"] != NONE)
    order = np.argsort(rows["thread"], kind="stable")
    done = np.empty(len(rows), np.int64)
    done[order] = np.cumsum(_is_io(rows)[order])
    runs: dict[tuple[int, int, int], list[tuple[int, int, float, float]]] = defaultdict(list)
    wanted = set()
    seen: dict[tuple[int, int], int] = {}
    columns = ["team", "life", "thread", "start", "count", "begin", "end"]
    for (team, life, rank, *run), io in zip(
        rows[columns][is_run].tolist(), done[is_run], strict=True
    ):
        runs[team, life, rank].append(tuple(run))
        if seen.get((team, rank)) != io and len(calls.teams[team]) > 1:
            wanted.add((team, life, run[0]))
        seen[team, rank] = io
    for team, life, number in sorted(wanted):
        found = []
        for rank in calls.teams[team].tolist():
            own = runs[team, life, rank]
            at = bisect_right(own, number, key=lambda run: run[0]) - 1
            found += [(rank, *own[at])] if at >= 0 and number < own[at][0] + own[at][1] else []
        if len(found) == len(calls.teams[team]):
            last = max(begin for _, first, _, begin, _ in found if first == number)
            for rank, first, _, begin, end in found:
                turn = min(max(last, begin), end)
                yield rank, team, begin if first == number else turn, last, turn


def _around_calls(calls: Calls, rows: Rows, lowered: Mask) -> Iterator[_Part]:
    """In place of a collective call of MPI-IO, ranks meet before and after the calls beneath."""
    beneath = rows["parent"] != NONE
    finished = rows["begin"].copy()
    np.maximum.at(finished, rows["parent"][beneath], rows["end"][beneath])
    chosen = lowered & have(rows, Flag.COLLECTIVE) & (rows["team"] != NONE)
    chosen &= (rows["thread"] < calls.ranks) & ~have(rows, Flag.NONBLOCKING | Flag.IMPLIED)
    made: dict[tuple[int, int, int], int] = defaultdict(int)
    meetings = defaultdict(list)
    own = rows[["file", "team", "thread", "count", "begin", "end"]][chosen].tolist()
    for (file, team, rank, count, begin, end), last in zip(own, finished[chosen], strict=True):
        made[file, team, rank] += count
        meetings[file, team, made[file, team, rank], count].append((rank, begin, last, end))
    for (_, team, *_), parts in meetings.items():
        if len(parts) == len(calls.teams[team]) > 1:
            arrived, done = (max(part[at] for part in parts) for at in (1, 2))
            for rank, begin, last, end in parts:
                yield rank, team, begin, arrived, begin
                yield rank, team, last, done, end


def _launches(calls: Calls, rows: Rows, everyone: int) -> Iterator[_Part]:
    """MPI's start and end, if all ranks take part in each."""
    own = rows[(rows["manner"] == MANNERS.index("launch")) & (rows["thread"] < calls.ranks)]
    counts = np.bincount(own["thread"], minlength=calls.ranks)
    if calls.ranks > 1 and (counts == counts[0]).all():
        begins = own["begin"][np.argsort(own["thread"], kind="stable")].reshape(calls.ranks, -1)
        for meeting in begins.T.tolist():
            last = max(meeting)
            yield from ((rank, everyone, at, last, at) for rank, at in enumerate(meeting))


def messages(rows: Rows) -> Iterator[tuple[int, int]]:
    """Pairs of rows: I/O after which a rank sent a message, and the next I/O of its receiver."""
    is_io, sends, receives = rows["file"] != NONE, are(rows, "send"), are(rows, "receive")
    earlier = np.flatnonzero(is_io)
    following = next_in_thread(rows, is_io, is_io | sends | are(rows, "barrier"), after=True)
    ends: dict[int, list[tuple[float, int]]] = defaultdict(list)
    later = next_in_thread(rows, receives, is_io).tolist()
    for (rank, end), row in zip(rows[["thread", "end"]][receives].tolist(), later, strict=True):
        ends[rank].append((end, row))
    tells = np.append(sends, False)[following]
    told = rows[["peer", "begin"]][following[tells]].tolist()
    for row, (peer, begin) in zip(earlier[tells].tolist(), told, strict=True):
        at = bisect_left(ends[peer], (begin, NONE))
        if at < len(ends[peer]) and ends[peer][at][1] != NONE:
            yield row, ends[peer][at][1]
