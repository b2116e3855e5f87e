"""From a log's records to its table of calls."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from iotwin.recording.calls import NONE, Calls, Collector, Flag
from iotwin.recording.files import Files
from iotwin.recording.readers.darshan.calls import account
from iotwin.recording.readers.darshan.calls.bursts import Heat
from iotwin.recording.readers.darshan.calls.counted import CountedFit, cohorts_of
from iotwin.recording.readers.darshan.calls.lacks import IRREGULAR, half_traced, lacks_of
from iotwin.recording.readers.darshan.calls.operations import DIRECTIONS, Operation
from iotwin.recording.readers.darshan.calls.records import FileRecords, files_of
from iotwin.recording.readers.darshan.calls.sessions import Sessions
from iotwin.recording.readers.darshan.calls.traced import is_wholly_traced, traced_transfers
from iotwin.recording.readers.darshan.calls.usage import Usage
from iotwin.recording.readers.darshan.counters import horizon_of
from iotwin.recording.readers.darshan.log import Log
from iotwin.recording.spans import quiet_of
from iotwin.workload.lacks import Lack

Uses = list[tuple[Usage, list[Operation]]]


def read_calls(log: Log, files: Files) -> Calls:
    """POSIX records beneath MPI-IO give no rows; they only help to place the calls above them."""
    collector, lacks, quiet = Collector(), list(lacks_of(log)), quiet_of(log.job.run_time)
    for file, uses in _transfers(log, quiet, lacks):
        row = int(files.rows_of(np.array([file.id], np.uint64))[0])
        flags = Flag.IN_TURNS * _is_written_in_turns(file)
        if file.layer == "mpiio" and any(
            0 < record.collective_calls(way) < record.calls(way)
            for record in file.records
            for way in DIRECTIONS
        ):
            file.marks.add("mixed")
        of_transfers, of_others = account.basis_of(*file.marks), account.basis_of("placed")
        for usage, transfers in uses:
            team = collector.team(usage.ranks) if usage.together else NONE
            for call in Sessions(file.layer, usage, transfers, quiet).operations():
                collector.add(
                    *(file.layer, call.verb, call.ranks, call.runs, call.manner),
                    file=row,
                    team=NONE if call.is_lone else team,
                    flags=flags | Flag.COLLECTIVE * call.collective,
                    begin=call.begin,
                    end=call.end,
                    busy=call.busy,
                    turn=call.turn,
                    basis=of_transfers if call.is_transfer else of_others,
                    **call.values,
                )
    return Calls(
        collector.rows(),
        log.job.ranks,
        collector.teams,
        description=account.DESCRIPTION,
        grounds=account.GROUNDS,
        lacks=lacks,
    )


def _transfers(log: Log, quiet: float, lacks: list[Lack]) -> Iterator[tuple[FileRecords, Uses]]:
    ranks = log.job.ranks
    traced: list[FileRecords] = []
    counted: list[FileRecords] = []
    for file in files_of(log):
        (traced if is_wholly_traced(file, ranks) else counted).append(file)
    lacks += half_traced(sum(bool(file.traces) for file in counted))
    if traced and (kept := traced_transfers(traced, ranks, horizon_of(log.job), quiet)):
        for file, uses in zip(traced, kept, strict=True):
            file.marks.add("traced")
            yield file, uses
    elif traced:
        lacks.append(IRREGULAR)
        counted += traced
    cohorts = [cohorts_of(file, ranks) for file in counted]
    fit = CountedFit(Heat(log), [cohort for own in cohorts for cohort in own], quiet)
    for file, own in zip(counted, cohorts, strict=True):
        if any(cohort.loads for cohort in own):
            file.marks.update(["counted", "summed" if file.is_summed else "own", file.layer])
        yield file, fit.transfers(file, own)


def _is_written_in_turns(file: FileRecords) -> bool:
    """Whether several ranks wrote the file, each closing it before the next opened it."""
    spans = sorted(
        (record.real("OPEN_START_TIMESTAMP"), record.real("CLOSE_END_TIMESTAMP"))
        for record in file.records
        if record.volume("write")
    )
    return len(spans) > 1 and all(0 < one[1] <= other[0] for one, other in pairwise(spans))
