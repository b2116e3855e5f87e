"""From logs to a Workload."""

import gc
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, cast

from iotwin.fit import account
from iotwin.fit.bursts import Heat
from iotwin.fit.counted import CountedFit, cohorts_of
from iotwin.fit.jobs import elapsed, eras_of
from iotwin.fit.operations import DIRECTIONS, File, Operation, most
from iotwin.fit.origins import mark_prepared
from iotwin.fit.records import FileRecords, files_of, horizon_of
from iotwin.fit.sessions import Sessions
from iotwin.fit.stages import Schedule, schedule
from iotwin.fit.traced import is_wholly_traced, traced_transfers
from iotwin.fit.usage import Usage
from iotwin.fit.writing import Step, Writer
from iotwin.recording.readers.darshan import Log
from iotwin.workload.backends import BACKENDS, Api
from iotwin.workload.model import FORMAT_VERSION, Workload
from iotwin.workload.validation import make_workload

# A pause shorter than both of these is part of a burst.
_QUIET_SECONDS = 0.02
_QUIET_SHARE = 0.0002


@dataclass(frozen=True)
class Twin:
    workload: Workload
    # The record id behind each family and index. It is as sensitive as the log, and never stored.
    record_ids: dict[tuple[str, int], int]


def fit_twin(logs: Sequence[Log]) -> Twin:
    """The twin of one job's logs. Read them with their traces, if they have any."""
    # A long trace makes a great many small objects, which the collector would scan again and again.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return _fit_twin(eras_of(logs))
    finally:
        if was_collecting:
            gc.enable()


def _fit_twin(eras: list[list[Log]]) -> Twin:
    logs = [log for era in eras for log in era]
    ranks = max(sum(log.job.ranks for log in era) for era in eras)
    fit = _Fit()
    schedules = [fit.era(era) for era in eras]
    mark_prepared([[program.stages for program in era] for era in schedules])

    writer = Writer(ranks)
    steps: list[Step] = []
    for number, (era, programs) in enumerate(zip(eras, schedules, strict=True)):
        if number:
            lapse = era[0].job.start - max(log.job.end for log in eras[number - 1])
            steps += [{"barrier": "all"}, *writer.gap(lapse)]
        first = 0
        for log, program in zip(era, programs, strict=True):
            steps += writer.program(program, first, log.job.ranks)
            first += log.job.ranks
    twin: dict[str, Any] = {
        "iotwin": FORMAT_VERSION,
        "description": "An I/O twin, fitted to what Darshan recorded of one job.",
        "notes": account.notes(logs, fit.evidence),
        "fit": account.fitted(logs, fit.evidence),
        "ranks": ranks,
        "teams": writer.declarations.teams,
        "files": writer.declarations.files,
        "steps": steps if fit.evidence["files"] else [],
        "tables": writer.formulas.tables,
    }
    record_ids = {
        (family, file.index): record_id
        for (_, record_id), file in fit.files.items()
        for family in writer.declarations.families_of(file)
    }
    return Twin(make_workload(twin, "twin"), record_ids)


class _Fit:
    def __init__(self) -> None:
        self.files: dict[tuple[str, int], File] = {}
        self.first_users: dict[File, int] = {}
        self.evidence: Counter[str] = Counter()

    def era(self, logs: list[Log]) -> list[Schedule]:
        programs, first_rank = [], 0
        for log in logs:
            quiet = max(_QUIET_SECONDS, _QUIET_SHARE * log.job.run_time)
            operations = [
                operation
                for file, usage, transfers in self.transfers(log, quiet)
                for operation in Sessions(file, usage, transfers, quiet).operations()
            ]
            self.seat(operations, first_rank)
            program = schedule(operations, first_rank + log.job.ranks, elapsed(log), quiet)
            delay = log.job.start - logs[0].job.start
            if program.stages:
                program.stages[0].gap += delay
            else:
                program.final_gap += delay
            programs.append(program)
            first_rank += log.job.ranks
        return programs

    def seat(self, operations: list[Operation], first_rank: int) -> None:
        """Moves a log's operations to its ranks of the twin, and notes which files are shared."""
        for operation in operations:
            if first_rank:
                operation.ranks = operation.ranks + first_rank
                if operation.team is not None:
                    operation.team = operation.team + first_rank
            file, rank = operation.file, most(operation.ranks)
            file.shared |= not isinstance(operation.ranks, int)
            file.shared |= self.first_users.setdefault(file, rank) != rank
        self.evidence["files"] += bool(operations)

    def transfers(self, log: Log, quiet: float) -> list[tuple[File, Usage, list[Operation]]]:
        ranks = log.job.ranks
        traced: list[tuple[FileRecords, File]] = []
        counted: list[tuple[FileRecords, File]] = []
        for records in files_of(log):
            file = self.files.setdefault(records.identity, File(records.layer))
            file.in_turns |= _is_written_in_turns(records)
            whole = is_wholly_traced(records, ranks)
            (traced if whole else counted).append((records, file))
            self.note(records, is_traced=whole)
        fitted: list[tuple[File, Usage, list[Operation]]] = []
        if traced:
            kept = traced_transfers(traced, ranks, horizon_of(log), quiet, self.evidence)
            self.evidence["irregular" if kept is None else "traced"] += 1
            fitted, counted = (kept, counted) if kept is not None else ([], counted + traced)
        cohorts = [cohorts_of(records, ranks) for records, _ in counted]
        fit = CountedFit(Heat(log), [c for own in cohorts for c in own], quiet, self.evidence)
        for (records, file), own in zip(counted, cohorts, strict=True):
            fitted += [(file, *outcome) for outcome in fit.transfers(records, file, own)]
            if any(cohort.loads for cohort in own):
                self.evidence.update(["counted", "summed" if records.is_summed else "own"])
                self.evidence["stdio"] += records.layer == "stdio"
        self.evidence["huge_calls"] += any(
            most(size) > BACKENDS[cast(Api, file.layer)].call_limit
            for file, _, transfers in fitted
            for transfer in transfers
            for size, _ in transfer.runs[:1]
        )
        return fitted

    def note(self, file: FileRecords, *, is_traced: bool) -> None:
        self.evidence["half_traced"] += bool(file.traces) and not is_traced
        self.evidence["mixed"] += file.layer == "mpiio" and any(
            0 < record.collective_calls(way) < record.calls(way)
            for record in file.records
            for way in DIRECTIONS
        )


def _is_written_in_turns(file: FileRecords) -> bool:
    """Whether several ranks wrote the file, each closing it before the next opened it."""
    spans = sorted(
        (record.real("OPEN_START_TIMESTAMP"), record.real("CLOSE_END_TIMESTAMP"))
        for record in file.records
        if record.volume("write")
    )
    return len(spans) > 1 and all(0 < one[1] <= other[0] for one, other in pairwise(spans))
