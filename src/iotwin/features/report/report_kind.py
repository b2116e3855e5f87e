"""Reports on studies and on IOR's output, which may be given together."""

from collections.abc import Sequence
from pathlib import Path

from iotwin.features.report.command import ReportKind, ReportOptions
from iotwin.page.blocks import Page


def _recognises(path: Path) -> bool:
    from iotwin.features.tune.ior_results.reading import is_ior_output
    from iotwin.running.studies.store import is_study

    return is_study(path) or is_ior_output(path)


def _page(inputs: Sequence[Path], options: ReportOptions) -> Page:
    from iotwin.features.report.measurements import measurements_page

    return measurements_page(inputs, options)


KINDS = [
    ReportKind(
        "a study or IOR's output", _recognises, _page, ("from_name", "map", "export"), order=30
    )
]
