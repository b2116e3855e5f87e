"""`presets` and `new`."""

from collections.abc import Mapping

from iotwin.features.presets.page import presets_page
from iotwin.generate.presets import all_presets, build_preset
from iotwin.page.blocks import Page
from iotwin.running.workloads import measure_files
from iotwin.support.errors import InputError, did_you_mean
from iotwin.workload.model import Workload


def list_presets(name: str | None = None) -> Page:
    """Every preset with its parameters' defaults, or one with their descriptions."""
    presets = all_presets()
    if name is not None and name not in presets:
        raise InputError(f"no preset '{name}'", remedy=did_you_mean(name, presets))
    return presets_page(list(presets.values()) if name is None else [presets[name]])


def new_workload(
    preset: str,
    params: Mapping[str, object] | None = None,
    *,
    ranks: int | None = None,
    seed: int | None = None,
) -> Workload:
    """A preset's Workload, to edit or run."""
    return build_preset(preset, params or {}, ranks=ranks, seed=seed, measure_files=measure_files)
