"""Reports on studies and on IOR's output, which may be given together."""

from collections.abc import Sequence
from pathlib import Path

from iotwin.page.blocks import Page
from iotwin.page.report_kinds import ReportKind, ReportOptions


def _recognises(path: Path) -> bool:
    from iotwin.features.tune.offer import is_sweep

    return is_sweep(path)


def _page(inputs: Sequence[Path], options: ReportOptions) -> Page:
    from iotwin.features.report.measurements import measurements_page

    return measurements_page(inputs, options)


KINDS = [
    ReportKind(
        "a study or IOR's output", _recognises, _page, ("from_name", "map", "export"), order=30
    )
]
