"""Reports on pair tables."""

from collections.abc import Sequence
from pathlib import Path

from iotwin.api.reports import ReportKind, ReportOptions
from iotwin.report.page import Page
from iotwin.report.words import listed


def _recognises(path: Path) -> bool:
    from iotwin.formats.pair_table import is_pair_table

    return is_pair_table(path)


def _page(inputs: Sequence[Path], options: ReportOptions) -> Page:
    from iotwin.api.surveying import survey_pair_tables, survey_report
    from iotwin.formats.table_export import check_exports

    check_exports(options.export)
    survey, cautions = survey_pair_tables(inputs, options.map)
    title = f"Bursts of {listed([path.name for path in inputs], 3)}"
    return survey_report(title, survey, cautions, options)


KINDS = [ReportKind("a pair table", _recognises, _page, ("map", "export"), order=20)]
