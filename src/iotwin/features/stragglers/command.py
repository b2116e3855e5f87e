"""Surveys of synchronised bursts, from pair tables."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from iotwin.features.report.command import ReportOptions
from iotwin.features.stragglers.pages.page import survey_page
from iotwin.features.stragglers.pair_table import read_pair_table
from iotwin.features.stragglers.survey import Survey
from iotwin.page.blocks import Page
from iotwin.running.machine_map import read_machine_map
from iotwin.support.paths import distinct
from iotwin.support.table_export import export_table


def joined(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Tables from several sources, whose runs stay apart even if they have the same names."""
    if len(tables) == 1:
        return tables[0]
    return pl.concat(
        (
            table.with_columns(run=f"{number}/" + pl.col("run"))
            for number, table in enumerate(tables, start=1)
        ),
        how="diagonal_relaxed",
    )


def survey_pair_tables(
    paths: Sequence[Path], machine_map: Path | None = None
) -> tuple[Survey, list[str]]:
    """The survey, and cautions about its input."""
    machine = read_machine_map(machine_map) if machine_map else None
    tables = [read_pair_table(path) for path in distinct(paths)]
    survey = Survey(joined([table.pairs for table in tables]), machine)
    cautions = [caution for table in tables for caution in table.cautions]
    if merged := len(survey.pairs) - len(survey.scored):
        cautions.append(
            f"Rows that repeat a node and target within an instance ({merged:,}) are taken as "
            "ranks that wrote at the same time, and their bytes are added."
        )
    return survey, cautions


def survey_report(
    title: str, survey: Survey, cautions: Sequence[str], options: ReportOptions
) -> Page:
    page = survey_page(title, survey, cautions)
    verdicts = (
        table.select(pl.lit(kind).alias("kind"), pl.all())
        for kind, table in survey.components.items()
    )
    export_table(pl.concat(verdicts), options.export, force=options.force)
    return page
