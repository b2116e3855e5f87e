"""Reports on pair tables."""

from collections.abc import Sequence
from pathlib import Path

from iotwin.features.report.command import ReportKind, ReportOptions
from iotwin.page.blocks import Page
from iotwin.page.words import listed


def _recognises(path: Path) -> bool:
    from iotwin.features.stragglers.pair_table import is_pair_table

    return is_pair_table(path)


def _page(inputs: Sequence[Path], options: ReportOptions) -> Page:
    from iotwin.features.stragglers.command import survey_pair_tables, survey_report
    from iotwin.support.table_export import check_exports

    check_exports(options.export)
    survey, cautions = survey_pair_tables(inputs, options.map)
    title = f"Bursts of {listed([path.name for path in inputs], 3)}"
    return survey_report(title, survey, cautions, options)


KINDS = [ReportKind("a pair table", _recognises, _page, ("map", "export"), order=20)]
