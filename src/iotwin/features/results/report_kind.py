"""Reports on the results of runs."""

from collections.abc import Sequence
from pathlib import Path

from iotwin.page.blocks import Page
from iotwin.page.report_kinds import ReportKind, ReportOptions
from iotwin.running.results.stored import is_results, read_results
from iotwin.support.errors import InputError
from iotwin.support.text import legible


def _page(inputs: Sequence[Path], options: ReportOptions) -> Page:
    from iotwin.features.compare.offer import beside_original
    from iotwin.features.results.page import run_page
    from iotwin.features.results.side_by_side import side_by_side_page

    runs = {legible(str(path)): read_results(path) for path in inputs}
    if len(runs) > 1:
        if options.original:
            raise InputError("goes with the results of one run", place="--original")
        return side_by_side_page(runs)
    (results,) = runs.values()
    page = run_page(results)
    if original := list(options.original):
        return beside_original(page, original if len(original) > 1 else original[0], results)
    # A twin carries its original's figures, so it can stand in for the log that stayed at home.
    if results.workload.fit and results.is_complete and not results.manifest.params:
        twin = results.workload.model_copy(update={"ranks": results.manifest.ranks})
        return beside_original(page, twin, results, ("Twin", "Its run"))
    return page


KINDS = [ReportKind("the results of a run", is_results, _page, options=("original",))]
