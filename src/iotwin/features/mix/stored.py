"""A mix's results directory: mix.json, and two ordinary results directories for each member."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from iotwin.running.results.stored import Results, read_results, write_results
from iotwin.support.errors import InputError, refuse_newer
from iotwin.support.output import output_directory
from iotwin.support.text import read_json
from iotwin.workload.validation import stored_json, validate

DESCRIPTION = "mix.json"
_FORMAT_VERSION = 1
_SIDES = ("alone", "together")


class Entry(BaseModel):
    name: str
    start: float = Field(ge=0, allow_inf_nan=False)
    # By how many seconds it missed its start, in each round.
    late: Sequence[float] = Field(min_length=1)
    cautions: Sequence[str] = ()


class Mix(BaseModel):
    format: Literal["iotwin-mix"] = "iotwin-mix"
    version: int = _FORMAT_VERSION
    # Of the order in each round.
    seed: int
    # As asked for; fewer may have finished.
    repeats: int
    members: list[Entry] = Field(min_length=2)


@dataclass(frozen=True)
class MixResults:
    mix: Mix
    # Of each member, alone and together, with a repeat for each round.
    runs: Sequence[tuple[Results, Results]]


def write_mix(results: MixResults, output: Path, *, force: bool) -> None:
    with output_directory(output, force=force) as draft:
        for number, pair in enumerate(results.runs, start=1):
            for side, run in zip(_SIDES, pair, strict=True):
                (folder := draft / f"{number}-{side}").mkdir()
                write_results(run, folder)
        (draft / DESCRIPTION).write_bytes(stored_json(results.mix, 1))


def read_mix(directory: Path) -> MixResults:
    data = read_json(path := directory / DESCRIPTION)
    refuse_newer("mix", isinstance(data, dict) and data.get("version"), _FORMAT_VERSION, path)
    mix = validate(Mix, data, str(path))
    runs = []
    for number, entry in enumerate(mix.members, start=1):
        alone, together = (read_results(directory / f"{number}-{side}") for side in _SIDES)
        counts = {len(alone.manifest.repeats), len(together.manifest.repeats), len(entry.late)}
        if counts != {len(mix.members[0].late)}:
            raise InputError(f"is damaged: member {number} has other rounds", place=directory)
        runs.append((alone, together))
    return MixResults(mix, runs)
