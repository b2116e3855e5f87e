"""Reports on studies and on the output of IOR, mdtest and IO500, which may be given together."""

from collections.abc import Sequence
from pathlib import Path

from iotwin.page.blocks import Page
from iotwin.page.report_kinds import ReportKind, ReportOptions


def _recognises(path: Path) -> bool:
    from iotwin.features.report.scores import SIGNS
    from iotwin.features.tune.offer import is_sweep
    from iotwin.support.text import shows

    return is_sweep(path) or shows(path, SIGNS)


def _page(inputs: Sequence[Path], options: ReportOptions) -> Page:
    from iotwin.features.report.measurements import measurements_page

    return measurements_page(inputs, options)


KINDS = [
    ReportKind(
        "a study or the output of IOR, mdtest or IO500",
        _recognises,
        _page,
        ("from_name", "map", "export"),
        order=30,
    )
]
