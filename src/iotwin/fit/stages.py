"""Parts a job's operations into stages, with a compute gap before each and a barrier after.

Time in which no rank did I/O is compute. So is what remains of a burst after the I/O time of its
busiest rank. Neither holds any time spent waiting for storage, so both carry over to other storage.
"""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from iotwin.fit.bursts import stretches
from iotwin.fit.operations import MICROSECONDS, File, Operation, most

MOST_BURSTS = 1000
_MOST_WAVES = 128  # In one burst.
_MAJOR_SHARE = 0.02  # Of the job's bytes: bursts above it are never merged across a direction.


@dataclass
class Stage:
    operations: list[Operation]
    gap: float = 0.0
    # The opens and closes of files that stay open across stages.
    before: list[Operation] = field(default_factory=list)
    after: list[Operation] = field(default_factory=list)

    @property
    def name(self) -> str:
        balance = _balance(self.operations)
        kinds = {operation.kind for operation in self.operations}
        if balance > 0 or (balance == 0 and "write" in kinds):
            return "write"
        return "read" if "read" in kinds else "metadata"


@dataclass
class Schedule:
    stages: list[Stage]
    final_gap: float


def _written(operation: Operation) -> int:
    """Bytes, negative if they are read."""
    if not operation.runs:
        return 0
    return operation.total(operation.volume) * (1 if operation.kind == "write" else -1)


def _balance(operations: list[Operation]) -> int:
    return sum(map(_written, operations))


def schedule(operations: list[Operation], ranks: int, run_time: float, quiet: float) -> Schedule:
    operations = sorted(operations, key=lambda operation: operation.turn)
    stages: list[Stage] = []
    clock = owed = 0.0
    for burst in _bursts(operations, quiet) if operations else ():
        waves = _waves(burst, ranks) if ranks > 1 else [burst]
        spans = [(min(op.begin for op in wave), max(op.end for op in wave)) for wave in waves]
        begin, end = max(min(spans)[0], clock), max(clock, *(end for _, end in spans))
        owed += begin - clock
        busiest = [_busiest(wave, ranks) for wave in waves]
        slack = max(end - begin - sum(busiest), 0)
        leads, idles, reached = [], [], begin
        for (first, last), busy in zip(spans, busiest, strict=True):
            leads.append(max(first - reached, 0))
            idles.append(max(last - max(first, reached) - busy, 0))
            reached = max(reached, last)
        scale = min(slack / max(sum(leads) + sum(idles), 1e-9), 1)
        for wave, (first, _), lead, idle in zip(waves, spans, leads, idles, strict=True):
            stages.append(Stage(wave, owed + lead * scale))
            owed = _place_idle_time(wave, ranks, first, idle * scale, quiet)
        # If the busiest rank needed longer than the burst seemed to last, the next gap is shorter.
        clock = max(end, begin + max(busiest))
    _lift_lasting_files(stages)
    return Schedule(stages, owed + max(run_time - clock, 0))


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
    volumes = np.array([_written(operation) for operation in operations], dtype=np.float64)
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
    waves: list[list[Operation]] = [[]]
    for operation in burst:
        kind, file, own = operation.kind, operation.file, operation.ranks
        rank = own if isinstance(own, int) else -1
        wave = int(wave_of_rank[own] if rank >= 0 else wave_of_rank[own].max())
        if file.shared:
            last, writer = written.get(file, (-1, rank))
            waits = kind == "read" or (
                kind == "open" and (operation.style == "read" or file.in_turns)
            )
            if waits and (writer != rank or rank < 0):
                wave = min(max(wave, last + 1), _MOST_WAVES - 1)
            if kind == "write":
                written[file] = max(last, wave), rank if writer == rank else -1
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


def _place_idle_time(
    wave: list[Operation], ranks: int, begin: float, idle: float, quiet: float
) -> float:
    """Gives each rank up to `idle` seconds where it was idle itself; returns what is left over."""
    if idle < quiet:
        return idle
    reached, own_idle = np.full(ranks, begin), np.zeros(ranks)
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
            operation.values["gap"] = round(gap * MICROSECONDS)
            placed[own] += gap
            gap = 0
        if within >= quiet and (calls := most(operation.calls)) > 1:
            operation.values["pause"] = pause = round(within / calls * MICROSECONDS)
            placed[own] += pause * calls / MICROSECONDS
            within -= pause * calls / MICROSECONDS
        carried[own] = gap + within
    return max(idle - float(placed.max()), 0)


def _lift_lasting_files(stages: list[Stage]) -> None:
    """Moves their opens and closes out of the first and last stage, which then match the others."""

    def holder(operation: Operation) -> tuple[File, int]:
        return operation.file, most(operation.ranks)

    for stage in stages:
        ends: dict[tuple[File, int], list[Operation]] = {}
        for operation in stage.operations:
            if operation.lasting:
                ends.setdefault(holder(operation), []).append(operation)
        lifted = {
            pair[0] for pair in ends.values() if len(pair) == 1 and "gap" not in pair[0].values
        }
        stage.before = [op for op in stage.operations if op in lifted and op.kind == "open"]
        stage.after = [op for op in stage.operations if op in lifted and op.kind == "close"]
        stage.operations = [op for op in stage.operations if op not in lifted]
