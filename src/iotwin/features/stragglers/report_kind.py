"""Reports on pair tables."""

from collections.abc import Sequence
from pathlib import Path

from iotwin.page.blocks import Page
from iotwin.page.report_kinds import ReportKind, ReportOptions
from iotwin.page.words import listed


def _recognises(path: Path) -> bool:
    from iotwin.features.stragglers.pair_table import is_pair_table

    return is_pair_table(path)


def _page(inputs: Sequence[Path], options: ReportOptions) -> Page:
    import polars as pl

    from iotwin.features.stragglers.command import survey_pair_tables
    from iotwin.features.stragglers.pages.survey import survey_page
    from iotwin.support.table_export import check_exports, export_table

    check_exports(options.export)
    survey, cautions = survey_pair_tables(inputs, options.map)
    title = f"Bursts of {listed([path.name for path in inputs], 3)}"
    page = survey_page(title, survey, cautions)
    verdicts = (
        table.select(pl.lit(kind).alias("kind"), pl.all())
        for kind, table in survey.components.items()
    )
    export_table(pl.concat(verdicts), options.export, force=options.force)
    return page


KINDS = [ReportKind("a pair table", _recognises, _page, ("map", "export"), order=20)]
