"""Arranges one job's Recordings: side by side if they overlap in time, else one after another."""

from collections.abc import Sequence

import numpy as np

from iotwin.recording.model import Recording
from iotwin.support.errors import InputError
from iotwin.workload.model import MAX_RANKS


def _order(log: Recording) -> tuple[float, float, int, bytes]:
    """By time, and then by content, since names and ids must not matter."""
    job, rows = log.job, log.calls.rows
    return job.start, job.end, job.ranks, rows["turn"].tobytes() + rows["size"].tobytes()


def _is_same(one: Recording, other: Recording) -> bool:
    return _order(one) == _order(other) and np.array_equal(one.files.ids, other.files.ids)


def eras_of(logs: Sequence[Recording]) -> list[list[Recording]]:
    """Groups of logs that ran at the same time, in order."""
    eras: list[list[Recording]] = []
    end = -np.inf
    for log in sorted(logs, key=_order):
        if log.job.start > end:
            eras.append([])
        for other in eras[-1]:
            if other.job == log.job and _is_same(other, log):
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
