"""The job's own calls: all that was recorded, less what is left out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from iotwin.recording.files import Files
from iotwin.recording.model import SoftwareCalls
from iotwin.recording.readers.own import events as raw
from iotwin.recording.readers.own.choice import Choice
from iotwin.recording.readers.own.events import (
    TRANSFERS,
    Mark,
    Opening,
    batches,
    has,
    is_any,
    read_events,
)
from iotwin.recording.readers.own.family import Family
from iotwin.recording.readers.own.handles import follow_inheritance, pair_up
from iotwin.recording.readers.own.history import tell_history
from iotwin.recording.readers.own.images import Contents, Defined
from iotwin.recording.readers.own.places import place_accesses
from iotwin.recording.readers.own.sample import Sample
from iotwin.recording.readers.own.views import Types
from iotwin.recording.readers.own.waits import Teams, looked_up, read_waits
from iotwin.recording.usage import Ints
from iotwin.workload.lacks import Lack

_LOOKS = ("stat", "access", "readlink", "resolve", "statfs", "list")


@dataclass(frozen=True, eq=False)
class Observed:
    contents: Contents
    choice: Choice
    family: Family
    teams: Teams
    files: Files
    # Calls on files, and those between threads and ranks.
    rows: pl.DataFrame
    waits: pl.DataFrame
    patterns: list[Ints]
    left_out: Counter[str]
    software: SoftwareCalls | None
    notes: Counter[str]
    # How many each of the rows that are marked so stands for.
    times: int
    sampled: list[Lack]


def observe(contents: Contents, only: Sequence[Path], may_sample: bool) -> Observed:
    choice = Choice(contents, only)
    images = contents.images
    found, times, total = batches(contents), 1, sum(image.events for image in images)
    if may_sample and total > raw.MOST_ROWS / 2 and (sample := Sample(contents, choice)).times > 1:
        found, times, total = sample.thinned(found), sample.times, sample.events
    known: dict[str, int] = {}
    numbers = [
        np.array(
            [-1] + [known.setdefault(n and choice.real(n), len(known)) for n in image.names[1:]]
        )
        for image in images
    ]
    types = [Types(image.defined[Defined.TYPE]) for image in images]
    events = read_events(
        contents, found, raw.MOST_ROWS / max(total, 1), numbers, types
    ).with_row_index("row")
    sampled = [sample.lack()] if times > 1 else []
    family = Family(contents, events)
    teams = Teams(contents, family)
    is_launcher = pl.Series([image.is_launcher for image in images])
    events = events.with_columns(
        thread=looked_up(family.numbers, "thread"), by_launcher=is_launcher.gather(events["image"])
    )
    waits = read_waits(events.filter(pl.col("file") < 0, ~pl.col("by_launcher")), family, teams)
    rows = follow_inheritance(events.filter(pl.col("file") >= 0), family)
    del events
    rows, left_out, skipped = _choose(rows, list(known), choice, times)
    software = _software_calls(skipped, family)
    rows, files = tell_history(pair_up(rows), list(known), contents, choice)
    rows, patterns, notes = place_accesses(rows, types)
    parts = contents, choice, family, teams, files, rows, waits, patterns
    return Observed(*parts, left_out, software, notes, times, sampled)


def _software_calls(skipped: pl.DataFrame, family: Family) -> SoftwareCalls | None:
    reason, count = pl.col("reason"), pl.col("count")
    is_stored = reason.str.starts_with("/") & ~reason.str.contains("^/(proc|sys|dev|run)(/|$)")
    ranks = pl.Series([thread.rank for thread in family.threads])
    sums = (
        skipped.filter(is_stored | (reason == "the search for programs"))
        .group_by(rank=pl.lit(ranks).gather("thread"))
        .agg(count.sum(), failed=(count * has(Mark.FAILED)).sum(), seconds=pl.sum("busy") / 1e9)
    )
    return SoftwareCalls(*sums.sort("seconds").row(-1)[1:]) if len(sums) else None


def _choose(
    rows: pl.DataFrame, names: list[str], choice: Choice, times: int
) -> tuple[pl.DataFrame, Counter[str], pl.DataFrame]:
    """The rows that are kept, the number of other calls by reason, and the rows of those."""

    def handles(where: pl.Expr) -> pl.Expr:
        return pl.col("handle").is_in(rows.filter(where, pl.col("handle") >= 0)["handle"].implode())

    def files(where: pl.Expr) -> pl.Expr:
        return pl.col("file").is_in(rows.filter(where)["file"].unique().implode())

    reasons = pl.Series(list(map(choice.reason, names)), dtype=pl.Categorical)
    by_name = pl.lit(reasons).gather(pl.col("file"))
    is_pair = is_any("rename", "link")
    # A file that is moved in from outside is one of the job's.
    brought = is_pair & pl.lit(reasons).gather(pl.col("other") * is_pair).is_null()
    ways = choice.leads_to_software()
    on_the_way = pl.lit(pl.Series([name in ways for name in names], dtype=pl.Boolean))
    searched = pl.Series(
        [name.rpartition("/")[0] in choice.searched for name in names], dtype=pl.Boolean
    )
    is_search = pl.lit(searched).gather(pl.col("file")) & has(Mark.FAILED)
    is_output = is_any("inherit") & has(Opening.WRITES, "detail") & pl.col("result").is_in([1, 2])
    launcher, inside_mpi = pl.col("by_launcher"), has(Mark.INSIDE_MPI)
    # What a launcher passes on to a file that it did not open is the program's output.
    passed_on = pl.col("handle") >= 0
    passed_on &= ~handles(launcher & is_any("open")) & handles(is_any(*TRANSFERS))
    sessions = files((inside_mpi | launcher) & is_any("open") & ~has(Mark.EXISTED | Mark.FAILED))
    reason: pl.Expr = (
        pl.when(launcher & ~passed_on)
        .then(pl.lit("the launcher"))
        .when(inside_mpi | (sessions & ~files(is_any("mpi_open"))))
        .then(pl.lit("MPI's own files"))
        .when(handles(is_output) & pl.lit(not choice.only))
        .then(pl.lit("standard output and error"))
        .when(on_the_way.gather(pl.col("file")) & is_any(*_LOOKS) & pl.lit(not choice.only))
        .then(pl.lit("directories above software"))
        .when(is_search & pl.lit(not choice.only))
        .then(pl.lit("the search for programs"))
        .when(~brought)
        .then(by_name.cast(pl.String))
    )
    if not choice.only:
        reason = pl.coalesce(pl.when(~brought).then(by_name.cast(pl.String)), reason)
    rows = rows.with_columns(reason=reason)
    calls = pl.col("count") * (1 + (times - 1) * has(Mark.MANY_FILES | Mark.MANY_VISITS))
    skipped = rows.select("reason", "thread", "flags", "count", "busy").drop_nulls("reason")
    sums = skipped.group_by("reason").agg(calls.sum()).sort("reason")
    kept = rows.filter(pl.col("reason").is_null()).drop("reason", "by_launcher")
    return kept, Counter(dict(sums.iter_rows())), skipped
