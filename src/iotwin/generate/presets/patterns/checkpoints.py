"""The preset checkpoint-restart."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from iotwin.generate.presets.patterns.common import Positive, WaitingParameters
from iotwin.generate.presets.preset import ByteSize, Count, Request, Seconds
from iotwin.generate.workflows.file_steps import Content, Step
from iotwin.support.errors import InputError
from iotwin.transform.algebra import share_of

_MILLION = 1_000_000
# A draw for each checkpoint, which every rank makes alike from the run's seed.
_CRASHES = f"perm(0, {_MILLION}, t) < crashes_per_million"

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


def build(given: CheckpointRestart, request: Request) -> dict[str, Any]:
    if "stage_every" in given.model_fields_set and not given.stagers:
        raise InputError("'stage_every' needs 'stagers'", remedy="Add --set stagers=1.")
    names = ["size", "checkpoints", "writers", "files_per_rank", "interval", "stagers"]
    params = given.workload_params(*names, *(["stage_every", "wait"] if given.stagers else []))
    params["crashes_per_million"] = round(given.error_rate / 100 * _MILLION)
    params["files"] = "writers * files_per_rank"
    path = "checkpoint{i // files}.{i % files // files_per_rank}.{i % files_per_rank}"
    files = {
        "checkpoint": {"path": path, "root": "fast", "api": given.api},
        "complete": {"path": "checkpoint{i}"},
    }
    teams: dict[str, Any] = {
        "job": {"count": "ranks - stagers"},
        "alone": {"count": "ranks - stagers", "size": 1},
        "writer": {"count": "writers", "size": 1},
    }
    life = [{"for": {"t": "checkpoints"}, "do": _attempt(given)}]
    steps: list[Step] = [{"by": "job", "do": life + [_restart(given)] * given.final_restart}]
    if given.stagers:
        files["copy"] = {"path": f"staged/{path}", "root": "slow", "api": given.api}
        teams["stager"] = {"from": "ranks - stagers", "size": 1}
        steps.append(_staging(given))
    requirement = {
        "that": "writers + stagers <= ranks",
        "otherwise": "there are more writers and stagers than ranks",
    }
    return {
        "params": params,
        "require": [requirement],
        "teams": teams,
        "files": files,
        "steps": steps,
    }


def _attempt(given: CheckpointRestart) -> list[Step]:
    """A crash strikes halfway through each file, and the checkpoint is never published."""
    file = "checkpoint[t*files + rank*files_per_rank + k]"
    each_file = {"by": "writer", "instance": "t", "for": {"k": "files_per_rank"}}
    whole = Content(given.api).write(file, fsync=given.fsync)
    torn = Content(given.api, size="size*scale // 2").write(file, fsync=False)
    return [
        {"compute": "interval"},
        {"let": {"crashes": _CRASHES}},
        {
            "if": "not crashes",
            "do": [each_file | {"phase": "checkpoint"} | whole, {"publish": "complete[t]"}],
        },
        {"if": "crashes", "do": [each_file | {"phase": "crash"} | torn, _restart(given)]},
    ]


def _restart(given: CheckpointRestart) -> Step:
    count, position = "files", "k"
    if given.restart == "split":
        count = share_of("files", "(ranks - stagers)")
        position = "k*(ranks - stagers) + rank"
    read = Content(given.api).read(f"checkpoint[last*files + {position}]")
    reading = {"by": "alone", "phase": "restart", "instance": "last", "for": {"k": count}} | read
    search = {"await": "complete[latest]", "wait": "optional", "found": "last", "do": [reading]}
    return {"do": [{"barrier": "job"}, search, {"barrier": "job"}]}


def _staging(given: CheckpointRestart) -> Step:
    """Stagers join no barrier, so the job goes on while they copy."""
    content, index = Content(given.api), "t*files + k*stagers + team"
    copy = [
        {"phase": "stage-read", "instance": "t"} | content.read(f"checkpoint[{index}]"),
        {"phase": "stage-write", "instance": "t"} | content.write(f"copy[{index}]", fsync=True),
    ]
    staged = {
        "if": f"(t + 1) % stage_every == 0 and not {_CRASHES}",
        "await": "complete[t]",
        "wait": "(wait + interval) * checkpoints",
        "do": [{"for": {"k": share_of("files", "stagers", "team")}, "do": copy}],
    }
    return {"by": "stager", "for": {"t": "checkpoints"}, "do": [staged]}
