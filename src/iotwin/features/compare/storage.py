"""Whether storage could tell the two sides apart, judged at the lowest layer that both have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Literal, NamedTuple

from iotwin.workload.totals import LayerTotals

TOLERANCE = 0.05
SPARE_REQUESTS = 12
VOLUMES = ("bytes_read", "bytes_written")
NAME_CALLS = {
    "stat": "stats",
    # A twin looks up whatever its job found or missed, since storage is asked alike.
    "lookup": "stats",
    "list": "listings",
    "mkdir": "mkdirs",
    "rmdir": "rmdirs",
    "unlink": "unlinks",
    "rename": "renames",
    "link": "links",
    "truncate": "truncations",
}
_TOTALS = ("reads", "writes", *VOLUMES, "opens", "syncs")
QUANTITIES = (*_TOTALS, "jumps", *dict.fromkeys(NAME_CALLS.values()))
_STDIO_BUFFER = 4096

Judgement = Literal["same", "differs", "unknown"]


@dataclass(frozen=True)
class Lowest:
    """All of one side's POSIX calls, those that MPI-IO made included."""

    posix: LayerTotals
    # Those of the other QUANTITIES that this side knows.
    others: Mapping[str, int]
    # The calls of higher layers beneath which it sees nothing.
    above: Mapping[str, LayerTotals] = field(default_factory=dict)
    # The job did more than was recorded, or only a run can tell its counts.
    is_partial: bool = False
    # The command, if it was recorded. One program buffers alike in all its runs.
    program: str | None = None

    @property
    def counts(self) -> dict[str, int]:
        return {name: getattr(self.posix, name) for name in _TOTALS} | dict(self.others)

    @property
    def hidden(self) -> dict[str, LayerTotals]:
        """`above`, without stdio if it is too little to tell."""
        return {
            layer: calls
            for layer, calls in self.above.items()
            if calls.opens + calls.reads + calls.writes
            and not (layer == "stdio" and self._is_slight(calls))
        }

    def _is_slight(self, stdio: LayerTotals) -> bool:
        posix, volume = self.posix, stdio.bytes_read + stdio.bytes_written
        requests = min(stdio.reads + stdio.writes, volume // _STDIO_BUFFER + stdio.syncs)
        spare = max(SPARE_REQUESTS, TOLERANCE * (posix.reads + posix.writes))
        is_small = volume <= TOLERANCE * (posix.bytes_read + posix.bytes_written)
        return is_small and requests + stdio.opens <= spare


class Count(NamedTuple):
    layer: str
    quantity: str
    a: int
    b: int
    status: Judgement


@dataclass(frozen=True)
class Storage:
    judgement: Judgement
    tolerance: float
    counts: Sequence[Count]
    # The layers beneath which a side sees nothing.
    hidden: Sequence[str]

    @property
    def differing(self) -> list[Count]:
        return [count for count in self.counts if count.status == "differs"]


def judge_storage(
    a: Sequence[Lowest],
    b: Sequence[Lowest],
    volumes: Sequence[tuple[str, str, int, int]],
    tolerance: float,
) -> Storage:
    """Of the two accounts that agree best. `volumes` are the layer, name and both sides' values
    of the bytes that the programs asked for: all there is if POSIX cannot be compared."""
    tolerance = max(tolerance, TOLERANCE)
    candidates = (_judged(*sides, volumes, tolerance) for sides in product(a, b))
    return min(candidates, key=lambda storage: len(storage.differing))


def _judged(
    a: Lowest, b: Lowest, volumes: Sequence[tuple[str, str, int, int]], tolerance: float
) -> Storage:
    def count(layer: str, name: str, first: int, second: int) -> Count:
        spare = max(tolerance * first, 0 if name in VOLUMES else SPARE_REQUESTS)
        if abs(second - first) <= spare:
            return Count(layer, name, first, second, "same")
        may_be_more = (a if first < second else b).is_partial
        return Count(layer, name, first, second, "unknown" if may_be_more else "differs")

    hidden = a.hidden | b.hidden
    if hidden.keys() <= a.above.keys() & b.above.keys():
        known = [name for name in QUANTITIES if name in a.counts and name in b.counts]
        counts = [count("posix", name, a.counts[name], b.counts[name]) for name in known]
        counts += [
            count(layer, name, getattr(a.above[layer], name), getattr(b.above[layer], name))
            for layer in hidden
            for name in VOLUMES
        ]
        if a.program and a.program == b.program and "stdio" in hidden:
            first, second = a.above["stdio"], b.above["stdio"]
            calls = [name for name in _TOTALS if name not in VOLUMES]
            alike = [count("stdio", n, getattr(first, n), getattr(second, n)) for n in calls]
            if all(one.status == "same" for one in alike):
                counts += alike
                del hidden["stdio"]
    else:
        counts = [count(*volume) for volume in volumes]

    judgement: Judgement = "same"
    if any(one.status == "differs" for one in counts):
        judgement = "differs"
    elif hidden or a.is_partial or b.is_partial:
        judgement = "unknown"
    return Storage(judgement, tolerance, counts, list(hidden))
