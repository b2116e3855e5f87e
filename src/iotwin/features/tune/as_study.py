"""A search as a study: each batch is a run, and `tune.json` says which."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

import polars as pl
from pydantic import BaseModel, model_validator

from iotwin.features.tune.measurements import Place
from iotwin.features.tune.search import Batch, Budget, Search, Trial
from iotwin.running.execution import Progress
from iotwin.running.results.bandwidth import rate_of
from iotwin.running.studies.driver import run_study
from iotwin.running.studies.lease import lease
from iotwin.running.studies.planning import plan_run
from iotwin.running.studies.store import Condition, Study
from iotwin.running.studies.tables import RUN_NUMBER, read_tables
from iotwin.support.errors import InputError, RunError, refuse_newer
from iotwin.support.output import write_output
from iotwin.support.text import read_json
from iotwin.workload.validation import stored_json, validate

FORMAT_VERSION = 1
STATE = "tune.json"
_LEASE = "tune.lease"


class Candidate(BaseModel):
    """`choices` holds what sets it apart, as a user would type it."""

    place: Place
    choices: dict[str, str]
    condition: Condition


class TuneState(BaseModel):
    """The first candidate is the default. Batch n is run n + 1 of the study."""

    format: Literal["iotwin-tune"] = "iotwin-tune"
    version: int = FORMAT_VERSION
    budget: Budget
    phase: str | None = None
    candidates: list[Candidate]
    # The text of each Workload, by digest, so that later edits of its file change nothing.
    workloads: dict[str, str]
    batches: list[Batch] = []
    is_finished: bool = False

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        used = {setting for batch in self.batches for setting in batch.settings} | {0}
        if not used <= set(range(len(self.candidates))):
            raise ValueError("a batch names a setting that is not there")
        return self

    def search(self) -> Search:
        return Search([candidate.place for candidate in self.candidates], 0, self.budget)


def is_tuning(path: Path) -> bool:
    return (path / STATE).is_file()


def write_state(directory: Path, state: TuneState) -> None:
    write_output(directory / STATE, stored_json(state, 1), force=True)


def read_state(directory: Path) -> TuneState:
    if not is_tuning(directory):
        raise InputError("is not a directory that 'iotwin tune' made", place=directory)
    if isinstance(data := read_json(directory / STATE), dict):
        refuse_newer("tuning", data.get("version"), FORMAT_VERSION, directory)
    return validate(TuneState, data, str(directory / STATE))


def finish_search(study: Study, progress: Progress) -> None:
    """Carries on from wherever the search stopped."""
    with lease(study.directory / _LEASE):
        state = read_state(study.directory)

        def measure(batch: Batch) -> Sequence[Trial]:
            # Recorded first, so that a batch is never chosen twice.
            state.batches.append(batch)
            write_state(study.directory, state)
            return _catch_up(study, state, progress)[-len(batch.settings) * batch.repeats :]

        state.search().run(measure, _catch_up(study, state, progress))
        state.is_finished = True
        write_state(study.directory, state)


def refuse_lost_batches(study: Study, count: int) -> None:
    if lost := set(range(1, count + 1)) - set(study.runs()):
        raise InputError(
            f"is incomplete: runs/{min(lost):04} is missing",
            place=study.directory,
            remedy="Copy the directory again from where the search ran.",
        )


def _catch_up(study: Study, state: TuneState, progress: Progress) -> list[Trial]:
    # A run can be added only at the end.
    refuse_lost_batches(study, max(study.runs(), default=0))
    for number, batch in enumerate(state.batches, start=1):
        if number not in study.runs():
            conditions = [state.candidates[setting].condition for setting in batch.settings]
            plan = plan_run(study.manifest, conditions, number, batch.repeats)
            study.add(plan, {one.digest: state.workloads[one.digest] for one in conditions})
    if not state.batches:
        return []
    stage = "Confirming" if state.batches[-1].confirms else f"Batch {len(state.batches)}"
    try:
        run_study(study, lambda _, done, expected: progress(stage, done, expected))
    except RunError as error:
        error.remedy = error.remedy.replace("iotwin study resume", "iotwin tune --resume")
        raise
    return recorded_trials(study, state)


def recorded_trials(study: Study, state: TuneState) -> list[Trial]:
    """In order of running. The aim is `phase`, else the phases that write, else those that read."""
    rows = read_tables(study.directory).instances
    is_aim = pl.col("bytes_written" if rows["bytes_written"].sum() else "bytes") > 0
    if state.phase is not None:
        is_aim = pl.col("phase") == state.phase
    instances = (
        rows.with_columns(RUN_NUMBER, pl.col("instance").cast(int))
        .group_by("run", "instance")
        .agg(
            speed=rate_of(
                pl.col("bytes").filter(is_aim).sum(), pl.col("seconds").filter(is_aim).sum()
            ),
            lasted=(
                (pl.col("start") - pl.col("start").min()).dt.total_microseconds() / 1e6
                + pl.col("seconds")
            ).max(),
        )
        .sort("run", "instance")
    )
    if instances["speed"].has_nulls():
        raise InputError(
            "moves no data" if state.phase is None else f"moves no data in a phase '{state.phase}'",
            place=study.manifest.name,
        )
    plans = {number: study.run(number).plan() for number in study.runs()}
    trials = []
    for number, position, speed, lasted in instances.rows():
        batch = state.batches[number - 1]
        setting = batch.settings[plans[number].instances[position - 1].condition]
        nodes = state.candidates[setting].place.nodes
        trials.append(Trial(setting, speed, lasted * nodes, batch.confirms))
    return trials
