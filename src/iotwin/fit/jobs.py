"""Arranges one job's Recordings: side by side if they overlap in time, else one after another."""

from collections.abc import Hashable, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from iotwin.recording.model import Recording
from iotwin.support.errors import InputError
from iotwin.workload.lacks import Lack
from iotwin.workload.model import MAX_RANKS

# Logs are the commands of a script if there are this many for each that ran at once.
_COMMANDS_PER_SEAT = 4
# Darshan needs some hundredths of a second in each process, which shows in one as short as this.
_SHORT_SECONDS = 1


class Seat(NamedTuple):
    """Where a Recording is played, and how long its ranks have nothing to do before it."""

    recording: Recording
    first_rank: int
    delay: float
    meeting: range = range(0)  # The ranks that wait for each other before the delay.


def seats_of(era: Sequence[Recording]) -> list[Seat]:
    """Each has ranks of its own, unless they are the commands of a script."""
    firsts = np.cumsum([0, *(one.calls.ranks for one in era)]).tolist()
    return script_seats(era) or [
        Seat(one, first, one.job.start - era[0].job.start)
        for one, first in zip(era, firsts, strict=False)
    ]


def script_seats(logs: Sequence[Recording]) -> list[Seat]:
    """A command waits for those that ended before it began, and so does on slower storage too.
    One without I/O is only a delay. Empty unless the logs are a script's."""
    if any(one.source != "log" for one in logs):
        return []
    logs = sorted(logs, key=lambda one: (one.job.start, one.job.end))
    last = max(logs, key=lambda one: one.job.end)
    played = [
        one
        for one in logs
        if not one.is_idle or one.missed.gaps or one.missed.unread or one is last
    ]
    starts = np.array([one.job.start for one in played])
    finishes = np.maximum([one.job.end for one in played], starts)
    ended = np.searchsorted(np.sort(finishes), starts)
    if len(logs) < _COMMANDS_PER_SEAT * (np.max(np.arange(len(played)) - ended) + 1):
        return []
    widths = np.array([one.job.ranks for one in played])
    freed = np.append(0, np.cumsum(widths[np.argsort(finishes)]))[ended]
    seats, origin, ends = [], logs[0].job.start, np.full(np.max(np.cumsum(widths) - freed), -np.inf)
    met = 0  # The ranks from this one on have done nothing since they last met.
    for one, finish, width in zip(played, finishes, widths.tolist(), strict=True):
        # Those that last, such as the shell, began first and have the lowest ranks.
        top = int(np.flatnonzero(ends >= one.job.start).max(initial=-1)) + 1
        if not len(firsts := _free_stretches(ends < one.job.start, width)):
            ends = np.append(ends, np.full(top + width - len(ends), -np.inf))
            firsts, met = np.array([top]), len(ends)
        ends[top:] = ends[top:].max(initial=-np.inf)
        rank = int(firsts[ends[firsts].argmax()])
        delay = one.job.start - max(ends[rank : rank + width].max(), origin)
        if width > 1 and rank < top:
            # Its ranks fell free at different times. The meeting of the others can wait.
            meeting = range(rank, rank + width)
        else:
            meeting, met = range(top, len(ends)) if top < met else range(0), min(met, top)
        seats.append(Seat(one, rank, delay, meeting))
        ends[rank : rank + width], met = finish, max(met, rank + width)
    return seats


def _free_stretches(is_free: NDArray[np.bool_], width: int) -> NDArray[np.intp]:
    """The ranks at which so many free ones begin."""
    counts = np.append(0, np.cumsum(is_free))
    return np.flatnonzero(counts[width:] - counts[:-width] == width)


def process_lacks(recordings: Sequence[Recording]) -> Iterator[Lack]:
    """Of a job whose processes each have a log."""
    lasted = [one.job.elapsed for one in recordings if one.job.ranks == 1]
    if len(lasted) < 2:
        return
    yield Lack(
        kind="unseen",
        sentence="Each log is of one process. What went through pipes or through files that a "
        "shell opened for it is missing, and a wait for another process counts as compute.",
    )
    if len(lasted) >= _COMMANDS_PER_SEAT and np.median(lasted) < _SHORT_SECONDS:
        yield Lack(
            kind="overhead",
            sentence=f"Darshan started and wrote a log in each of {len(lasted):,} processes, "
            "most of them short. The twin takes that time for compute.",
            seconds=len(lasted) * min(lasted),
        )


def _order(log: Recording) -> tuple[float, float, int, bytes]:
    """By time, and then by content, since names and ids must not matter."""
    job, rows = log.job, log.calls.rows
    return job.start, job.end, job.ranks, rows["turn"].tobytes() + rows["size"].tobytes()


def eras_of(logs: Sequence[Recording]) -> list[list[Recording]]:
    """Groups of logs that ran at the same time, in order."""
    eras: list[list[Recording]] = []
    end = -np.inf
    seen: dict[Hashable, Recording] = {}
    for order, log in sorted(((_order(log), log) for log in logs), key=itemgetter(0)):
        if log.job.start > end:
            eras.append([])
        if (key := (order, log.job.job_id, log.job.command, log.files.ids.tobytes())) in seen:
            raise InputError(f"this is the same log as {seen[key].path}", place=log.path)
        seen[key] = log
        eras[-1].append(log)
        end = max(end, log.job.end)
    # Without a scheduler each process has its own job id, so only a lapse of time gives it away.
    known = {log.job.job_id for log in eras[0]}
    for era in eras:
        if not known & (ids := {log.job.job_id for log in era}):
            raise InputError(
                f"this log is of another job than {eras[0][0].path}",
                place=era[0].path,
                remedy="Replicate each job on its own, or give --workflow to join them.",
            )
        known |= ids
        if sum(log.job.ranks for log in era) > MAX_RANKS:
            raise InputError(f"these logs have more than {MAX_RANKS:,} ranks, which is the limit")
    return eras
