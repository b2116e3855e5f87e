"""Ready-made Workloads. Every module here that defines `PRESETS`, a list, adds to them."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from iotwin.generate.presets.preset import MeasureFiles, P, Preset, Request
from iotwin.support.discovery import collect
from iotwin.support.errors import InputError, did_you_mean
from iotwin.workload.model import MAX_RANKS, Workload
from iotwin.workload.validation import building, validate


@cache
def all_presets() -> dict[str, Preset[Any]]:
    presets = collect(__name__, "PRESETS")
    return {preset.name: preset for preset in sorted(presets, key=lambda preset: preset.name)}


def build_preset(
    name: str,
    params: Mapping[str, object],
    *,
    ranks: int | None,
    seed: int | None,
    measure_files: MeasureFiles,
) -> Workload:
    if name not in all_presets():
        raise InputError(f"no preset '{name}'", remedy=did_you_mean(name, all_presets()))
    preset = all_presets()[name]
    parameters = validate(preset.parameters, dict(params), f"{name} --set")
    return build_with(preset, parameters, ranks=ranks, seed=seed, measure_files=measure_files)


def build_with(
    preset: Preset[P],
    parameters: P,
    *,
    ranks: int | None,
    seed: int | None,
    measure_files: MeasureFiles,
) -> Workload:
    name = preset.name
    if ranks is None:
        ranks = preset.ranks(parameters) if callable(preset.ranks) else preset.ranks
    if not 1 <= ranks <= MAX_RANKS:
        raise InputError(f"the number of ranks must be from 1 to {MAX_RANKS:,}", place=name)
    request = Request(ranks, 1 if seed is None else seed, measure_files)
    with building(name):
        builder = preset.build(parameters, request)
    builder.description, builder.ranks, builder.seed = preset.summary, ranks, request.seed
    return builder.build(name)
