"""The preset checkpoint-restart."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from iotwin.generate.presets.patterns.common import Positive, WaitingParameters
from iotwin.generate.presets.preset import ByteSize, Count, Request, Seconds
from iotwin.generate.workflows.file_steps import SCALE, SIZE, WAIT, Content
from iotwin.support.errors import InputError
from iotwin.workload.builder import Builder
from iotwin.workload.expressions import (
    INDEX,
    LATEST,
    OPTIONAL,
    RANK,
    RANKS,
    TEAM,
    all_of,
    compared,
    share_of,
    shuffled,
    variable,
)
from iotwin.workload.model import FileFamily, Team
from iotwin.workload.shorthand import (
    let,
    loop,
    repeated,
)
from iotwin.workload.steps import Step
from iotwin.workload.templates import Reference, template

_MILLION = 1_000_000
_CHECKPOINTS, _INTERVAL, _STAGERS = map(variable, ("checkpoints", "interval", "stagers"))
_WRITERS, _FILES, _PER_RANK = map(variable, ("writers", "files", "files_per_rank"))
_NUMBER, _FILE = map(variable, ("t", "k"))
_CHECKPOINT, _COPY, _COMPLETE = map(Reference, ("checkpoint", "copy", "complete"))
_WORKERS = RANKS - _STAGERS
# For each checkpoint. Every rank draws alike, from the run's seed.
_DRAW, _CRASH_RATE = shuffled(0, _MILLION, _NUMBER), variable("crashes_per_million")

Percentage = Annotated[
    float, BeforeValidator(lambda given: str(given).removesuffix("%")), Field(ge=0, le=100)
]


class CheckpointRestart(WaitingParameters):
    checkpoints: Count = Field(10, description="How many are begun, torn ones included")
    writers: Positive = Field(1, description="The ranks that write checkpoints")
    files_per_rank: Positive = Field(1, description="In each checkpoint")
    size: ByteSize = Field(16 * 2**20, description="Of each file")
    interval: Seconds = Field(0.5, description="Compute time before each checkpoint")
    error_rate: Percentage = Field(20, description="The percentage of checkpoints that crash")
    restart: Literal["whole", "split"] = Field(
        "whole", description="Every rank reads the whole checkpoint, or the ranks split its files"
    )
    final_restart: bool = Field(False, description="Also restart once at the end")
    stagers: Count = Field(0, description="Ranks set aside to copy from --dir fast= to slow=")
    stage_every: Positive = Field(1, description="Stage every n-th checkpoint, unless it is torn")


def build(given: CheckpointRestart, request: Request) -> Builder:
    if "stage_every" in given.model_fields_set and not given.stagers:
        raise InputError("'stage_every' needs 'stagers'", remedy="Add --set stagers=1.")
    names = ["size", "checkpoints", "writers", "files_per_rank", "interval", "stagers"]
    builder = given.builder(*names, *(["stage_every", "wait"] if given.stagers else []))
    builder.param(_CRASH_RATE.name, round(given.error_rate / 100 * _MILLION))
    builder.param(_FILES.name, _WRITERS * _PER_RANK)
    builder.require(
        compared(_WRITERS + _STAGERS, "<=", RANKS), "there are more writers and stagers than ranks"
    )
    writer = INDEX % _FILES // _PER_RANK
    path = template("checkpoint", INDEX // _FILES, ".", writer, ".", INDEX % _PER_RANK)
    builder.family(_CHECKPOINT.family, FileFamily(path=path, root=template("fast"), api=given.api))
    builder.family(_COMPLETE.family, FileFamily(path=template("checkpoint", INDEX)))
    job = builder.team("job", Team(count=_WORKERS))
    restart = _restart(builder, given, job)
    life = loop(_NUMBER, _CHECKPOINTS, *_attempt(builder, given, restart))
    builder.add(Step(by=job, do=[life, *[restart] * given.final_restart]))
    if given.stagers:
        copy = FileFamily(path=template("staged/", path), root=template("slow"), api=given.api)
        builder.family(_COPY.family, copy)
        builder.add(_staging(builder, Content(given.api)))
    return builder


def _attempt(builder: Builder, given: CheckpointRestart, restart: Step) -> list[Step]:
    """A crash strikes halfway through each file, and the checkpoint is never published."""
    writer, crashes = builder.team("writer", Team(count=_WRITERS, size=1)), variable("crashes")

    def write(phase: str, content: Content, fsync: bool) -> Step:
        file = _CHECKPOINT[_NUMBER * _FILES + RANK * _PER_RANK + _FILE]
        writing = content.write(file, fsync=fsync, by=writer, phase=phase, instance=_NUMBER)
        return repeated(_FILE, _PER_RANK, writing)

    whole = write("checkpoint", Content(given.api), given.fsync)
    torn = write("crash", Content(given.api, SIZE * SCALE // 2), fsync=False)
    return [
        Step(compute=_INTERVAL),
        let({crashes: compared(_DRAW, "<", _CRASH_RATE)}),
        Step(if_=compared(crashes, "==", 0), do=[whole, Step(publish=_COMPLETE[_NUMBER])]),
        Step(if_=crashes, do=[torn, restart]),
    ]


def _restart(builder: Builder, given: CheckpointRestart, job: str) -> Step:
    alone, last = builder.team("alone", Team(count=_WORKERS, size=1)), variable("last")
    is_split = given.restart == "split"
    file = _CHECKPOINT[last * _FILES + (_FILE * _WORKERS + RANK if is_split else _FILE)]
    read = Content(given.api).read(file, by=alone, phase="restart", instance=last)
    reading = repeated(_FILE, share_of(_FILES, _WORKERS) if is_split else _FILES, read)
    search = Step(await_=_COMPLETE[LATEST], wait=OPTIONAL, found=last.name, do=[reading])
    return Step(do=[Step(barrier=job), search, Step(barrier=job)])


def _staging(builder: Builder, content: Content) -> Step:
    """Stagers join no barrier, so the job goes on while they copy."""
    index = _NUMBER * _FILES + _FILE * _STAGERS + TEAM
    read = content.read(_CHECKPOINT[index], phase="stage-read", instance=_NUMBER)
    write = content.write(_COPY[index], fsync=True, phase="stage-write", instance=_NUMBER)
    is_due = compared((_NUMBER + 1) % variable("stage_every"), "==", 0)
    staged = Step(
        if_=all_of(is_due, compared(_DRAW, ">=", _CRASH_RATE)),
        await_=_COMPLETE[_NUMBER],
        wait=(WAIT + _INTERVAL) * _CHECKPOINTS,
        do=[loop(_FILE, share_of(_FILES, _STAGERS, TEAM), read, write)],
    )
    stager = builder.team("stager", Team(from_=_WORKERS, size=1))
    return loop(_NUMBER, _CHECKPOINTS, staged, by=stager)
