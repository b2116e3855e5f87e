"""Refuses a log that reads without error but says impossible things."""

import numpy as np
from numpy.typing import NDArray

from iotwin.recording.readers.darshan.container import damaged
from iotwin.recording.readers.darshan.counters import SHARED, Records
from iotwin.recording.readers.darshan.log import Log
from iotwin.workload.model import MAX_RANKS
from iotwin.workload.totals import BIN_LIMITS

_LARGEST = np.array([*BIN_LIMITS, 1 << 62], dtype=np.float64)
SMALLEST = np.concatenate([[0], _LARGEST[:-1] + 1])


def check_consistency(log: Log) -> None:
    if not 1 <= log.job.ranks <= MAX_RANKS:
        raise damaged(log.path, f"its job record claims {log.job.ranks:,} ranks")
    for records in log.counted:
        _refuse(
            log,
            records,
            (records.ranks < SHARED) | (records.ranks >= log.job.ranks),
            f"belongs to a rank outside the job's {log.job.ranks:,}",
        )
    for records in (log.posix, log.mpiio, log.stdio):
        if len(records):
            for direction in ("READ", "WRITE"):
                _check_direction(log, records, direction)


def _check_direction(log: Log, records: Records, direction: str) -> None:
    calls, volume = records.calls(direction), records.bytes(direction)
    noun = f"{direction.lower()}s"
    _refuse(log, records, calls < 0, f"has more {noun} than can be counted")
    _refuse(log, records, (calls == 0) & (volume > 0), f"has bytes but no {noun}")
    if max(volume.sum(dtype=np.float64), calls.sum(dtype=np.float64)) > 2.0**62:
        raise damaged(log.path, f"its {records.module} {noun} add up to an impossible amount")
    if records.module == "STDIO":
        return
    histogram = records.histogram(direction).astype(np.float64)
    _refuse(
        log,
        records,
        histogram.sum(axis=1) != calls,
        f"has a count of {noun} that contradicts its histogram",
    )
    _refuse(
        log,
        records,
        (volume < (histogram * SMALLEST).sum(axis=1))
        | (volume > (histogram * _LARGEST).sum(axis=1)),
        f"has a volume of {noun} that contradicts its histogram",
    )


def _refuse(log: Log, records: Records, wrong: NDArray[np.bool_], cause: str) -> None:
    if wrong.any():
        raise damaged(log.path, f"{records.module} record {int(wrong.argmax()) + 1} {cause}")
