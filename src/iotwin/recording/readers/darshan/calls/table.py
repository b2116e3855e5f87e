"""From a log's records to its table of calls."""

from collections.abc import Iterator
from itertools import pairwise

from iotwin.recording.calls import NONE, Calls, Collector, Flag
from iotwin.recording.files import Files
from iotwin.recording.readers.darshan.calls import account
from iotwin.recording.readers.darshan.calls.bursts import Heat
from iotwin.recording.readers.darshan.calls.counted import CountedFit, cohorts_of
from iotwin.recording.readers.darshan.calls.lacks import (
    IRREGULAR,
    half_traced,
    lacks_of,
    unplaced_renames,
)
from iotwin.recording.readers.darshan.calls.operations import DIRECTIONS, Operation
from iotwin.recording.readers.darshan.calls.pools import pool_of
from iotwin.recording.readers.darshan.calls.records import FileRecords, files_of
from iotwin.recording.readers.darshan.calls.renames import Close, add_renames, renames_of
from iotwin.recording.readers.darshan.calls.sessions import Sessions
from iotwin.recording.readers.darshan.calls.traced import is_wholly_traced, traced_transfers
from iotwin.recording.readers.darshan.calls.usage import Usage
from iotwin.recording.readers.darshan.calls.views import Views, hints_of, views_of
from iotwin.recording.readers.darshan.counters import horizon_of
from iotwin.recording.readers.darshan.log import Log
from iotwin.recording.spans import quiet_of
from iotwin.workload.lacks import Lack

Uses = list[tuple[Usage, list[Operation]]]


def read_calls(log: Log, files: Files) -> Calls:
    """POSIX records beneath MPI-IO give no rows; they only help to shape the calls above them."""
    pool, renames = pool_of(log), renames_of(log)
    collector, lacks, quiet = Collector(), list(lacks_of(log, pool)), quiet_of(log.job.run_time)
    hints: dict[int, dict[str, str]] = {}
    closes: dict[int, list[Close]] = {}
    for file, views, uses in _transfers(log, quiet, lacks):
        file.marks.update(view.kind for view in views.values())
        columns = {"file": files.row_of(file.id), "handle": NONE}
        if own_hints := hints_of(file, views):
            columns["handle"] = len(hints)
            hints[len(hints)] = own_hints
        threads = pool.files.get(file.id, 0) * (file.layer == "posix")
        writers = [record for record in file.records if record.volume("write")]
        flags = Flag.UNBROKEN * all(record.is_unbroken(log.job.ranks) for record in writers)
        flags |= Flag.PLACED * any(record.placed_stretches() for record in writers)
        flags |= Flag.IN_TURNS * _is_written_in_turns(file)
        own_closes = _add_calls(collector, file, uses, threads, quiet, columns, flags)
        if file.id in renames:
            closes.setdefault(file.id, []).extend((file, close) for close in own_closes)
        uses.clear()  # Sorting the rows needs the room.
    lacks += unplaced_renames(add_renames(collector, files, renames, closes))
    return Calls(
        collector.rows(),
        log.job.ranks,
        collector.teams,
        hints=hints,
        workers=pool.workers,
        description=account.DESCRIPTION,
        grounds=account.GROUNDS,
        lacks=lacks,
    )


def _add_calls(
    collector: Collector,
    file: FileRecords,
    uses: Uses,
    threads: int,
    quiet: float,
    columns: dict[str, int],
    flags: int,
) -> list[Operation]:
    """`threads` of a pool share each opening of the file, if any do. Returns its closes."""
    file.marks.update(["threads"] * bool(threads))
    if any(
        0 < record.collective_calls(way) < record.calls(way)
        for record in file.records
        for way in DIRECTIONS
    ):
        file.marks.add("mixed")
    of_transfers, of_others = account.basis_of(*file.marks), account.basis_of("placed")
    closes = []
    for usage, transfers in uses:
        team = collector.team(usage.ranks) if usage.together else NONE
        if threads > 1:
            transfers = [part for whole in transfers for part in whole.among(threads)]
        for call in Sessions(file.layer, usage, transfers, quiet).operations():
            runs, values = call.extents()
            is_beside = threads == 1 or (threads > 1 and call.is_transfer)
            collector.add(
                *(file.layer, call.verb, call.ranks, runs, call.manner),
                team=NONE if call.is_lone else team,
                flags=flags | Flag.COLLECTIVE * call.collective | Flag.BESIDE * is_beside,
                begin=call.begin,
                end=call.end,
                busy=call.busy,
                turn=call.turn,
                basis=of_transfers if call.is_transfer else of_others,
                **columns,
                **values,
            )
            if call.verb in ("close", "reopen"):
                closes.append(call)
    return closes


def _transfers(
    log: Log, quiet: float, lacks: list[Lack]
) -> Iterator[tuple[FileRecords, Views, Uses]]:
    ranks = log.job.ranks
    traced: list[FileRecords] = []
    counted: list[FileRecords] = []
    for file in files_of(log):
        (traced if is_wholly_traced(file, ranks) else counted).append(file)
    lacks += half_traced(sum(bool(file.traces) for file in counted))
    views = [views_of(file, ranks) for file in traced]
    if traced and (kept := traced_transfers(traced, views, ranks, horizon_of(log.job), quiet)):
        for file in traced:
            file.marks.add("traced")
        yield from zip(traced, views, kept, strict=True)
    elif traced:
        lacks.append(IRREGULAR)
        counted += traced
    cohorts = [cohorts_of(file, ranks) for file in counted]
    fit = CountedFit(Heat(log), [cohort for own in cohorts for cohort in own], quiet)
    for file, own in zip(counted, cohorts, strict=True):
        if any(cohort.loads for cohort in own):
            file.marks.update(["counted", "summed" if file.is_summed else "own", file.layer])
        own_views = views_of(file, ranks)
        yield file, own_views, fit.transfers(file, own, own_views)


def _is_written_in_turns(file: FileRecords) -> bool:
    """Whether several ranks wrote the file, each closing it before the next opened it."""
    spans = sorted(
        (record.real("OPEN_START_TIMESTAMP"), record.real("CLOSE_END_TIMESTAMP"))
        for record in file.records
        if record.volume("write")
    )
    return len(spans) > 1 and all(0 < one[1] <= other[0] for one, other in pairwise(spans))
