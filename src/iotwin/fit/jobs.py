"""Arranges the logs of one job: side by side if they overlap in time, else one after another."""

from collections.abc import Sequence

import numpy as np

from iotwin.recording.readers.darshan import Log
from iotwin.support.errors import InputError
from iotwin.workload.model import MAX_RANKS


def elapsed(log: Log) -> float:
    """The likeliest run time. Darshan's own adds a second to times that are whole seconds."""
    return max(log.job.end - log.job.start, 0.0)


def _order(log: Log) -> tuple[float, float, int, list[list[float]]]:
    """By time, and then by content, since names and ids must not matter."""
    opens = [np.sort(r.known("F_OPEN_START_TIMESTAMP")).tolist() for r in log.driven().values()]
    return log.job.start, log.job.end, log.job.ranks, opens


def eras_of(logs: Sequence[Log]) -> list[list[Log]]:
    """Groups of logs that ran at the same time, in order."""
    eras: list[list[Log]] = []
    end = -np.inf
    for log in sorted(logs, key=_order):
        if log.job.start > end:
            eras.append([])
        for other in eras[-1]:
            if other.job == log.job and np.array_equal(other.posix.words, log.posix.words):
                raise InputError(f"this is the same log as {other.path}", place=log.path)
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
