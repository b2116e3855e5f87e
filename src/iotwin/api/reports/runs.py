"""Reports on the results of runs."""

from collections.abc import Sequence
from pathlib import Path

from iotwin.api.reports import ReportKind, ReportOptions
from iotwin.formats.results import is_results, read_results
from iotwin.report.page import Page
from iotwin.report.run import run_page


def _page(inputs: Sequence[Path], options: ReportOptions) -> Page:
    return run_page(read_results(inputs[0]))


KINDS = [ReportKind("the results of a run", is_results, _page)]
