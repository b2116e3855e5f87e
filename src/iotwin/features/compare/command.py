"""`compare`: each side is a log, a folder of one job's logs, a Workload, results or a trace."""

from collections.abc import Sequence
from dataclasses import replace
from math import isfinite
from pathlib import Path

from iotwin.features.compare.differences import Comparison, compare_profiles
from iotwin.features.compare.page import comparison_page
from iotwin.features.compare.planned import results_profile, workload_profile
from iotwin.features.compare.profile import Profile
from iotwin.features.compare.recorded import recorded_profile
from iotwin.features.diagnose.offer import change_json, change_section, explain_change
from iotwin.generate.presets import all_presets
from iotwin.page.blocks import Page
from iotwin.plan.declarations import Binding
from iotwin.plan.plan import lower
from iotwin.recording.model import Recording
from iotwin.recording.reading import find_recordings, read_recording, source_of
from iotwin.running.results.stored import Results, is_results, read_results
from iotwin.running.workloads import load_workload
from iotwin.support.errors import InputError
from iotwin.workload.model import Workload

# A sequence of paths is the logs of one job.
Side = str | Path | Sequence[Path] | Workload | Results
# How the byte layers of Recordings count depends on the other side, so their Profile waits.
_Loaded = Profile | tuple[str, list[Recording]]


def compare(a: Side, b: Side, *, tolerance: float = 0) -> Comparison:
    """The error of each quantity of B against A. `tolerance` is the fraction that passes."""
    return _compare_loaded(_load(a), _load(b), tolerance)


def compare_page(a: Side, b: Side, *, tolerance: float = 0) -> tuple[Comparison, Page]:
    first, second = _load(a), _load(b)
    comparison = _compare_loaded(first, second, tolerance)
    jobs = [side[1][0] for side in (first, second) if isinstance(side, tuple) and len(side[1]) == 1]
    if len(jobs) < 2:
        return comparison, comparison_page(comparison)
    change = explain_change(*jobs)
    page = comparison_page(comparison, explanation=[change_section(change)])
    return comparison, replace(page, data=page.data | {"change": change_json(change)})


def _compare_loaded(a: _Loaded, b: _Loaded, tolerance: float) -> Comparison:
    if not isfinite(tolerance) or tolerance < 0:
        raise InputError("must be a number from 0 up", place="--tolerance")
    from_hdf5 = any(isinstance(side, Profile) and side.drives_hdf5 for side in (a, b))
    used = {layer for side in (a, b) if isinstance(side, Profile) for layer in side.used_layers}
    first, second = (
        side
        if isinstance(side, Profile)
        else recorded_profile(*side, from_hdf5=from_hdf5, beside=used)
        for side in (a, b)
    )
    return compare_profiles(first, second, tolerance)


def _load(side: Side) -> _Loaded:
    if isinstance(side, Results):
        return _of_results(f"the run of {side.manifest.workload}", side)
    if isinstance(side, Workload):
        return _of_workload(side.source, side)
    if not isinstance(side, str | Path):
        return _logs(side)
    path = Path(side)
    if path.is_dir() and is_results(path):
        return _of_results(str(path), read_results(path))
    if source_of(path):
        recordings = [read_recording(path)]
        if recordings[0].sees_bytes:
            return str(path), recordings
        return recorded_profile(str(path), recordings)
    if path.is_dir() and str(side) not in all_presets():
        return _logs([path])
    return _of_workload(str(side), side)


def _logs(inputs: Sequence[Path]) -> _Loaded:
    if not inputs:
        raise InputError("no log is given")
    name = str(inputs[0]) + (f" and {len(inputs) - 1:,} more" if inputs[1:] else "")
    recordings = [read_recording(path) for path in find_recordings(inputs)]
    if recordings[1:] and (traces := [one.path for one in recordings if not one.sees_bytes]):
        raise InputError("is a trace, which is compared on its own", place=traces[0])
    return name, recordings


def _of_workload(name: str, source: str | Path | Workload) -> Profile:
    return workload_profile(name, lower(*load_workload(source), sharing=True))


def _of_results(name: str, results: Results) -> Profile:
    manifest = results.manifest
    if not results.is_complete or not manifest.repeats:
        raise InputError(
            f"is of a run that did not complete: {manifest.failure}",
            place=name,
            remedy="Run it again.",
        )
    binding = Binding(manifest.ranks, manifest.seed, manifest.params, manifest.node_of)
    try:
        plan = lower(results.workload, binding, sharing=True)
    except InputError:
        # A directory that the Workload scans may be gone; the run's own counts still stand.
        plan = None
    return results_profile(name, results, plan)
