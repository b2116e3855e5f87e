"""Settles the barriers, and the compute time before each call."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from iotwin.fit.noise import LEAST_PAUSE
from iotwin.fit.operations import NO_FILE, Form, Operation, Schedule
from iotwin.fit.replay.needs import Needs
from iotwin.fit.replay.rows import are
from iotwin.recording.calls import MANNERS, NONE

Floats = NDArray[np.float64]
# The engine's start may stand for this much compute even in a job that starts faster.
_LEAST_STARTUP = 0.1
# Less compute than this among the calls of one run goes before the run.
_SPREAD_SECONDS = 0.05


class Clocks:
    """Of the ranks' main threads."""

    def __init__(self, schedule: Schedule, delay: float) -> None:
        self.schedule, self.table = schedule, schedule.calls.rows
        self.everyone = np.arange(schedule.ranks) + schedule.first_rank
        self.threads = schedule.calls.threads[: schedule.ranks]
        room = schedule.first_rank + schedule.ranks
        # The moment of the recording up to which each rank's time is accounted for.
        self.reached = np.full(room, min(thread.begin for thread in self.threads))
        self.owed = np.full(room, float(delay))
        self.begin = self.reached[0]
        self.launches = self.table[self.table["manner"] == MANNERS.index("launch")]
        # Since all ranks last met.
        self.computed, self.has_called = np.zeros(room), np.zeros(room, bool)
        waits = self.table[are(self.table, "receive", "collective")]
        self.waits = {
            rank: waits[["begin", "end", "busy"]][waits["thread"] == rank]
            for rank in np.unique(waits["thread"]).tolist()
        }

    def timed(
        self, operations: list[Operation], needs: Needs, views: set[Operation]
    ) -> list[Operation]:
        """`views` are barriers that a collective call beside them makes needless."""
        done: list[Operation] = []
        places: dict[Operation, int] = {}
        # For each team, its last barrier; for each rank, its last call.
        met: dict[int, tuple[int, set[int]]] = defaultdict(lambda: (NONE, set()))
        called = np.full(len(self.reached), NONE)
        whole: float = NONE
        for at, operation in enumerate(operations):
            places[operation], ranks = at, operation.ranks
            if operation.form.verb == "barrier":
                if called[ranks].max() <= max(whole, met[id(operation.team)][0]):
                    continue
                beside = operations[max(at - 1, 0) : at + 2]
                if operation in views and any(
                    one.team is operation.team and one.file.name and one.thread == NONE
                    for one in beside
                ):
                    self.owed[ranks] = self._gaps(operation)
                    continue
                met[id(operation.team)] = at, set(np.atleast_1d(ranks).tolist())
                whole = at if np.size(ranks) == len(self.everyone) else whole
            elif unmet := [
                earlier
                for earlier in needs.get(operation, ())
                if places.get(earlier, NONE) > whole
                and (involved := {*np.append(ranks, earlier.ranks).tolist()})
                and len(involved) > 1
                and not any(n > places[earlier] and involved <= own for n, own in met.values())
            ]:
                done.append(self._cut(operation, max(earlier.end for earlier in unmet)))
                whole = at - 0.5
            if operation.form.verb != "barrier":
                called[ranks] = at
            if isinstance(ranks, int):
                self._alone(operation, ranks)
            else:
                self._together(operation, self._gaps(operation))
            done.append(operation)
        for rank, end in zip(self.everyone.tolist(), self._ends(), strict=True):
            done.append(Operation(Form("compute"), NO_FILE, rank, begin=end))
            self._alone(done[-1], rank)
        self.schedule.startup = self._startup(done)
        # In a workflow another job follows on the same ranks, so no thread may outlast this one.
        last = {(op.ranks, op.form.manner): op for op in done if op.form.verb in ("spawn", "join")}
        return done + [
            Operation(Form("join", name), NO_FILE, rank, gap=0.0)
            for (rank, name), operation in last.items()
            if operation.form.verb == "spawn"
        ]

    def _ends(self) -> list[float]:
        """Of the ranks, less the time in which MPI ended, since the engine's MPI must end too."""
        ends = [thread.end for thread in self.threads]
        own = [self.launches[self.launches["thread"] == rank] for rank in range(len(ends))]
        if min(map(len, own)) < 2:
            return ends
        met = max(rows["begin"][-1] for rows in own)
        return [end - max(rows["end"][-1] - met, 0) for end, rows in zip(ends, own, strict=True)]

    def _startup(self, operations: list[Operation]) -> float:
        """The job's own start lasts until MPI is up, or else until its first call."""
        calls = self.table["begin"][self.table["file"] != NONE]
        started = self.launches["end"] if len(self.launches) else calls
        computed = np.zeros(len(self.reached))
        for operation in operations:
            computed[operation.ranks] += 0 if operation.gap is None else operation.gap
        own = float(started[0] - self.begin) if len(started) else 0
        return min(max(own, _LEAST_STARTUP), float(computed.max()))

    def _alone(self, operation: Operation, rank: int) -> None:
        self.owed[rank] = _time(operation, self.reached[rank], self.owed[rank])
        self.reached[rank] = max(self.reached[rank], operation.end)
        self.computed[rank] += operation.gap or 0
        self.has_called[rank] = True

    def _gaps(self, operation: Operation) -> Floats:
        ranks, rows = operation.ranks, operation.rows
        gaps: Floats = np.maximum(self.table["begin"][rows] - self.reached[ranks], 0)
        self.reached[ranks] = np.maximum(self.reached[ranks], self.table["end"][rows])
        return np.asarray(gaps + self.owed[ranks])

    def _together(self, operation: Operation, gaps: Floats) -> None:
        ranks = operation.ranks
        gaps, self.owed[ranks] = np.maximum(gaps, 0), np.minimum(gaps, 0)
        if len(gaps) == len(self.everyone):
            # A rank that only computed would wait for the slowest anyway. Said so, that wait
            # survives when the gaps of many passes are averaged.
            gaps = np.where(self.has_called[ranks], gaps, (self.computed[ranks] + gaps).max())
            self.computed[:], self.has_called[:] = 0, False
        else:
            self.has_called[ranks] = True
        operation.gap = gaps

    def _cut(self, later: Operation, ready: float) -> Operation:
        """A barrier just before a call whose need was met at the moment `ready`."""
        ranks, moment = self.everyone, later.begin
        gaps = np.maximum(moment - self.reached[ranks], 0)
        for thread, waits in self.waits.items():
            if thread < len(ranks):
                since = self.reached[ranks[thread]]
                own = waits[
                    np.searchsorted(waits["end"], since) : np.searchsorted(waits["begin"], ready)
                ]
                spans = np.minimum(own["end"], ready) - np.maximum(own["begin"], since)
                share = own["busy"] / np.maximum(own["end"] - own["begin"], 1e-9)
                gaps[thread] -= min((spans.clip(0) * share).sum(), gaps[thread])
        self.reached[ranks] = np.maximum(self.reached[ranks], moment)
        barrier = Operation(Form("barrier"), NO_FILE, ranks, ranks, begin=moment, end=moment)
        self._together(barrier, gaps + self.owed[ranks])
        return barrier


def _time(operation: Operation, reached: float, owed: float) -> float:
    """Sets its gap, its pause and those in its body. Returns what later gaps must make up for."""
    clock, inner_owed = operation.body[0].begin if operation.body else 0.0, 0.0
    for inner in operation.body or ():
        inner_owed, clock = _time(inner, clock, inner_owed), max(clock, inner.end)
    gap = max(operation.begin - reached, 0) if operation.gap is None else float(operation.gap)
    gap += owed
    if operation.calls > 1:
        # Runs that were grouped by file overlap, and each one's span holds the others' I/O.
        start = operation.begin if operation.gap is not None else max(operation.begin, reached)
        within = max(operation.end - start, 0) - operation.busy + min(gap, 0)
        is_spread = within >= max(_SPREAD_SECONDS, LEAST_PAUSE * operation.calls)
        gap = max(gap, 0) + within * (not is_spread)
        operation.pause = within * is_spread / operation.calls
    operation.gap = max(gap, 0)
    return min(gap, 0)
