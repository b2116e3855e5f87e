"""Reports on the results of suites."""

from collections.abc import Sequence
from pathlib import Path

from iotwin.page.blocks import Page
from iotwin.page.report_kinds import ReportKind, ReportOptions
from iotwin.running.suites.results import is_suite_results, read_suite_results


def _page(inputs: Sequence[Path], options: ReportOptions) -> Page:
    from iotwin.features.scorecard.export import figures_table
    from iotwin.features.scorecard.page import scorecard_page
    from iotwin.features.scorecard.scores import score
    from iotwin.support.table_export import check_exports, export_table

    check_exports(options.export)
    card = score([read_suite_results(path) for path in inputs])
    page = scorecard_page(card, options.original)
    export_table(figures_table(card), options.export, force=options.force)
    return page


KINDS = [ReportKind("the results of a suite", is_suite_results, _page, ("original", "export"))]
