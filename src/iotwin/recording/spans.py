"""Stretches of time in which a job did I/O."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]

_QUIET_SECONDS = 0.02
_QUIET_SHARE = 0.0002


def quiet_of(run_time: float) -> float:
    """A pause of up to this many seconds is part of a burst."""
    return max(_QUIET_SECONDS, _QUIET_SHARE * run_time)


def stretches(begins: Floats, ends: Floats, quiet: float) -> tuple[Floats, Floats]:
    """The union of intervals, with pauses of up to `quiet` closed."""
    order = np.argsort(begins, kind="stable")
    begins, ends = begins[order], np.maximum.accumulate(ends[order])
    breaks = np.flatnonzero(begins[1:] - ends[:-1] > quiet)
    return begins[np.append(0, breaks + 1)], ends[np.append(breaks, -1)]
