"""The schedule of calls that were not all observed: stages, with a compute gap before each and a
barrier after.

Time in which no rank did I/O is compute. So is what remains of a burst after the I/O time of its
busiest rank. Neither holds any time spent waiting for storage, so both carry over to other storage.
"""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from iotwin.fit.operations import File, Operation, Schedule, Stage
from iotwin.recording.calls import Flag, most
from iotwin.recording.model import Recording
from iotwin.recording.spans import quiet_of, stretches
from iotwin.workload.model import Fitted

MOST_BURSTS = 1000
_MOST_WAVES = 128  # In one burst.
_MAJOR_SHARE = 0.02  # Of the job's bytes: bursts above it are never merged across a direction.
_BARRIERS = Fitted(
    quantity="barriers",
    basis="assumed",
    note="after each burst, and before reading what another rank wrote",
)


def _name(operations: list[Operation]) -> str:
    balance = sum(operation.volume for operation in operations)
    verbs = {operation.form.verb for operation in operations}
    if balance > 0 or (balance == 0 and "write" in verbs):
        return "write"
    return "read" if "read" in verbs else "metadata"


class _Wave(NamedTuple):
    """Operations that no barrier parts, and the seconds outside I/O that go with them."""

    operations: list[Operation]
    pause: float  # Before its burst.
    lead: float  # Within its burst, before it.
    idle: float


def in_bursts(schedule: Schedule, operations: list[Operation], recording: Recording) -> None:
    job, quiet = recording.job, quiet_of(recording.job.run_time)
    slowest = recording.slowest_seconds - _side_by_side(schedule, operations)
    waves, clock = _timed_waves(operations, schedule.first_rank + schedule.ranks, quiet)
    last = max(job.elapsed - clock, 0)
    # A burst hides what a library did in it, and a clock may run on past the job's end. What the
    # run leaves beside the slowest rank's I/O is the most that can have been compute.
    left = max(job.run_time - slowest, 0)
    pauses = last + sum(wave.pause for wave in waves)
    between = _fitting(pauses, left)
    within = _fitting(sum(wave.lead + wave.idle for wave in waves), left - pauses)
    owed = 0.0
    for own, pause, lead, idle in waves:
        schedule.stages.append(Stage(own, _name(own), owed + pause * between + lead * within))
        owed = _place_idle_time(schedule, own, idle * within, quiet)
    _lift_lasting_files(schedule, operations)
    schedule.final_gap = owed + last * between
    schedule.assumed += [_BARRIERS] * (schedule.ranks > 1 and bool(operations))


def _side_by_side(schedule: Schedule, operations: list[Operation]) -> float:
    """Shares the time of threads' calls among them, and returns what that saves a rank."""
    beside = [operation for operation in operations if operation.flags & Flag.BESIDE]
    workers = schedule.calls.workers
    for operation in beside:
        operation.busy /= workers
    return _busiest(beside, schedule.first_rank + schedule.ranks) * (workers - 1)


def _fitting(seconds: float, room: float) -> float:
    """The share of the seconds that fits."""
    return min(max(room, 0) / max(seconds, 1e-9), 1)


def _timed_waves(
    operations: list[Operation], ranks: int, quiet: float
) -> tuple[list[_Wave], float]:
    """Also returns when the last one ended."""
    timed, clock = [], 0.0
    for burst in _bursts(operations, quiet) if operations else ():
        waves = _waves(burst, ranks) if ranks > 1 else [burst]
        spans = [(min(op.begin for op in wave), max(op.end for op in wave)) for wave in waves]
        begin, end = max(min(spans)[0], clock), max(clock, *(end for _, end in spans))
        busiest = [_busiest(wave, ranks) for wave in waves]
        leads, idles, reached = [], [], begin
        for (first, last), busy in zip(spans, busiest, strict=True):
            leads.append(max(first - reached, 0))
            idles.append(max(last - max(first, reached) - busy, 0))
            reached = max(reached, last)
        scale = _fitting(sum(leads) + sum(idles), end - begin - sum(busiest))
        for wave, lead, idle in zip(waves, leads, idles, strict=True):
            pause = (begin - clock) * (wave is waves[0])
            timed.append(_Wave(wave, pause, lead * scale, idle * scale))
        # If the busiest rank needed longer than the burst seemed to last, the next gap is shorter.
        clock = max(end, begin + max(busiest))
    return timed, clock


def _bursts(operations: list[Operation], quiet: float) -> list[list[Operation]]:
    turns = np.array([operation.turn for operation in operations])
    begins, ends = stretches(
        np.minimum([op.begin for op in operations], turns),
        np.maximum([op.end for op in operations], turns),
        0,
    )
    pauses = begins[1:] - ends[:-1]
    if np.count_nonzero(pauses > quiet) >= MOST_BURSTS:
        quiet = float(np.sort(pauses)[-MOST_BURSTS])
    parted = pauses > quiet
    firsts = np.searchsorted(turns, begins)
    volumes = np.array([operation.volume for operation in operations])
    balances = np.diff(np.append(0, np.cumsum(volumes))[np.append(firsts, len(turns))])
    major = np.flatnonzero(np.abs(balances) > _MAJOR_SHARE * np.abs(volumes).sum())
    for one, other in pairwise(major):
        if balances[one] * balances[other] < 0 and not parted[one:other].any():
            parted[one + np.argmax(pauses[one:other])] = True
    cuts = [0, *firsts[1:][parted].tolist(), len(operations)]
    return [operations[a:b] for a, b in pairwise(cuts) if b > a]


def _waves(burst: list[Operation], ranks: int) -> list[list[Operation]]:
    """Parts a burst where a rank needs what another wrote, or waited for its turn at a file."""
    wave_of_rank = np.zeros(ranks, np.int64)
    # The latest wave that writes each file, and who wrote it: one rank, or -1 for several.
    written: dict[File, tuple[int, int]] = {}
    used: dict[File, int] = {}
    waves: list[list[Operation]] = [[]]
    for operation in burst:
        verb, file, own = operation.form.verb, operation.file, operation.ranks
        rank = own if isinstance(own, int) else -1
        wave = int(wave_of_rank[own] if rank >= 0 else wave_of_rank[own].max())
        if file.shared:
            last, writer = written.get(file, (-1, rank))
            in_turn = operation.flags & Flag.IN_TURNS
            waits = verb == "read" or (verb == "open" and (operation.needs_file or in_turn))
            if waits and (writer != rank or rank < 0):
                wave = min(max(wave, last + 1), _MOST_WAVES - 1)
            if verb == "rename":
                wave = min(max(wave, used.get(file, -1) + 1), _MOST_WAVES - 1)
            if verb == "write":
                written[file] = max(last, wave), rank if writer == rank else -1
            used[file] = max(wave, used.get(file, 0))
        if operation.to:
            written[operation.to] = wave, rank
        wave_of_rank[own] = wave
        if wave == len(waves):
            waves.append([])
        waves[wave].append(operation)
    return waves


def _busiest(wave: list[Operation], ranks: int) -> float:
    busy = np.zeros(ranks)
    for operation in wave:
        busy[operation.ranks] += operation.busy
    return float(busy.max())


def _place_idle_time(schedule: Schedule, wave: list[Operation], idle: float, quiet: float) -> float:
    """Gives each rank up to `idle` seconds where it was idle itself; returns what is left over."""
    if idle < quiet:
        return idle
    ranks = schedule.first_rank + schedule.ranks
    reached, own_idle = np.full(ranks, min(op.begin for op in wave)), np.zeros(ranks)
    spells = []
    for operation in wave:
        own = operation.ranks
        last = float(reached[own] if isinstance(own, int) else reached[own].max())
        before = max(operation.begin - last, 0)
        within = max(operation.end - operation.begin - operation.busy, 0)
        reached[own] = max(last, operation.end)
        own_idle[own] += before + within
        spells.append((before, within))
    scales = np.minimum(idle / np.maximum(own_idle, 1e-9), 1)
    carried, placed = np.zeros(ranks), np.zeros(ranks)
    for operation, (before, within) in zip(wave, spells, strict=True):
        own = operation.ranks
        lead = own if isinstance(own, int) else own[0]
        scale = float(scales[own] if isinstance(own, int) else scales[own].min())
        gap, within = float(carried[lead]) + before * scale, within * scale
        if gap >= quiet:
            schedule.gaps[operation.rows] = gap
            placed[own] += gap
            gap = 0
        if (
            within >= quiet
            and operation.form.verb in ("read", "write")
            and not operation.flags & Flag.BESIDE
            and (calls := operation.calls) > 1
        ):
            schedule.pauses[operation.rows] = pause = round(within / calls, 6)
            placed[own] += pause * calls
            within -= pause * calls
        carried[own] = gap + within
    return max(idle - float(placed.max()), 0)


def _lift_lasting_files(schedule: Schedule, operations: list[Operation]) -> None:
    """Where ranks open a file only once, moves the open and the close out of the first and last
    stage, which then match the others."""

    def ends(operations: list[Operation], *verbs: str) -> dict[Operation, tuple[File, int]]:
        return {op: (op.file, most(op.ranks)) for op in operations if op.form.verb in verbs}

    opens = Counter(ends(operations, "open", "reopen").values())
    renamed = {op.file for op in operations if op.to}
    for stage in schedule.stages:
        own = ends(stage.operations, "open", "close")
        within = Counter(own.values())
        lifted = {
            op
            for op, holder in own.items()
            if opens[holder] == within[holder] == 1
            and op.file not in renamed
            and not schedule.gaps[op.rows].any()
        }
        stage.before = [op for op in own if op in lifted and op.form.verb == "open"]
        stage.after = [op for op in own if op in lifted and op.form.verb == "close"]
        stage.operations = [op for op in stage.operations if op not in lifted]
