"""For other features: measured sweeps, their trends, and the outcome of a search."""

from collections.abc import Sequence
from pathlib import Path

from iotwin.features.tune.as_study import is_tuning, read_state
from iotwin.features.tune.command import tuning_result
from iotwin.features.tune.pages.trends import trends_page
from iotwin.features.tune.pages.words import place_text
from iotwin.features.tune.sweeps import Sweeps, is_sweep, read_measurements, read_sweeps
from iotwin.page.blocks import Page

__all__ = [
    "Sweeps",
    "finished_tuning",
    "is_sweep",
    "read_measurements",
    "sweep_speeds",
    "trends_page",
]


def finished_tuning(path: Path) -> Page | None:
    return tuning_result(path) if is_tuning(path) and read_state(path).is_finished else None


def sweep_speeds(path: Path) -> tuple[dict[str, Sequence[float]], list[str]]:
    """Write bandwidths by setting, and cautions."""
    sweeps = read_sweeps([path])
    points = [
        (one, point) for one in sweeps.series() if one.operation == "write" for point in one.points
    ]
    if not (clean := [(one, point) for one, point in points if not point.cached]) and points:
        sweeps.cautions.append("These writes may have hit a cache, and overstate the storage.")
    named = {
        f"{place_text(p.place)}, {p.place.bytes} bytes {one.label}".strip(): p.speeds
        for one, p in clean or points
    }
    return dict(named), sweeps.cautions
