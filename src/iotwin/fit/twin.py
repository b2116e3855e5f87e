"""From Recordings to a Workload: the passes in turn."""

import gc
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby

import numpy as np

from iotwin.fit.appends import mark_appended, open_to_append
from iotwin.fit.crowds import FEWEST_IN_A_CROWD, Entry, crowd_steps
from iotwin.fit.declarations import Declarations
from iotwin.fit.folders import in_folders
from iotwin.fit.grouping import group_tables
from iotwin.fit.jobs import Seat, eras_of, process_lacks, seats_of
from iotwin.fit.layers import driven
from iotwin.fit.operations import File, Files, Operation, Schedule, Stage, Variant, operations_of
from iotwin.fit.order import in_own_order
from iotwin.fit.origins import mark_prepared, preparation
from iotwin.fit.pools import hand_out
from iotwin.fit.renames import drop_renames, drop_unsafe_renames, spare_inputs
from iotwin.fit.rewrites import truncate_rewritten
from iotwin.fit.stages import in_bursts
from iotwin.fit.writing import Writer, gap
from iotwin.recording.calls import NONE, Flag, most
from iotwin.recording.files import File as Recorded
from iotwin.recording.model import Job, Recording
from iotwin.support.errors import InputError
from iotwin.workload.backends import APIS, BACKENDS, Api
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import duration
from iotwin.workload.lacks import Lack, notes_of, settled
from iotwin.workload.model import Fitted, Workload
from iotwin.workload.steps import Step

_EMPTY = "The log holds no I/O through POSIX, stdio or MPI-IO, so the twin is empty."
_HUGE_CALLS = Lack(
    kind="split",
    sentence="Some calls moved 2 GiB or more; the twin makes and counts several for each.",
)


@dataclass(frozen=True)
class Twin:
    workload: Workload
    # The file's id behind each family and index. It is as sensitive as a name, and never stored.
    record_ids: dict[tuple[str, int], int]


def fit_twin(recordings: Sequence[Recording], *, renames: bool = True) -> Twin:
    """The twin of one job. Read its Recordings with their single calls, if they have any."""
    # A long trace makes a great many small objects, which the collector would scan again and again.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return _fit(eras_of(recordings), renames)
    except OverflowError:
        raise InputError("has sizes beyond 64 bits", place=recordings[0].path) from None
    except InputError as error:
        place = error.place or recordings[0].path
        raise InputError(error.cause, place=place, remedy=error.remedy) from None
    finally:
        if was_collecting:
            gc.enable()


def _fit(eras: list[list[Recording]], renames: bool) -> Twin:
    files: dict[tuple[Api, int, int], File] = {}
    recorded: dict[File, Recorded] = {}

    @cache
    def files_of(recording: Recording) -> Files:
        """A file that several Recordings know is one file of the twin."""
        ids = recording.files.ids.tolist()

        def file_of(api: Api, row: int, life: int) -> File:
            file = files.setdefault((api, ids[row], life), File(api))
            recorded[file] = recording.files[row]
            return file

        return cache(file_of)

    for log in (one for era in eras for one in era if one.source == "log"):
        log.shed_sums()
    seats = list(map(seats_of, eras))
    schedules = [[_schedule(seat, files_of(seat.recording)) for seat in own] for own in seats]
    if all(one.source == "log" for era in eras for one in era):
        jobs = [seat.recording.job for own in seats for seat in own]
        inputs = _settled_logs(schedules, jobs, recorded, renames)
    else:
        inputs = mark_prepared(schedules)
    builder = Builder()
    builder.ranks = ranks = max(one.first_rank + one.ranks for own in schedules for one in own)
    declarations = Declarations(builder, ranks)
    entries: list[tuple[Entry, Recording]] = []
    for number, (era, programs) in enumerate(zip(seats, schedules, strict=True)):
        own = [Entry(one, seat.meeting) for one, seat in zip(programs, era, strict=True)]
        if number:
            lapse = eras[number][0].job.start - max(one.job.end for one in eras[number - 1])
            own[0] = Entry(programs[0], range(ranks), lapse)
        entries += zip(own, (seat.recording for seat in era), strict=True)
    has_crowds = False
    for are_lone, alike in groupby(entries, lambda pair: pair[0].is_lone):
        if len(pairs := list(alike)) >= FEWEST_IN_A_CROWD and are_lone:
            builder.add(*crowd_steps([entry for entry, _ in pairs], declarations))
            has_crowds = True
            continue
        for entry, recording in pairs:
            _write(entry, declarations, files_of(recording))
    if startup := round(schedules[0][0].startup, 3):
        builder.startup = duration(startup)
    declarations.declare_partitions()
    declarations.declare_folders()
    declarations.tree.declare()
    if has_crowds or eras[0][0].calls.threads:
        group_tables(builder)
    if cache_of_chunks := max(one.calls.chunk_cache for era in eras for one in era):
        declarations.set_chunk_cache(*cache_of_chunks)
    seconds = max(one.job.end for one in eras[-1]) - eras[0][0].job.start
    schedules[0][0].lacks += process_lacks([one for era in eras for one in era])
    _account(builder, [one for programs in schedules for one in programs], inputs, seconds)
    if not builder.files:
        builder.steps, builder.notes = [], [*builder.notes, _EMPTY]
    record_ids = {
        (family, file.index): file_id
        for (_, file_id, _), file in files.items()
        for family in declarations.families[file].values()
    }
    for file, families in declarations.families.items():
        if file.name and file.name.file_id is not None:
            record_ids |= {(name, file.number): file.name.file_id for name in families.values()}
    return Twin(builder.build("twin"), record_ids)


def _write(entry: Entry, declarations: Declarations, files: Files) -> None:
    (schedule, meeting, lapse), builder = entry, declarations.builder
    if len(meeting) > 1 or lapse:
        builder.add(Step(barrier=declarations.program_team(meeting.start, len(meeting))))
    builder.add(*gap(lapse), *Writer(schedule, declarations).program())
    prepare = Schedule(preparation(schedule), schedule.first_rank)
    if operations := operations_of(prepare, files):
        prepare.stages = [Stage(operations)]
        builder.prepare += Writer(prepare, declarations).program()


def _schedule(seat: Seat, files: Files) -> Schedule:
    recording, first_rank, delay, _ = seat
    if recording.calls.threads:
        from iotwin.fit.replay.schedule import replayed

        return replayed(recording, first_rank, delay)
    job, calls = recording.job, driven(recording.calls)
    schedule = Schedule(calls, first_rank)
    operations = operations_of(schedule, files)
    _mark_files(schedule, operations, files)
    if operations and (calls.rows["flags"] & Flag.IN_ORDER).all():
        in_own_order(schedule, operations, job.elapsed)
    else:
        in_bursts(schedule, operations, recording)
    if schedule.stages:
        schedule.stages[0].gap += delay
    else:
        schedule.final_gap += delay
    return schedule


def _settled_logs(
    eras: list[list[Schedule]], jobs: list[Job], recorded: dict[File, Recorded], renames: bool
) -> list[Fitted]:
    """The passes that need to see all logs of the job."""
    schedules = [schedule for era in eras for schedule in era]
    for schedule in () if renames else schedules:
        drop_renames(schedule)
    drop_unsafe_renames(eras)
    mark_appended(dict(zip(schedules, jobs, strict=True)))
    inputs = mark_prepared(eras)
    open_to_append(schedules)
    spare_inputs(schedules, recorded)
    truncate_rewritten(schedules)
    in_folders(schedules, recorded)
    for schedule in schedules:
        hand_out(schedule)
    return inputs


def _mark_files(schedule: Schedule, operations: list[Operation], files: Files) -> None:
    """With their hints, their new names, and whether several ranks use them."""
    table, hints = schedule.calls.rows, schedule.calls.hints
    for operation in operations:
        file, rank = operation.file, most(operation.ranks)
        if operation.form.verb == "rename":
            operation.to = files(file.layer, *table[["to", "to_life"]][operation.rows].tolist())
        elif hints and operation.form.verb == "open":
            own = hints.get(int(np.max(table["handle"][operation.rows])), {})
            file.variant = Variant(hints=tuple(own.items()))
        for used in (file, operation.to) if operation.to else (file,):
            used.first_user = rank if used.first_user == NONE else used.first_user
            used.shared |= not isinstance(operation.ranks, int) or used.first_user != rank


def _account(
    builder: Builder, schedules: list[Schedule], inputs: list[Fitted], seconds: float
) -> None:
    """What the twin says about itself: the bases of its rows, and what the passes assumed."""
    grounds: dict[Fitted, int] = {}
    lacks = [lack for one in schedules for lack in (*one.calls.lacks, *one.lacks)]
    limits = np.array([BACKENDS[api].call_limit or np.inf for api in APIS])
    for calls in (schedule.calls for schedule in schedules):
        bits = int(np.bitwise_or.reduce(calls.rows["basis"]))
        grounds |= {ground: at for at, ground in enumerate(calls.grounds) if bits >> at & 1}
        if (calls.rows["size"] > limits[calls.rows["layer"]]).any():
            lacks.append(_HUGE_CALLS)
    assumed = dict.fromkeys(entry for schedule in schedules for entry in schedule.assumed)
    builder.description = schedules[0].calls.description
    builder.fit = [*sorted(grounds, key=grounds.__getitem__), *assumed, *inputs]
    builder.lacks = settled(lacks, seconds, max(one.ranks for one in schedules))
    builder.notes = notes_of(builder.lacks)
