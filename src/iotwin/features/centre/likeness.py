"""Which jobs behave alike, and which of them is typical."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from iotwin.features.centre.jobs import Job
from iotwin.recording.usage import Floats, Ints, Mask

# Of the jobs that could be a group's typical one, this many are tried.
_CANDIDATES = 500


class Trait(NamedTuple):
    """Alike jobs differ by at most `within`: points of a share, or a factor if it is above 1."""

    within: float
    of: Callable[[dict[str, float]], float]


def _ratio(part: str, whole: str, most: float = 1) -> Callable[[dict[str, float]], float]:
    return lambda sums: min(sums[part] / max(sums[whole], 1), most)


# Beyond their largest values, calls and opens cost nothing beside their bytes.
TRAITS = {
    "written": Trait(0.25, _ratio("written", "bytes")),
    "shared": Trait(0.25, _ratio("shared", "bytes")),
    "collective": Trait(0.25, _ratio("collective", "bytes")),
    "jumps": Trait(0.5, _ratio("jumps", "posix_calls")),
    "call_bytes": Trait(4, _ratio("bytes", "calls", 2**24)),
    "request_bytes": Trait(10, _ratio("bytes", "requests", 2**30)),
    "ranks": Trait(8, lambda sums: sums["ranks"]),
}


def places_of(jobs: Sequence[Job]) -> Floats:
    """A row for each job and a column for each trait, in which alike jobs lie at most 1 apart."""
    columns = []
    for trait in TRAITS.values():
        values = np.array([trait.of(job.sums) for job in jobs])
        is_share = trait.within < 1
        columns.append(
            values / trait.within if is_share else np.log(values.clip(min=1)) / np.log(trait.within)
        )
    return np.stack(columns, axis=1)


def closeness(places: Floats, job: int) -> Floats:
    """Of each job to this one: 0 unless they are alike, and else from 1 to 2 for the same."""
    is_alike = cdist(places[[job]], places, "chebyshev")[0] <= 1 + 1e-9
    return np.asarray(is_alike * (2 - cdist(places[[job]], places, "cityblock")[0] / len(TRAITS)))


def most_typical(places: Floats, weights: Floats, allowed: Mask) -> int:
    """The job that is closest to the most weight. Jobs are tried at even steps of their weight."""
    candidates = np.flatnonzero(allowed)
    if len(candidates) > _CANDIDATES:
        running = np.cumsum(weights[candidates])
        steps = (np.arange(_CANDIDATES) + 0.5) / _CANDIDATES * running[-1]
        candidates = candidates[np.unique(np.searchsorted(running, steps))]
    return max(candidates.tolist(), key=lambda job: weights @ closeness(places, job))


def groups_of(places: Floats, typical: Sequence[int]) -> Ints:
    """For each job, the position of the closest typical job that it is like, or -1."""
    close = np.array([closeness(places, job) for job in typical])
    return np.where(close.any(axis=0), close.argmax(axis=0), -1)


def time_error(jobs: Sequence[Job], weights: Floats, members: Mask, typical: Ints) -> float | None:
    """The factor by which members' I/O time for a byte differs from that of their `typical` jobs,
    at the median of their weight. Grouping does not look at times, so this tests it."""
    costs = np.array([job.sums["io_seconds"] / max(job.sums["bytes"], 1) for job in jobs])
    if not (known := members & (costs > 0) & (costs[typical] > 0) & (weights > 0)).any():
        return None
    errors = np.abs(np.log(costs[known] / costs[typical][known]))
    order = np.argsort(errors)
    running = np.cumsum(weights[known][order])
    return float(np.exp(errors[order[np.searchsorted(running, running[-1] / 2)]]))
